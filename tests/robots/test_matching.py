"""Patterns against URLs, and the verdicts that come out."""

import dataclasses
import pickle

import pytest

from scrapy_rfc9309.robots import Group, RobotsTxt, Rule, Verdict


def with_rules(*rules):
    return RobotsTxt.parse("\n".join(["User-agent: *", *rules]))


@pytest.mark.parametrize(
    ("pattern", "url", "matches"),
    [
        ("/a", "/A", False),
        ("/a", "/b/a", False),
        ("a", "/a", False),
        ("/$", "https://site.example", True),
        ("/$", "", True),
        ("/?q", "https://site.example?q=/a", True),
        ("/a$", "https://site.example#/a", False),
        ("/a$", "HTTP://user:pw@[::1]:80/a#b", True),
        ("/a$", "http://[broken/a", True),
        ("/a$", " https://bücher.example/a\n", True),
        ("/a/b", "a/b", True),
        ("//a", "//a/b", True),
        ("/a$", "/a?", False),
        ("/a?", "/a?", True),
        ("/a;b", "/a;b", True),
        ("*", "/a", True),
        ("/a*$", "/a", True),
        ("/a*a", "/a", False),
        ("/*/", "/a", False),
        ("/*ab*ba", "/aba", False),
        ("/*a$", "/aba", True),
        ("/a$b", "/a$b", True),
        ("/a$", "/a$", False),
        ("/a%24", "/a$", True),
        ("/a$$", "/a%24", True),
        ("/%41%2f", "/A%2F", True),
        ("/a b'|", "/a%20b%27%7c", True),
        ("/a=b", "/a%3Db", False),
        ("/*%", "/a%20b", True),
        ("/A", "/%%34%31", False),
        ("/?u=%2F%3A", "/?u=/:", True),
        ("/a/b?", "/a%2Fb?", False),
        ("/*%2F*?", "/?%2F?", True),
        ("/private/", "/x/../private/a", True),
        ("/private/", "https://site.example/../.././private/a", True),
        ("/private/", "/x/%2e%2E/private/a", True),
        ("/private/", "/private/../a", False),
        ("/a/$", "/a/b/..", True),
        ("/a//c", "/a//b/../c", True),
        ("/a?x/../b", "/a?x/../b", True),
        ("/.a/..b/...", "/.a/..b/...", True),
        ("/", "/robots.txt?x", True),
        ("/robots.txt$", "/robots%2Etxt", False),
    ],
)
def test_pattern(pattern, url, matches):
    assert with_rules(f"Disallow: {pattern}").check(url, "a").allowed != matches


@pytest.mark.parametrize(
    ("rules", "line"),
    [
        (["Allow: /a", "Disallow: /ab"], 3),
        (["Disallow: /ab", "Allow: /*b"], 3),
        (["Disallow: /a*", "Disallow: /ab", "Disallow: /a*"], 2),
        (["Allow: /abc", "Disallow: /a***"], 3),
        (["Disallow: /%61", "Allow: /a"], 3),
        (["Allow: /abc", "Disallow: /abc$"], 3),
    ],
)
def test_the_longest_pattern_wins_then_allow_then_the_earlier_line(rules, line):
    assert with_rules(*rules).check("/abc", "a").rule.line == line


def test_one_origin_is_not_taken_for_the_start_of_the_next():
    robots = with_rules("Disallow: /x")
    urls = ["http://a/x", "http://ab/x", "http://a/x", "http://a:8/x", "/x", "http://a/http://a/x"]
    assert [robots.check(url, "a").allowed for url in urls] == [False] * 5 + [True]


def test_a_verdict_is_true_only_when_it_allows():
    robots = with_rules("Disallow: /a")
    assert (bool(robots.check("/a", "a")), bool(robots.check("/b", "a"))) == (False, True)


def test_a_verdict_is_a_frozen_value_that_pickles():
    verdict = with_rules("Disallow: /a").check("/a", "a")
    expected = Verdict(False, "rule", Rule(2, "Disallow: /a"), Group(1, "User-agent: *"))
    assert pickle.loads(pickle.dumps(verdict)) == verdict == expected
    assert hash(verdict) == hash(expected)
    with pytest.raises(dataclasses.FrozenInstanceError):
        verdict.allowed = True
    with pytest.raises(dataclasses.FrozenInstanceError):
        verdict.rule.line = 0
