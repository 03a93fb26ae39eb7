"""Headers and meta tags, and how they join with the site's files."""

from types import SimpleNamespace

import pytest
from scrapy.http import Headers

from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.robots.tally import MAX_LENGTH
from scrapy_rfc9309.usage.page import MAX_IN_ALL, page_permissions
from scrapy_rfc9309.usage.tags import MAX_TAGS
from scrapy_rfc9309.usage.values import Permissions, Statement

from .helpers import NOW, html_page, of_page, said

DIRECTIVES = [
    ("noindex", "index"),
    ("NoIndex,NOFOLLOW", "index follow"),
    ("noindex nofollow", "index follow"),
    ("none", "index follow"),
    ("all", ""),
    ("index, follow", ""),
    ("all, nofollow", "follow"),
    ("noai", "ai_train"),
    ("noimageai, noimageindex, noarchive", ""),
    ("NoSnippet", "ai_input"),
    ("max-snippet:0", "ai_input"),
    ("max-snippet: 0, nofollow", "ai_input follow"),
    ("max-snippet:050, max-video-preview:0", ""),
    ("NO\u0130NDEX, noa\u0131", "index ai_train"),
    ("UNAVA\u0130LABLE_AFTER: 25 Jun 2010", "index"),
    ("max-image-preview: none", ""),
    ("max-snippet:-1, max-video-preview: 0, max-image-preview:large, noindex", "index"),
    ("unavailable_after: 25 Jun 2010 15:00:00 PST", "index"),
    ("unavailable_after: Fri, 25 Jun 2010 15:00:00 GMT, nofollow", "index follow"),
    ("unavailable_after: Friday, 25-Jun-10 15:00:00 GMT", "index"),
    ("unavailable_after: 25 Jun 2010", "index"),
    ("Unavailable_After:2020-09-21, nofollow", "index follow"),
    ("unavailable_after: 2026-06-15T11:59:00.000Z", "index"),
    ("unavailable_after: 2026-06-15T13:00:00+0200", "index"),
    ("unavailable_after: 2026-06-15T11:00:00-02:00", ""),
    ("unavailable_after: Mon, 15 Jun 2026 08:00:00 PST, nofollow", "follow"),
    ("unavailable_after: soon, nofollow", "follow"),
]


def refusing(fields):
    return dict.fromkeys(fields.split(), False)


@pytest.mark.parametrize(("content", "fields"), DIRECTIVES)
def test_directives_to_all_or_to_us_count_and_those_to_others_do_not(content, fields):
    for prefix in ("", "kitebot: ", "KiteBot:"):
        assert said(of_page({"x-robots-tag": prefix + content})) == refusing(fields)
    for name in ("robots", "ROBOTS", "Kitebot"):
        assert said(of_page(tags=[(name, content)])) == refusing(fields)
    assert said(of_page({"X-Robots-Tag": f"kite: {content}"}, [("kite", content)])) == {}


@pytest.mark.parametrize(
    "lines", [["otherbot: noindex, noai", "nofollow"], ["otherbot: noindex, kitebot: nofollow"]]
)
def test_an_agent_holds_until_the_next_one_or_the_end_of_the_line(lines):
    assert said(of_page({"X-Robots-Tag": lines})) == refusing("follow")


def test_what_is_said_to_all_and_to_us_adds_up():
    permissions = of_page({"X-Robots-Tag": "noai"}, [("robots", "nofollow"), ("kitebot", "all")])
    assert permissions == Permissions(
        ai_train=Statement(False, "X-Robots-Tag header", "X-Robots-Tag: noai"),
        follow=Statement(False, "robots meta tag", '<meta name="robots" content="nofollow">'),
    )


def test_a_browser_string_has_no_name_to_be_spoken_to():
    headers = {"X-Robots-Tag": "/: noindex"}
    assert said(of_page(headers, [("", "noindex")], agent="Mozilla/5.0 (X11)")) == {}


@pytest.mark.parametrize(("media_type", "fields"), [("Image/PNG", "ai_train"), ("text/html", "")])
def test_noimageai_is_about_images(media_type, fields):
    headers = {"X-Robots-Tag": "noimageai", "Content-Type": media_type}
    assert said(of_page(headers)) == refusing(fields)


def test_the_lines_of_content_usage_are_one_dictionary():
    headers = {"Content-Usage": ["train-ai=n, search=n", "", "train-ai=y"]}
    assert said(of_page(headers)) == {"ai_train": True, "search": False}


def test_between_file_header_and_schemes_a_refusal_wins():
    robots = RobotsTxt.parse(
        "User-agent: *\nContent-Usage: search=n, ai-use=y, train-ai=y\nLicense: https://l.example"
    ).permissions("/", "a")
    headers = {"Content-Usage": "search=y, ai-use=n", "tdm-reservation": "0"}
    permissions = of_page(headers, [("robots", "noai")], robots=robots)
    assert said(permissions) == refusing("search ai_input ai_train")
    assert (permissions.search.line, permissions.ai_input.source) == (2, "Content-Usage header")
    assert permissions.licenses == ("https://l.example",)


@pytest.mark.parametrize(
    ("headers", "tags", "source"),
    [
        ({"Content-Usage": b"train-ai=n\xff"}, [], "content_usage_header"),
        ({"Content-Signal": "no"}, [], "content_signal_header"),
        ({"X-Robots-Tag": "noindex" + " a" * MAX_LENGTH}, [], "x_robots_tag_header"),
        ({"X-Robots-Tag": "unavailable_after: 99 Jun 2010"}, [], "x_robots_tag_header"),
        ({"TDM-Reservation": "no"}, [], "tdm_reservation_header"),
        ({}, [("tdm-policy", "javascript:x")], "tdm_policy_tag"),
        ({}, [("kitebot", "noindex," * MAX_LENGTH)] * 2, "robots_tag"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_or_huge_input_says_nothing_and_is_noted(headers, tags, source):
    assert of_page(headers, tags) == Permissions(ignored=(source,))


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        ('<p>text</p><META NAME=" robots" CONTENT=noindex>', "index"),
        ('<html xmlns="urn:x"><meta name="robots" content="noindex"/></html>', "index"),
        ('<meta title="a > b" name="robots" content="noindex">', "index"),
        ("<meta title = 'a > b' name=robots content=noindex>", "index"),
        ('<meta name="robots" content="all,&#x20;&#110;oindex">', "index"),
        (f'<meta content="&#{"1" * 5000};"><meta name=robots content=noindex>', "index"),
        ("\0".join("<meta name=robots content=noindex>"), "index"),  # UTF-16 that does not say so
        ('<!-- <meta name=robots content=none> --><meta name="robots"><meta>', ""),
        ("<html><body></body></html><meta name=robots content=noindex>", "index"),
        ("<html></html>\n<!DOCTYPE html><html><head><meta name=robots content=noai>", "ai_train"),
        ("<html/><!-- a --><html/><html><meta name=robots content=noindex>", "index"),
        ("<meta name=robots content=max-snippet:0>", "ai_input"),
        ('{"meta": "noindex"}', ""),
        ("", ""),
    ],
    ids=lambda value: ascii(value[:40]),
)
def test_tags_are_read_however_they_are_written(body, fields):
    page = html_page(body)
    found = page_permissions(headers=page.headers, page=page, agent="a", now=NOW)
    assert said(found) == refusing(fields)


def test_statements_past_a_pages_limit_are_noted_and_leave_room_for_short_ones():
    filling = [f"all, {nth} " * 1000 for nth in range(MAX_IN_ALL // 7000 + 1)]
    values = [*filling, "noindex " * 1000, "noai"]
    for found, source in [
        (of_page({"X-Robots-Tag": values}), "x_robots_tag_header"),
        (of_page(tags=[("robots", value) for value in values]), "robots_tag"),
    ]:
        assert (said(found), found.ignored) == (refusing("ai_train"), (source,))


@pytest.mark.parametrize(("count", "fields"), [(MAX_TAGS - 1, "index follow"), (MAX_TAGS, "index")])
def test_tags_are_looked_at_up_to_their_limit_and_repeats_take_no_room(count, fields):
    found = of_page(tags=[("robots", "noindex")] * count + [("robots", "nofollow")])
    assert (said(found), bool(found.ignored)) == (refusing(fields), count == MAX_TAGS)


def test_a_page_whose_tags_refuse_nothing_is_not_parsed():
    page = SimpleNamespace(
        text="""<meta name="robots" content="index, follow, max-snippet:-1">
        <meta name=description content="It's no &quot;news&quot;, it&#39;s old">
        <p style="display: none"><a rel="nofollow" href="/a">noindex</a>"""
    )
    assert page_permissions(headers=Headers(), page=page, agent="a", now=NOW) == Permissions()
