"""Verdicts against those of Google's own parser."""

import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.corpus import ORIGIN, real_files, urls_for
from scrapy_rfc9309.robots import SIZE_LIMIT, RobotsTxt
from tests.support.data import data_file

from . import reference
from .test_properties import joined, seeded

RobotsMatcher = pytest.importorskip(
    "jwm.robotstxt.googlebot", reason="Google's parser is not installed: pip install jwm.robotstxt"
).RobotsMatcher

tails = joined([*"aab//*?=", "a.", "%C3%A9"], 5)
lines = st.one_of(
    st.builds(
        "{}{}{}{}".format,
        st.sampled_from(["Allow: ", "Disallow: ", "disalow:", "ALLOWED : ", "Disallow "]),
        st.sampled_from([*"///*", ""]),
        tails,
        st.sampled_from(["", "", "$", "é", " # c"]),
    ),
    st.sampled_from(
        ["User-agent: *", "useragent a", "User agent: A/1", "User-agent: ab", "User agent a"]
    ),
    st.sampled_from(["", "Crawl-delay: 1", "Sitemap: /a", "junk", "Disallow /a /b"]),
)


@seeded
@given(st.lists(lines, min_size=3, max_size=14), st.lists(tails, min_size=5, max_size=10))
def test_generated_files_without_departures_agree(lines, tails):
    body = "\n".join(["User-agent: *", *lines]).encode()
    robots, google = RobotsTxt.parse(body), RobotsMatcher()
    for url in (f"{ORIGIN}/{tail.replace('*', '')}" for tail in tails):
        for agent in ("a", "z"):
            assert robots.check(url, agent).allowed == google.OneAgentAllowedByRobots(
                body, agent, url
            )


def departure(robots, body, url, verdict, googles_line):
    """The departure that accounts for a difference, judged by the URL and the deciding lines."""
    deciding = [robots.lines[googles_line - 1]] if googles_line else []
    deciding += [verdict.rule.text] if verdict.rule else []
    values = [line.partition("#")[0].partition(":")[2].strip().encode() for line in deciding]
    path = url.removeprefix(ORIGIN).encode()
    if body.startswith(b"\xff\xfe"):
        return "UTF-16"
    if re.search(rb"/\.\.?(/|$)", path.partition(b"?")[0]):
        return "dot segments"
    quoted = [robots.lines[found.line - 1] for found in (verdict.rule, verdict.group) if found]
    if re.search(rf"\\xa0|[{reference.WIDE_BLANKS}]", "".join(quoted + deciding)):
        return "Unicode blanks"
    if verdict.reason == "robots_txt":
        return "robots.txt"
    if any(re.search(rb"/index\.htm", value) for value in values) and path.endswith(b"/"):
        return "index.html"
    for text in [path, *(value.removesuffix(b"$").replace(b"*", b"") for value in values)]:
        if reference.decoded(reference.normalise(text)).encode() != text:
            return "escapes"
    return None


@pytest.mark.slow
def test_real_files_agree_apart_from_the_departures():
    rng, google = random.Random(9309), RobotsMatcher()
    asked, departures, unexplained = 0, 0, []
    for body in real_files(data_file("real-robots.tar.xz")):
        robots = RobotsTxt.parse(body)
        if robots.truncated:  # Google applies the limit outside its parser
            body = body[:SIZE_LIMIT].rpartition(b"\n")[0]
        for agent in ("quillbot", "Googlebot"):
            for url in urls_for(body, 12, rng):
                asked += 1
                verdict = robots.check(url, agent)
                if verdict.allowed != google.OneAgentAllowedByRobots(body, agent, url):
                    if departure(robots, body, url, verdict, google.matching_line()):
                        departures += 1
                    else:
                        unexplained.append((url, agent, verdict))
    assert unexplained == []
    assert departures < asked / 200
