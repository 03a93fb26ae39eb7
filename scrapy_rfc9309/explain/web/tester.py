"""The tester's answers: to a file, a target and a crawler, and to a fetch."""

from base64 import b64encode
from dataclasses import dataclass, replace

from w3lib.encoding import read_bom

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.agents import known_crawlers
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.reading import Reading
from scrapy_rfc9309.explain.web.pages import render
from scrapy_rfc9309.origins.record import Fetch
from scrapy_rfc9309.origins.urls import robots_url
from scrapy_rfc9309.origins.wording import printable
from scrapy_rfc9309.robots import RobotsTxt

_ESCAPES = "Some bytes are not UTF-8. Each is shown like \\xe9, and stays that byte if you edit."


@dataclass(frozen=True, slots=True)
class Question:
    body: bytes
    stopped: bool  # the fetch failed, so there is no file
    target: str
    agent: str
    site: str  # the origin that was fetched from, if any


def result(project: Project, question: Question) -> str:
    robots, agent = RobotsTxt.parse(question.body), project.agent_named(question.agent)
    values = {"robots": robots, "question": question}
    try:
        url = inputs.path_or_url(inputs.trimmed(question.target) or "/")
    except Problem as problem:
        return render("result.html", problem=problem, **values)
    reading = Reading(project, agent, robots, basis="stopped" if question.stopped else "fresh")
    origin = inputs.origin_in(url)
    return render(
        "result.html",
        problem=None,
        answer=reading.answer(url),
        elsewhere=question.site and origin != question.site and origin,
        crawlers=[replace(reading, agent=crawler).answer(url) for crawler in known_crawlers()],
        **values,
    )


def fetched(reading: Reading, fetch: Fetch, body: bytes, typed: str) -> dict[str, object]:
    origin, (text, encoding) = reading.origin, _for_editing(body)
    told = [f"{words.fetch_result(robots_url(origin), fetch)}.", *reading.notes.warnings]
    if not fetch.good:
        told.append(f"A crawler stops: it fetches nothing from {origin} until robots.txt answers.")
    elif fetch.outcome == "missing" and not reading.notes.oddity:
        told.append("A crawler may then fetch everything.")
    elif fetch.redirected_to and not reading.notes.oddity:
        told.append(f"A crawler follows the redirect, and applies these rules to {origin}.")
    told.append(f"Asked as {fetch.agent}.")
    if encoding == "escapes":
        told.append(_ESCAPES)
    if not inputs.is_url(typed):
        told += words.plain_http_hint(origin, fetch)
    return {
        "origin": origin,
        "message": printable(" ".join(told)),
        "reached": fetch.good,
        "text": text,
        "encoding": encoding,
        # Until it is edited, the page sends these back: the text has lost what the limit cut.
        "bytes": b64encode(body).decode(),
    }


def _for_editing(body: bytes) -> tuple[str, str]:
    """The text, and how the page is to turn it back into bytes that mean the same."""
    text = "\n".join(RobotsTxt.parse(body).lines)
    if (read_bom(body)[0] or "").startswith("utf-16"):
        return text, "utf-16"
    if text.count("\\x") <= body.count(b"\\x"):  # that is how `lines` spells a byte
        return text, "utf-8"
    return "\n".join(RobotsTxt.parse(body.replace(b"\\x", b"\\x5cx")).lines), "escapes"
