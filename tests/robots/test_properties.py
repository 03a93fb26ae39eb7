"""Generated files, against the slow matcher and against each other."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.robots.paths import END, normalise_pattern, path_of

from . import reference
from .reference import summary

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def joined(pieces, max_size):
    return st.lists(st.sampled_from(pieces), max_size=max_size).map("".join)


PIECES = [*"aaab//**?$:é% 4", "%2F", "%3a", "%61", "%2A", "%24", "%34", "%C3%A9"]
PIECES += ["/.", "/..", "%2e", "\xa0", "\u200f"]
tails = joined(PIECES, 5)
paths = st.lists(tails.map("/{}".format), min_size=5, max_size=10)
rules = st.builds(
    "{}: {}{}".format, st.sampled_from(["Allow", "Disallow"]), st.sampled_from([*"///*", ""]), tails
)
agents = st.sampled_from(["*", "*", "a", "A/1", "a1", "b", ""]).map("User-agent: {}".format)
noise = st.sampled_from(
    ["", "Crawl-delay: 1", "Sitemap: /a", "junk", "disalow /a", "\xa0Allow\u3000/a"]
)
files = st.builds(
    lambda first, rest: [first, *rest],
    agents,
    st.lists(st.one_of(rules, rules, rules, agents, noise), min_size=3, max_size=16),
)


def answers(body, paths):
    robots = RobotsTxt.parse(body)
    return [summary(robots.check(path, name)) for name in ("a", "a1", "z") for path in paths]


@seeded
@given(files, paths)
def test_verdict_and_lines_equal_the_slow_matchers(lines, paths):
    body = "\n".join(lines).encode()
    assert answers(body, paths) == [
        reference.check(body, path.encode(), name) for name in ("a", "a1", "z") for path in paths
    ]


def test_the_index_of_many_wildcards_equals_the_slow_matcher():
    rng = random.Random(9309)

    def word(letters, length):
        return "".join(rng.choices(letters, k=length))

    patterns = [
        f"/{word('abc', n % 3)}*{word('abcc/*', 2 + n % 6)}{'$' * (n % 2)}" for n in range(400)
    ]
    lines = [f"{rng.choice(['Allow', 'Disallow'])}: {pattern}" for pattern in patterns]
    body = "\n".join(["User-agent: *", *lines]).encode()
    robots = RobotsTxt.parse(body)
    for n in range(120):
        path = "/" + word("abc/", n % 12)
        assert summary(robots.check(path, "a")) == reference.check(body, path.encode(), "a")


@seeded
@given(joined([*PIECES, "1", "%31", "%46", "%25", "\0"], 8))
def test_normalising_twice_changes_nothing(text):
    path = path_of("/" + text)
    assert path_of(path.removesuffix(END)) == path
    pattern = normalise_pattern(text)
    assert normalise_pattern(pattern) == pattern


def test_every_octet_and_escape_has_the_slow_matchers_spelling():
    for octet in range(256):
        for spelling in (bytes([octet]), b"%%%02x" % octet, b"%%%02X" % octet):
            value = spelling + b"z"
            text = value.decode("utf-8", "surrogateescape")
            assert normalise_pattern(text) == reference.normalise(value, b"*")


@seeded
@given(
    files,
    paths,
    st.sampled_from(["\r", "\r\n", " # a: b\n"]),
    st.sampled_from([str.upper, str.lower]),
)
def test_line_ends_comments_and_key_case_change_nothing(lines, paths, line_end, recase):
    parts = (line.partition(":") for line in lines)
    changed = [recase(key) + colon + value if colon else key for key, colon, value in parts]
    assert answers(line_end.join(changed), paths) == answers("\n".join(lines), paths)


@seeded
@given(st.lists(rules, min_size=2, max_size=10), paths, st.randoms(use_true_random=False))
def test_reordering_a_groups_rules_changes_no_verdict(lines, paths, rng):
    first, second = (
        [answer[0] for answer in answers("\n".join(["User-agent: *", *order]), paths)]
        for order in (lines, rng.sample(lines, len(lines)))
    )
    assert first == second


@seeded
@given(st.sampled_from([b"", b"\xff\xfe", b"User-agent: *\nDisallow: /"]), st.binary(), st.text())
def test_any_bytes_parse_and_all_text_encodes(start, rest, url):
    robots = RobotsTxt.parse(start + rest)
    verdict = robots.check(url, url)
    assert verdict.allowed or verdict.rule.text in robots.lines[verdict.rule.line - 1]
    "".join([*robots.lines, *(finding.message for finding in robots.findings)]).encode()
