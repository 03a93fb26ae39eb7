"""Rendering. Jinja2 escapes every value, and the content policy lets only our own code run."""

from base64 import b64encode
from functools import cache, partial
from hashlib import sha256
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from scrapy_rfc9309.explain.agents import known_crawlers, short_name
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.inputs import is_url
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.copies import newest_record
from scrapy_rfc9309.explain.report.detail import MAX_MARKS, detail
from scrapy_rfc9309.explain.report.overview import FIRST_HOSTS, Filter, Overview, overview
from scrapy_rfc9309.origins.wording import deciding_line, printable
from scrapy_rfc9309.stores.protocol import Store

LISTED_HOSTS = 500
DETAIL_BUDGET = 4_000_000  # characters that a report file spends on its origins' pages
_LINES_IN_FILE = 1000
_LINES_LIVE = 30_000
_LONGEST_TEXT = 1000


def _asset(*names: str) -> Markup:
    folder = files(__package__) / "assets"
    return Markup("".join(folder.joinpath(name).read_text(encoding="utf-8") for name in names))


_STYLE = _asset("base.css", "report.css", "tester.css")
_SCRIPTS = {name: _asset(f"{name}.js") for name in ("report", "tester")}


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


def origin_path(origin: str) -> str:
    return f"/origin?{urlencode({'url': origin})}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(site_text=_site_text, number="{:,}".format)
    environment.tests.update(http_url=is_url)
    environment.globals.update(
        words=words,
        deciding_line=deciding_line,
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


def report_file(project: Project, store: Store, found: Overview, wanted: Filter, now: float) -> str:
    """One page that holds the table and, as far as the budget goes, each origin's page."""
    outage = partial(words.outage, project.policy, now=now)
    sections: list[Markup] = []
    links, spent = {}, 0
    for index, row in enumerate(found.rows):
        if spent > DETAIL_BUDGET:
            break
        shown, anchor = detail(store, row.record, _LINES_IN_FILE), f"origin-{index}"
        section = render("detail.html", detail=shown, anchor=anchor, outage=outage, live=False)
        sections.append(Markup(section))
        links[row.record.origin] = f"#{anchor}"
        spent += len(section)
    values = {"found": found, "wanted": wanted, "outage": outage, "now": now}
    return render("report.html", links=links, sections=sections, live=False, **values)


def live_report(project: Project, wanted: Filter, now: float) -> str:
    with project.store() as store:
        found = overview(store, wanted, LISTED_HOSTS, now)
    outage = partial(words.outage, project.policy, now=now)
    links = {row.record.origin: origin_path(row.record.origin) for row in found.rows}
    values = {"found": found, "wanted": wanted, "outage": outage, "now": now}
    return render("report.html", links=links, sections=[], **values)


def live_origin(project: Project, origin: str, refreshed: bool, now: float) -> str:
    with project.store() as store:
        record = newest_record(store, origin)
        if record is None:
            raise Problem(f"nothing is on record for {origin}")
        shown = detail(store, record, _LINES_LIVE)
    outage = partial(words.outage, project.policy, now=now)
    return render("origin.html", detail=shown, anchor="origin", outage=outage, refreshed=refreshed)
