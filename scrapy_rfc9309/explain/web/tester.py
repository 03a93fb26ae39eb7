"""The tester's answers: to a file, a target and a crawler, and to a fetch."""

from base64 import b64encode
from dataclasses import dataclass, replace

from w3lib.encoding import read_bom

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.agents import Agent, doubt_about, known_crawlers
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.reading import Reading, overrules
from scrapy_rfc9309.explain.report.uses import level_in
from scrapy_rfc9309.explain.web.pages import render
from scrapy_rfc9309.origins.record import Fetch
from scrapy_rfc9309.origins.urls import robots_url
from scrapy_rfc9309.origins.wording import printable, quoted
from scrapy_rfc9309.robots import RobotsTxt, product_token
from scrapy_rfc9309.robots.agents import TRAINING

_ESCAPES = "Some bytes are not UTF-8. Each is shown like \\xe9, and stays that byte if you edit."
_FROM_PAGE = (
    "These lines were taken out of an HTML page. Other crawlers may find no rules in it: "
    "serve the file as plain text."
)


@dataclass(frozen=True, slots=True)
class Question:
    body: bytes
    target: str
    agent: str
    # What the page remembers of the fetch that filled the editor, as the body cannot show it.
    site: str  # the origin that was fetched from, if any
    outcome: str
    failure: str  # why there is no file, such as "HTTP 404"
    was_cut: bool  # by the size limit, so the editor holds only the start of the file


def result(project: Project, question: Question) -> str:
    robots = RobotsTxt.parse(question.body)
    values = {"robots": robots, "question": question}
    try:
        url = inputs.path_or_url(inputs.trimmed(question.target) or "/")
        agent = _agent(project, question.agent)
    except Problem as problem:
        return render("result.html", problem=problem, **values)
    is_stopped = question.outcome == "unreachable"
    by_file = Reading(project, agent, robots, basis="stopped" if is_stopped else "fresh")
    origin = inputs.origin_in(url)
    site = project.site_rule(question.site or origin) if question.site or origin else None
    reading = by_file if agent.foreign else replace(by_file, site=site)
    answer = reading.answer(url)
    own = replace(by_file, agent=project.agent(), site=site).answer(url)
    return render(
        "result.html",
        problem=None,
        answer=answer,
        level=level_in(answer.permissions),
        training=TRAINING,
        doubt=doubt_about(agent.name),
        escapes=reading.escapes(answer),
        overruled=by_file.answer(url) if reading.overruled else None,
        # Where a setting decides for the project's crawler, another's answer could mislead.
        own=own if agent.foreign and (overrules(site) or own.word == "refused") else None,
        elsewhere=question.site and origin != question.site and origin,
        crawlers=[replace(by_file, agent=crawler).answer(url) for crawler in known_crawlers()],
        **values,
    )


def _agent(project: Project, typed: str) -> Agent:
    agent = project.agent_named(typed)
    if product_token(agent.name) == TRAINING:
        raise Problem(f"{TRAINING} is a use, not a crawler: its lines show for any crawler")
    names_nobody = agent.name in ("", "*") or agent.name.lower().startswith("mozilla/")
    if not (product_token(agent.name) or names_nobody):
        raise Problem(
            f"{quoted(typed)} is no crawler's name: give one such as Googlebot, or a User-Agent"
        )
    return replace(agent, foreign=not project.crawls_as(agent.name))


def fetched(
    reading: Reading, fetch: Fetch, body: bytes, typed: str, *, from_page: bool
) -> dict[str, object]:
    origin, (text, encoding) = reading.origin, _for_editing(body)
    told = [f"{words.fetch_result(robots_url(origin), fetch)}.", *reading.notes.warnings]
    explained = reading.notes.oddity is not None
    if not fetch.good:
        told.append(f"A crawler stops: it fetches nothing from {origin} until robots.txt answers.")
    elif not body and not explained:
        told.append("A crawler may then fetch everything.")
    elif fetch.redirected_to and not explained:
        told.append(f"A crawler follows the redirect, and applies these rules to {origin}.")
    if from_page:
        told.append(_FROM_PAGE)
    told.append(f"Asked as {fetch.agent}.")
    if encoding == "escapes":
        told.append(_ESCAPES)
    if not inputs.is_url(typed):
        told += words.plain_http_hint(origin, fetch)
    return {
        "origin": origin,
        "message": printable(" ".join(told)),
        "outcome": fetch.outcome,
        "failure": "" if fetch.outcome == "fetched" else words.what_failed(fetch),
        "cut": reading.robots.truncated,
        "path": _path_in(typed, origin),
        "text": text,
        "encoding": encoding,
        # Until it is edited, the page sends these back: the text has lost what the limit cut.
        "bytes": b64encode(body).decode(),
    }


def _path_in(typed: str, origin: str) -> str | None:
    """Someone who fetches by a page's URL wants to know about that page."""
    path = inputs.urls_of(typed)[0].removeprefix(origin)
    return None if path in ("/", "/robots.txt") else words.in_letters(path)


def _for_editing(body: bytes) -> tuple[str, str]:
    """The text, and how the page is to turn it back into bytes that mean the same."""
    text = "\n".join(RobotsTxt.parse(body).lines)
    if (read_bom(body)[0] or "").startswith("utf-16"):
        return text, "utf-16"
    if text.count("\\x") <= body.count(b"\\x"):  # that is how `lines` spells a byte
        return text, "utf-8"
    return "\n".join(RobotsTxt.parse(body.replace(b"\\x", b"\\x5cx")).lines), "escapes"
