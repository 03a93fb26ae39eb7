"""Fuzz the parser, the matcher and lint: `python fuzz/fuzz_robots.py -max_total_time=600`.

An input is an agent, a path and a body, with a line feed after each of the first two. Beyond
looking for exceptions, each verdict is compared with that of the tests' slow matcher.
"""

import sys
from pathlib import Path

import atheris

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

with atheris.instrument_imports(include=["scrapy_rfc9309"]):
    from scrapy_rfc9309.robots import RobotsTxt, product_token
    from scrapy_rfc9309.robots.source import BLANKS

from fuzz.runner import run  # noqa: E402
from tests.robots import reference  # noqa: E402

SEEDS = [
    b"a\n/b/c.js\nUser-agent: *\nDisallow: /b/\nAllow: /*.js$\nCrawl-delay: 1.5\nSitemap: /s\n",
    b"mj12bot\n/?u=%2f\nUser-agent: MJ12bot\r\nuseragent b\r\ndissalow /*?u=/ # c\r\nHost: h\r\n",
    b"Mozilla/5.0 (X11) Safari/1 (compatible; b/1)\n/%7e*\n\xef\xbb\xbfUser agent: b\rAllow:/~%2A",
    b"a\n/robots.txt\n<html>\nUser-agent: a\nCrawl-delay: 1\nUser-agent: *\nDisallow: /\xc2\xa0",
    b"a\n/aba\nUser-agent: a\nDisallow: /a*a*\nAllow: /*b*a$\nDisallow: /.git/\nNoindex: /\n",
    b"a\n/a/../b\nUser-agent: *\nRequest-rate: 1/5m 0100-0200\nContent-Usage: /b train-ai=n\n",
    b"a\n/\n" + "User-agent: *\nDisallow: /".encode("utf-16"),
]
UTF_16_OR_32 = (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")


def test_one_input(data: bytes) -> None:
    raw_agent, raw_path, body = [*data.split(b"\n", 2), b"", b""][:3]
    agent, path = (raw.decode("utf-8", "surrogateescape") for raw in (raw_agent, raw_path))
    robots = RobotsTxt.parse(body)

    robots.check(path, agent)  # as a URL, however malformed
    verdict = robots.check("https://site.example/" + path.removeprefix("/"), agent)
    if not body.startswith(UTF_16_OR_32):
        expected = reference.check(body, b"/" + raw_path.removeprefix(b"/"), product_token(agent))
        assert reference.summary(verdict) == expected, (verdict, expected)

    lines, findings = robots.lines, robots.findings
    for quoted in filter(
        None, [verdict.rule, verdict.group, robots.crawl_delay(agent), robots.pace(agent)]
    ):
        line = lines[quoted.line - 1].partition("#")[0]
        assert quoted.text in line
        assert not line.replace(quoted.text, "", 1).replace(r"\xa0", "").strip(BLANKS)
    for finding in findings:
        assert 1 <= finding.line <= len(lines) + 1
        if verdict.rule and finding.line == verdict.rule.line and finding.level == "error":
            assert finding.code in ("html", "not-utf8", "rtf"), finding  # these are about the file
    if oddity := robots.oddity(agent):
        assert oddity.line is None or 1 <= oddity.line <= len(lines)
    robots.permissions(path, agent)
    texts = [*lines, *robots.sitemaps, *(finding.message for finding in findings)]
    "".join(texts + [record.key + record.value for record in robots.other_records]).encode()


if __name__ == "__main__":
    run("robots", test_one_input, SEEDS)
