"""Hostile but legal files. Their times are in benchmarks/hostile.py."""

import pytest

from benchmarks.hostile import CASES, MEMORY_CAP, answer
from benchmarks.measure import traced_memory
from scrapy_rfc9309.robots import SIZE_LIMIT, RobotsTxt


@pytest.mark.parametrize("make", CASES.values(), ids=CASES)
def test_a_hostile_file_gets_its_verdict_within_the_cap_on_memory(make):
    case = make(10)
    assert len(case.body) <= SIZE_LIMIT
    with traced_memory() as memory:
        assert answer(case) == {case.allowed}
        assert memory()[1] < MEMORY_CAP


@pytest.mark.parametrize(
    "start",
    [
        "",
        "\n",
        "User-agent",
        "Disallow",
        "Crawl-delay: ",
        "Allow: /",
        "Content-Signal: ",
        "User-agent: ",
        "User-agent: Mozilla/5.0 (",
        "Allow: /<br>",
    ],
)
def test_an_endless_line_hangs_neither_the_parser_nor_lint(start):
    for filler in (" ", "a ", "1", "%", "<", ", ", "\xa0", "a-", "allow:", "(a|", "bot"):
        robots = RobotsTxt.parse(
            f"User-agent: *\nAllow: /\n{start}{filler * 50_000}!\nDisallow: /x"
        )
        assert not robots.check("/x", "a").allowed or start.startswith("User-agent")
        robots.permissions("/x", "a")
        robots.oddity("a")
        assert {finding.line for finding in robots.findings} <= {3, 4}


@pytest.mark.slow
def test_rotating_agents_and_urls_leave_nothing_behind():
    own_groups = "".join(f"User-agent: bot-{n}x\nDisallow: /{n}\n" for n in range(500))
    robots = RobotsTxt.parse(own_groups)

    def rotate(numbers):
        for n in numbers:
            assert robots.check(f"https://{n}.example/{n % 500}/{n}", f"bot-{n % 500}x/{n}").rule

    with traced_memory() as memory:
        rotate(range(5000))
        filled = memory()[0]
        rotate(range(5000, 10_000))
        assert memory()[0] < filled * 1.3
