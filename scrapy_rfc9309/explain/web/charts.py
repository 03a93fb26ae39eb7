"""A spider's runs as a drawing. x is a percentage and y is in pixels, so text keeps its size."""

import math
from dataclasses import dataclass
from itertools import pairwise

from scrapy_rfc9309.explain.report.run_history import ChangeCause, RunRow, run_history
from scrapy_rfc9309.explain.report.words import local_time
from scrapy_rfc9309.origins.record import DAY, Fetch
from scrapy_rfc9309.stores.protocol import Key, Store

SPIDERS_DRAWN = 50
RUNS_DRAWN = 120
CAUSES_OF_A_RUN = 3
KINDS = {
    "robots_changed": "robots.txt changed",
    "outage": "Outage",
    "failed_origin": "Pages failed",
}

_MAIN_EVENTS = 5
_PLOT_HEIGHT = 80
_HEADING_HEIGHT = 24
_GAP = 14  # between the plots
_LANE_HEIGHT = 24


@dataclass(frozen=True, slots=True)
class Event:
    cause: ChangeCause
    row: RunRow
    version: Fetch | None  # the entry among the origin's versions that shows it

    @property
    def key(self) -> Key:
        return self.cause.origin, self.cause.crawler


@dataclass(frozen=True, slots=True)
class Point:
    x: float
    y: float
    value: int
    row: RunRow


@dataclass(frozen=True, slots=True)
class Plot:
    """Each has its own scale from zero, as one page may give a hundred items."""

    noun: str
    top: int
    bottom: int
    most: int  # the value at the top
    points: list[Point]

    @property
    def lines(self) -> list[tuple[Point, Point]]:
        return list(pairwise(self.points))


@dataclass(frozen=True, slots=True)
class Mark:
    x: float
    y: int
    event: Event  # the run's costliest of its kind


@dataclass(frozen=True, slots=True)
class Chart:
    spider: str
    runs: list[tuple[RunRow, list[Event]]]  # newest first
    older_runs: int  # that are left out
    plots: list[Plot]
    marks: list[Mark]
    dates: list[tuple[float, str]]
    height: int

    @property
    def latest(self) -> RunRow:
        return self.runs[0][0]

    @property
    def events(self) -> list[Event]:
        return [event for _, events in self.runs for event in events]

    @property
    def main_events(self) -> list[Event]:
        """Newest first. A page that fails every night must not bury last week's loss."""
        events = self.events
        by_cost = sorted(range(len(events)), key=lambda index: -events[index].cause.pages)
        return [events[index] for index in sorted(by_cost[:_MAIN_EVENTS])]

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in KINDS if any(m.event.cause.kind == kind for m in self.marks)]


@dataclass(frozen=True, slots=True)
class Charts:
    drawn: list[Chart]
    left_out: int  # spiders


def charts_of(store: Store, spider: str | None, now: float) -> Charts:
    """Spiders whose latest run went wrong come first, and those with a single run last."""

    def urgency(rows: list[RunRow]) -> tuple[bool, bool, float]:
        return len(rows) == 1, rows[-1].run.is_complete, -rows[-1].started

    histories = sorted(run_history(store, spider, now).values(), key=urgency)
    drawn = [_chart(store, rows) for rows in histories[:SPIDERS_DRAWN]]
    return Charts(drawn, len(histories) - len(drawn))


def _chart(store: Store, all_rows: list[RunRow]) -> Chart:
    rows = all_rows[-RUNS_DRAWN:]
    first, span = rows[0].started, rows[-1].started - rows[0].started

    def x_of(row: RunRow) -> float:
        return round(100 * (row.started - first) / span, 2) if span else 50.0

    pages = _plot("page", 0, [(x_of(row), row.pages, row) for row in rows])
    items = _plot("item", pages.bottom + _GAP, [(x_of(row), row.items, row) for row in rows])
    runs = [(row, _events(store, row)) for row in rows]

    marks, bottom = [], items.bottom + 6
    for kind in KINDS:  # each has a lane of its own, if it occurs
        firsts = (next((e for e in events if e.cause.kind == kind), None) for _, events in runs)
        lane = [Mark(x_of(e.row), bottom + _LANE_HEIGHT // 2, e) for e in firsts if e]
        marks += lane
        bottom += _LANE_HEIGHT if lane else 0

    return Chart(
        spider=rows[0].run.spider,
        runs=runs[::-1],
        older_runs=len(all_rows) - len(rows),
        plots=[pages, items],
        marks=marks,
        dates=_dates(first, span),
        height=bottom + _LANE_HEIGHT,
    )


def _plot(noun: str, above: int, values: list[tuple[float, int | None, RunRow]]) -> Plot:
    known = [(x, value, row) for x, value, row in values if value is not None]
    most = _rounded_up(max((value for _, value, _ in known), default=0))
    top = above + _HEADING_HEIGHT
    bottom = top + _PLOT_HEIGHT
    points = [
        Point(x, round(bottom - _PLOT_HEIGHT * value / most, 1), value, row)
        for x, value, row in known
    ]
    return Plot(noun, top, bottom, most, points)


def _rounded_up(value: int) -> int:
    """To two digits, such as 4,300."""
    step: int = 10 ** max(len(str(value)) - 2, 0)
    return max(math.ceil(value / step) * step, 1)


def _dates(first: float, span: float) -> list[tuple[float, str]]:
    """Three are as many as a phone has room for."""
    if span < 60:
        return [(50.0, local_time(first, "%b %d %H:%M"))]
    if span < 3 * DAY:
        return [(x, local_time(first + span * x / 100, "%b %d %H:%M")) for x in (0.0, 100.0)]
    return [(x, local_time(first + span * x / 100, "%b %d")) for x in (0.0, 50.0, 100.0)]


def _events(store: Store, row: RunRow) -> list[Event]:
    """The costliest, and the costliest of each kind, so that every kind gets its mark."""
    leading = {cause.kind: cause for cause in reversed(row.causes)}.values()
    causes = [c for n, c in enumerate(row.causes) if n < CAUSES_OF_A_RUN or c in leading]
    return [Event(cause, row, _version_behind(store, cause, row)) for cause in causes]


def _version_behind(store: Store, cause: ChangeCause, row: RunRow) -> Fetch | None:
    if cause.kind == "failed_origin":
        return None
    versions = store.versions(cause.origin, cause.crawler)
    if cause.kind == "robots_changed":
        return next((fetch for fetch in versions if fetch.at == cause.changed_at), None)
    failures = [fetch for fetch in versions if not fetch.good and fetch.at <= row.run.last.at]
    return failures[-1] if failures else None
