"""Hostile but legal files and pages: `python -m benchmarks.hostile`."""

import itertools
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from scrapy.http import HtmlResponse

from scrapy_rfc9309 import permissions_of
from scrapy_rfc9309.robots import RobotsTxt

from .corpus import ORIGIN
from .measure import cpu_seconds, main, print_table, traced_memory

MEMORY_CAP = 64_000_000
ROUNDS = 5


@dataclass(frozen=True)
class Case:
    body: bytes
    path: str
    allowed: bool
    agents: Sequence[str] = ("quillbot",)


def _file(*rules: str, agents: Sequence[str] = ("*",)) -> bytes:
    return "\n".join([*(f"User-agent: {agent}" for agent in agents), *rules, ""]).encode()


def _words(count: int) -> list[str]:
    letters = itertools.product(string.ascii_lowercase, repeat=3)
    return ["".join(word) for word in itertools.islice(letters, count)]


def _shared_rules(size: int) -> Case:
    names = _words(150 * size)
    return Case(
        _file(*(f"Disallow: /{name}/" for name in names), agents=names), "/aaa/", False, names
    )


def _long_url(size: int) -> Case:
    rules = [f"Disallow: /*{word}=*&" for word in _words(200)]
    return Case(_file(*rules, "Disallow: /*end$"), "/" + "a%c3%a9/b?" * 1000 * size + "end", False)


def _short_pieces(size: int) -> Case:
    rules = [f"Disallow: /*{'*'.join(word)}*.js" for word in _words(1700 * size)]
    return Case(_file(*rules), f"/.js/{string.ascii_lowercase}", True)


# Each takes a size from 1 to 10. The names give the figures of size 10.
CASES: dict[str, Callable[[int], Case]] = {
    "10,000 stars in a pattern": lambda size: Case(
        _file("Disallow: /" + "*a" * 1000 * size + "*b"), "/" + "a" * 2000 * size, True
    ),
    "1,500 agents share 1,500 rules, and each asks": _shared_rules,
    "500 KiB on one line": lambda size: Case(
        _file("Disallow: /" + "é" * 25_590 * size), "/" + "%C3%A9" * 100, True
    ),
    "A 100 KB URL against 200 wildcard rules": _long_url,
    "17,000 wildcard rules too short to index": _short_pieces,
    "17,000 groups for everyone": lambda size: Case(
        b"".join(_file(f"Disallow: /{word}") for word in _words(1700 * size)), "/aaa", False
    ),
    "500,000 empty lines": lambda size: Case(
        _file("\n" * 50_000 * size, "Disallow: /"), "/", False
    ),
}


def _robots_tags(count: int, directives: str) -> str:
    """Each differs from the others, since a repeat is not read again."""
    return "".join(f'<meta name="robots" content="{nth},{directives}">' for nth in range(count))


PAGES: dict[str, Callable[[], str]] = {
    "3,000 tags of 400 `unavailable_after`": lambda: _robots_tags(
        3000, "unavailable_after:x," * 400
    ),
    "200,000 short robots tags": lambda: _robots_tags(200_000, "none"),
    "A million empty meta tags": lambda: "<meta>" * 1_000_000,
    "300,000 documents in one body": lambda: "<html></html>" * 300_000,
    "2 MB of `<`, then a tag": lambda: "<" * 1_999_000 + _robots_tags(1, "none"),
}


def _page_times(text: str) -> tuple[float, float]:
    """The seconds to parse a page, and then to read its statements."""
    page = HtmlResponse(ORIGIN, body=text, encoding="utf-8")
    return cpu_seconds(lambda: page.selector), cpu_seconds(permissions_of, page)


def answer(case: Case) -> set[bool]:
    robots = RobotsTxt.parse(case.body)
    return {robots.check(ORIGIN + case.path, agent).allowed for agent in case.agents}


def _lint(case: Case) -> object:
    return RobotsTxt.parse(case.body).findings


def _times(work: Callable[[Case], object], small: Case, large: Case) -> list[str]:
    rounds = [(cpu_seconds(work, small), cpu_seconds(work, large)) for _ in range(ROUNDS)]
    for_small, for_large = map(min, zip(*rounds, strict=True))
    return [f"{for_large * 1000:,.1f}", f"{for_large / for_small:.1f}"]


def run(source: Path | None) -> None:
    """The files are made here, so `source` is not used."""
    growth = "Times a tenth's"
    rows = [["File", "Parse and check (ms)", growth, "Peak memory (MB)", "Lint (ms)", growth]]
    for name, make in CASES.items():
        small, large = make(1), make(10)
        with traced_memory() as memory:
            assert answer(large) == {large.allowed}, name
            peak = memory()[1]
        size = f"{peak / 1e6:.1f}" + (" OVER THE CAP" if peak > MEMORY_CAP else "")
        rows.append([name, *_times(answer, small, large), size, *_times(_lint, small, large)])
    print_table(rows)
    rows = [["Page", "Size (MB)", "Parse (ms)", "Read its statements (ms)"]]
    for name, write in PAGES.items():
        text = write()
        times = map(min, zip(*(_page_times(text) for _ in range(ROUNDS)), strict=True))
        rows.append([name, f"{len(text) / 1e6:.1f}", *(f"{time * 1000:,.0f}" for time in times)])
    print_table(rows)


if __name__ == "__main__":
    main(run)
