"""Rendering. Jinja2 escapes every value, and the content policy lets only our own code run."""

import re
from base64 import b64encode
from contextlib import ExitStack
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from scrapy_rfc9309.explain.agents import known_crawlers, short_name
from scrapy_rfc9309.explain.errors import Problem, one_line
from scrapy_rfc9309.explain.inputs import is_url
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.accounts import accounts, closing_remarks
from scrapy_rfc9309.explain.report.detail import MAX_MARKS, detail, most_serious
from scrapy_rfc9309.explain.report.dry_run import DryRun, LatestDryRuns, dry_run_of
from scrapy_rfc9309.explain.report.explanation import Explainer
from scrapy_rfc9309.explain.report.overview import (
    FIRST_HOSTS,
    PAGE_HOSTS,
    Filter,
    Overview,
    overview,
)
from scrapy_rfc9309.explain.report.status import Status, runs_of
from scrapy_rfc9309.explain.report.uses import terms_in, use_for, uses_in
from scrapy_rfc9309.explain.report.waiting import waiting_table
from scrapy_rfc9309.explain.web.charts import KINDS, Event, charts_of
from scrapy_rfc9309.origins.record import Fetch
from scrapy_rfc9309.origins.wording import deciding_line, printable
from scrapy_rfc9309.stores.protocol import Key, NoStore, Store

DETAIL_BUDGET = 4_000_000  # characters that a report file spends on its origins' pages
_LINES_IN_FILE = 1000
_LINES_LIVE = 30_000
_LONGEST_TEXT = 1000
_LIVE_ANCHOR = "origin"
_PATH = re.compile(r"((?<!\S)(?=[^\s/]*/)\S+)")
# From the first letter outside ASCII to the last, within one part of a path or query.
_LETTERS = re.compile(r"([^\0-\x7f](?:[^/?&=*$]*[^\0-\x7f])?)")


def _asset(*names: str) -> Markup:
    folder = files(__package__) / "assets"
    return Markup("".join(folder.joinpath(name).read_text(encoding="utf-8") for name in names))


_STYLE = _asset("base.css", "report.css", "history.css", "tester.css")
_SCRIPTS = {
    "report": _asset("ask.js", "current.js", "origin.js", "table.js"),
    "tester": _asset("ask.js", "draft.js", "tester.js"),
}


def _allowed(*sources: str) -> str:
    digests = (b64encode(sha256(source.encode()).digest()).decode() for source in sources)
    return " ".join(f"'sha256-{digest}'" for digest in digests)


CONTENT_POLICY = (
    f"default-src 'none'; style-src {_allowed(_STYLE)}; script-src {_allowed(*_SCRIPTS.values())}; "
    "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'"
)


def _site_text(text: str) -> str:
    cut = "…" if len(text) > _LONGEST_TEXT else ""
    return printable(text[:_LONGEST_TEXT].expandtabs(4)) + cut


def _with_paths(text: str) -> Markup:
    """A site's text, in which a path stays together and its parts run from left to right."""
    words = _PATH.split(_site_text(text))
    for index in range(1, len(words), 2):
        parts = _LETTERS.split(words[index])
        parts[1::2] = map(Markup("<bdi>{}</bdi>").format, parts[1::2])
        words[index] = Markup('<span class="path">{}</span>').format(Markup().join(parts))
    return Markup().join(words)


def origin_path(origin: str, crawler: str) -> str:
    return f"/origin?{urlencode({'url': origin, 'crawler': crawler})}"


def _version_anchor(origin_anchor: str, fetch: Fetch) -> str:
    """By its time, as a site may return to an earlier file, and an outage has none."""
    return f"{origin_anchor}-version-{fetch.at * 1000:.0f}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(site_text=_site_text, with_paths=_with_paths, number="{:,}".format)
    environment.tests.update(http_url=is_url)
    environment.globals.update(
        words=words,
        deciding_line=deciding_line,
        most_serious=most_serious,
        origin_path=origin_path,
        version_anchor=_version_anchor,
        mark_kinds=KINDS,
        terms_in=terms_in,
        waiting_table=waiting_table,
        use_for=use_for,
        uses_in=uses_in,
        short_name=short_name,
        known_crawlers=known_crawlers,
        style=_STYLE,
        scripts=_SCRIPTS,
        content_policy=CONTENT_POLICY,
        first_hosts=FIRST_HOSTS,
        max_marks=MAX_MARKS,
        live=True,
    )
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def report_file(
    project: Project, store: Store, found: Overview, dry_run: DryRun | None, now: float
) -> str:
    """One page that holds the table and, as far as the budget goes, each origin's page."""
    # A subset may be meant for a site's owner, and the runs would name other sites.
    charts = None if found.subset else charts_of(store, project.spider, now)
    marked = [event.key for chart in charts.drawn for event in chart.events] if charts else []
    listed = [row.key for row in found.rows]
    in_outage = [row.key for row in found.rows if row.in_outage]

    sections: list[Markup] = []
    anchors: dict[Key, str] = {}
    spent, latest = 0, LatestDryRuns(store, now)
    for index, key in enumerate(dict.fromkeys([*in_outage, *marked, *listed])):
        if spent > DETAIL_BUDGET:
            break
        anchor = anchors[key] = f"origin-{index}"
        shown = detail(project, store, key, latest, _LINES_IN_FILE, now)
        sections.append(Markup(render("detail.html", detail=shown, anchor=anchor, live=False)))
        spent += len(sections[-1])

    def event_link(event: Event) -> str | None:
        anchor = anchors.get(event.key)
        return anchor and "#" + (
            _version_anchor(anchor, event.version) if event.version else anchor
        )

    return render(
        "report.html",
        live=False,
        now=now,
        found=found,
        sort="",
        why=None,
        dry_run=dry_run,
        links={key: f"#{anchor}" for key, anchor in anchors.items()},
        without_page=len(listed - anchors.keys()),
        sections=sections,
        charts=charts,
        event_link=event_link,
    )


def live_report(project: Project, wanted: Filter, sort: str, now: float, with_charts: bool) -> str:
    with ExitStack() as stack:
        try:
            store = stack.enter_context(project.store())
        except (NoStore, Problem) as problem:
            return render("no_store.html", problem=one_line(problem))
        found = overview(project, store, wanted, PAGE_HOSTS, now, by_skips=sort == "-skips")
        why = None
        if wanted.page_origins and not wanted.text.strip().endswith("/robots.txt"):
            explainer = Explainer(project, store, now)
            page = explainer.explain(wanted.text)
            why = page, list(accounts(explainer, page)), closing_remarks(page)
        return render(
            "report.html",
            now=now,
            runs=_runs(store, now),
            found=found,
            sort=sort,
            why=why,
            dry_run=dry_run_of(store, found.matching, PAGE_HOSTS, now),
            links={row.key: origin_path(*row.key) for row in found.rows},
            without_page=0,
            sections=[],
            charts=charts_of(store, project.spider, now) if with_charts else None,
            event_link=_live_event_link,
        )


def _live_event_link(event: Event) -> str:
    place = f"#{_version_anchor(_LIVE_ANCHOR, event.version)}" if event.version else ""
    return origin_path(*event.key) + place


def live_runs(project: Project, now: float) -> str:
    with project.store() as store:
        return render("runs.html", runs=_runs(store, now))


def _runs(store: Store, now: float) -> list[Status]:
    return list(map(Status, runs_of(store, None, now)))


def live_origin(project: Project, origin: str, crawler: str | None, news: str, now: float) -> str:
    """Without a crawler, the page of the project's, or else of the one that fetched last."""
    with project.store() as store:
        records = store.records(origin)
        # Only a site without a record, such as an exempt one, is worth this search.
        users = [] if records else [usage for usage in store.usage() if usage.origin == origin]
        if not (records or users or project.site_rule(origin)):
            raise Problem(f"nothing is on record for {origin}")
        if crawler is None:
            chosen = project.record_among(records) or next(iter(users), None)
            crawler = chosen.crawler if chosen else ""
        latest = LatestDryRuns(store, now)
        shown = detail(project, store, (origin, crawler), latest, _LINES_LIVE, now)
    return render("origin.html", detail=shown, anchor=_LIVE_ANCHOR, news=news)
