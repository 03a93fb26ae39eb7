"""Each spider's runs over time, with what happened to the sites in each."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from scrapy_rfc9309.explain.report.reading import stored_file
from scrapy_rfc9309.explain.report.status import Status
from scrapy_rfc9309.explain.report.words import counted, what_failed
from scrapy_rfc9309.origins.record import Fetch
from scrapy_rfc9309.origins.wording import printable, quoted
from scrapy_rfc9309.runs import Loss, Run, WorkerRun, runs_in
from scrapy_rfc9309.stores.protocol import Store

_FAILURES = {"failed": "failed", "denied": "denied", "refusing": "given up"}


@dataclass(frozen=True, slots=True)
class ChangeCause:
    """Something that can make a run's numbers differ from those of the run before it."""

    kind: Literal["robots_changed", "outage", "failed_origin"]
    origin: str
    crawler: str  # whose versions of robots.txt these are
    words: str  # a clause that does not name the origin
    pages: int = 0  # how many are known to be lost to it
    # For `robots_changed`. A version is None if the site had no file.
    old_version: str | None = None
    new_version: str | None = None
    changed_at: float | None = None  # the time of the fetch that brought the new one


@dataclass(frozen=True, slots=True)
class RunRow:
    run: Run
    word: str  # running, complete, incomplete or killed
    started: float
    ended: float | None  # None while it is running
    pages: int | None  # None if it was recorded before pages were counted
    items: int
    skips: int
    failures: int
    causes: list[ChangeCause]  # the costliest first


def run_history(store: Store, spider: str | None, now: float) -> dict[str, list[RunRow]]:
    """By spider, in the order of their names. Each one's runs come oldest first."""
    workers: defaultdict[str, list[WorkerRun]] = defaultdict(list)
    for worker in store.all_runs():
        if spider in (None, worker.spider):
            workers[worker.spider].append(worker)
    files = _Files(store)
    return {name: list(_rows(runs_in(workers[name], now), files)) for name in sorted(workers)}


def _rows(runs: list[Run], files: "_Files") -> Iterator[RunRow]:
    # A site may send each crawler another file, so a run is compared with its own crawler's last.
    previous: dict[str, Run] = {}
    for run in runs:
        causes = list(_causes(run, previous.get(run.last.crawler), files))
        previous[run.last.crawler] = run
        yield RunRow(
            run=run,
            word=Status(run).word,
            started=run.started,
            ended=None if run.state == "running" else run.last.at,
            pages=run.pages,
            items=run.items,
            skips=run.skips.total(),
            failures=run.failed,
            causes=sorted(causes, key=lambda cause: -cause.pages),
        )


def _causes(run: Run, before: Run | None, files: "_Files") -> Iterator[ChangeCause]:
    losses: defaultdict[str, list[Loss]] = defaultdict(list)
    for loss in run.losses:
        losses[loss.origin].append(loss)
    origins = _origins(run) | (_origins(before) if before else set())
    since = before.last.at if before else run.started
    for origin in sorted(origins):
        versions = files.versions(origin, run.last.crawler)
        found = (
            _robots_change(run, origin, losses[origin], versions, since, files),
            _outage(run, origin, losses[origin], versions),
            _failed_origin(run, origin, losses[origin]),
        )
        yield from filter(None, found)


def _origins(run: Run) -> set[str]:
    busiest = {origin for worker in run.workers for origin in worker.origins}
    return busiest | {loss.origin for loss in run.losses}


def _robots_change(
    run: Run, origin: str, losses: list[Loss], versions: list[Fetch], since: float, files: "_Files"
) -> ChangeCause | None:
    good = [fetch for fetch in versions if fetch.is_version and fetch.at <= run.last.at]
    if not good:
        return None
    earlier = [fetch for fetch in good if fetch.at <= since]
    old, new = earlier[-1] if earlier else good[0], good[-1]
    forbidden = [loss for loss in losses if loss.cause == "newly_forbidden"]
    if forbidden and old.version == new.version:  # a small run has met the change first
        old = next((one for one in reversed(good) if one.version != new.version), old)
    if old.version == new.version:
        return None
    pages = sum(loss.count for loss in forbidden)
    if forbidden:
        more = f" and {counted(len(forbidden) - 1, 'more rule')}" if forbidden[1:] else ""
        what = f"{counted(pages, 'page')} newly forbidden by {forbidden[0].detail}{more}"
    else:
        what = _difference(files.lines(origin, old), files.lines(origin, new))
    if not what:
        return None
    return ChangeCause(
        "robots_changed",
        origin,
        run.last.crawler,
        f"robots.txt changed: {printable(what)}",
        pages,
        old_version=old.version,
        new_version=new.version,
        changed_at=new.at,
    )


def _difference(old: dict[int, str], new: dict[int, str]) -> str:
    """Empty if only comments and blank lines differ."""
    if list(old.values()) == list(new.values()):
        return ""
    in_old, in_new = set(old.values()), set(new.values())
    changes = [f"line {n} {quoted(text)} appeared" for n, text in new.items() if text not in in_old]
    changes += [f"{quoted(text)} was removed" for text in old.values() if text not in in_new]
    if not changes:
        return "its lines were rearranged"
    first = next((change for change in changes if "allow" in change.lower()), changes[0])
    return first + (f", and {counted(len(changes) - 1, 'more change')}" if changes[1:] else "")


def _outage(run: Run, origin: str, losses: list[Loss], versions: list[Fetch]) -> ChangeCause | None:
    given_up = [loss for loss in losses if loss.cause == "unreachable"]
    pages = sum(loss.count for loss in given_up)
    began = [one for one in versions if not one.good and run.started <= one.at <= run.last.at]
    if given_up:
        words = f"({given_up[0].detail}), and {counted(pages, 'page')} given up"
    elif began:
        words = f"({what_failed(began[0])})"
    else:
        return None
    words = printable(f"robots.txt unreachable {words}")
    return ChangeCause("outage", origin, run.last.crawler, words, pages)


def _failed_origin(run: Run, origin: str, losses: list[Loss]) -> ChangeCause | None:
    failures = [loss for loss in losses if loss.cause in _FAILURES]
    if not failures:
        return None
    words = ", ".join(
        f"{counted(loss.count, 'page')} {_FAILURES[loss.cause]} ({printable(loss.detail)})"
        for loss in failures
    )
    pages = sum(loss.count for loss in failures)
    return ChangeCause("failed_origin", origin, run.last.crawler, words, pages)


class _Files:
    """The stored versions of robots.txt. Many runs share an origin, so its list is read once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._versions: dict[tuple[str, str], list[Fetch]] = {}

    def versions(self, origin: str, crawler: str) -> list[Fetch]:
        if (origin, crawler) not in self._versions:
            self._versions[origin, crawler] = self._store.versions(origin, crawler)
        return self._versions[origin, crawler]

    def lines(self, origin: str, fetch: Fetch) -> dict[int, str]:
        """By number, without comments and blank lines."""
        robots = stored_file(self._store, origin, fetch)
        bare = (line.partition("#")[0].strip() for line in (robots.lines if robots else ()))
        return {number: text for number, text in enumerate(bare, 1) if text}
