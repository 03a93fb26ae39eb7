"""Bytes to lines, and lines to records."""

import codecs

import pytest

from scrapy_rfc9309.robots import SIZE_LIMIT, Group, OtherRecord, RobotsTxt, Rule

CLEAN = (
    "User-agent: *\nDisallow: /café/\nAllow: /café/menu$\nCrawl-delay: 2\n\n"
    "User-agent: owlbot\nDisallow: /*.pdf\nSitemap: https://site.example/map.xml\n"
)
AS_SAVED = {
    "str": CLEAN,
    "str with a mark": "\ufeff" + CLEAN,
    "bytearray": bytearray(CLEAN.encode()),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "mixed line ends": CLEAN.replace("\n", "\r", 1).replace("\n", "\r\n", 2).encode(),
    "no last line end": CLEAN.rstrip().encode(),
    "UTF-8 mark": CLEAN.encode("utf-8-sig"),
    "remnant of a mark": b"\xef\xbb" + CLEAN.encode(),
    "UTF-16 LE": codecs.BOM_UTF16_LE + CLEAN.replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-16 BE": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "stray spaces": CLEAN.replace(": ", " \t:  ").replace("\n", " \t\n  ").encode(),
    "no-break spaces": CLEAN.replace(": ", "\xa0:\xa0").replace("\n", "\xa0\n\u3000").encode(),
    "direction marks": CLEAN.replace(": ", ": \u202a").replace("\n", "\u202c \u200e\n\u200f"),
    "no colons, wide spaces": CLEAN.replace(": ", "\u2003"),
    "no spaces": CLEAN.replace(": ", ":").encode(),
    "no colons": CLEAN.replace(": ", " ").encode(),
    "comments": CLEAN.replace("\n", " # note: this\n").encode(),
    "lower case": CLEAN.lower().encode(),
    "upper-case keys": CLEAN.replace("User-agent", "USER-AGENT").replace("llow", "LLOW").encode(),
}


def deciding_line(body, path, agent="quillbot"):
    rule = RobotsTxt.parse(body).check(path, agent).rule
    return rule and rule.line


@pytest.mark.parametrize("body", AS_SAVED.values(), ids=AS_SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(body):
    robots = RobotsTxt.parse(body)
    assert deciding_line(body, "/caf%C3%A9/x") == 2
    assert deciding_line(body, "/café/menu") == 3
    assert deciding_line(body, "/a.pdf", "OwlBot") == 7
    assert robots.crawl_delay("quillbot").seconds == 2
    assert robots.sitemaps == ("https://site.example/map.xml",)
    assert [finding for finding in robots.findings if finding.level == "error"] == []


@pytest.mark.parametrize("separator", ["\v", "\f", "\x1c", "\x85", "\u2028"])
def test_only_cr_and_lf_end_a_line(separator):
    robots = RobotsTxt.parse(f"User-agent: *\n# a{separator}Disallow: /\n")
    assert robots.check("/", "quillbot").allowed
    assert len(robots.lines) == 2


@pytest.mark.parametrize(
    ("body", "lines"),
    [(b"", ()), (b"\n", ("",)), (b"a", ("a",)), (b"a\r\r\nb \n", ("a", "", "b "))],
)
def test_lines_are_as_an_editor_shows_them(body, lines):
    assert RobotsTxt.parse(body).lines == lines


@pytest.mark.parametrize(
    "line",
    [
        *(f"{key}: /a" for key in ["dissallow", "dissalow", "disalow", "diasllow", "disallaw"]),
        "Disallowed: /a",
        "Disallow this: /a",
        "Disallow /a",
        "Disallowed\t/a # note",
    ],
)
def test_forgiven_slips_still_make_a_rule(line):
    assert deciding_line(f"useragent *\n{line}", "/a") == 2


@pytest.mark.parametrize(
    "line", ["Disallow /a /b", "Disallow", "Dis allow: /a", "\ufeffDisallow: /a"]
)
def test_another_line_is_skipped_and_the_rest_counts(line):
    body = f"User agent: *\n{line}\nDisallow: /c"
    assert deciding_line(body, "/a") is None
    assert deciding_line(body, "/c") == 3


def test_a_unicode_space_inside_a_value_and_a_mark_in_mid_file_stay():
    body = "User-agent: *\nDisallow:\xa0/a\xa0b\xa0\nDisallow: /c\ufeff"
    assert RobotsTxt.parse(body).check("/a%C2%A0b", "a").rule == Rule(2, "Disallow:\xa0/a\xa0b")
    assert (deciding_line(body, "/a b"), deciding_line(body, "/c")) == (None, None)


def test_the_no_break_space_of_latin_1_is_white_space_but_the_end_of_a_letter_is_not():
    body = b"User-agent: *\xa0\nDisallow:\xa0/a\n" + "Disallow: /voilà".encode()
    assert [deciding_line(body, path) for path in ("/a", "/voilà", "/voilé")] == [2, 3, None]


def test_a_missing_colon_needs_exactly_two_words():
    assert deciding_line("User agent *\nDisallow: /", "/") is None


def test_a_colon_in_the_value_does_not_stand_in_for_a_missing_one():
    assert deciding_line("User-agent: *\nDisallow /wiki/Talk:", "/wiki/Talk:Owl") == 2


def test_lines_are_quoted_without_comment_and_outer_blanks():
    verdict = RobotsTxt.parse(" user-AGENT :* # all\n\tDisallow :  /%7ea b \t# x").check(
        "/~a b", "a"
    )
    assert verdict.rule == Rule(2, "Disallow :  /%7ea b")
    assert verdict.group == Group(1, "user-AGENT :*")


def test_line_numbers_hold_deep_in_a_file():
    body = "".join(f"User-agent: bot-{n}x\nDisallow: /\n\n" for n in range(2000))
    robots = RobotsTxt.parse(body)
    for n in range(0, 2000, 7):
        verdict = robots.check("/", f"bot-{n}x")
        assert (verdict.group.line, verdict.rule.line) == (3 * n + 1, 3 * n + 2)


def test_bytes_that_are_not_utf8_match_their_escapes_and_show_as_escapes():
    robots = RobotsTxt.parse(b"User-agent: * \xff\nDisallow: /caf\xe9\nSitemap: /\xe9\nHost: \xe9")
    verdict = robots.check("/caf%e9", "quillbot")
    assert (verdict.rule.text, verdict.group.text) == (r"Disallow: /caf\xe9", r"User-agent: * \xff")
    assert robots.check("/caf\udce9", "quillbot") == verdict
    assert robots.check("/café", "quillbot").allowed
    assert robots.lines[1] == r"Disallow: /caf\xe9"
    assert (robots.sitemaps, robots.other_records[0].value) == ((r"/\xe9",), r"\xe9")


def test_a_lone_surrogate_in_a_str_is_read_and_shown():
    verdict = RobotsTxt.parse("User-agent: *\nDisallow: /\ud800").check("/\ud800", "quillbot")
    assert verdict.rule.text == r"Disallow: /\xed\xa0\x80"


def test_other_records_are_given_as_written():
    robots = RobotsTxt.parse(
        "Content-Signal: search=yes, ai-train=no # c\nUser-agent: *\nCrawl-delay: 1\nHOST :\n"
        "Sitemap:\nhttps://site.example/map.xml\nsome words: here\nSite-map: /map.xml"
    )
    assert robots.other_records == (
        OtherRecord(1, "Content-Signal", "search=yes, ai-train=no"),
        OtherRecord(4, "HOST", ""),
    )
    assert robots.sitemaps == ("/map.xml",)


def ending_at_the_limit(tail):
    return b"User-agent: *\n".ljust(SIZE_LIMIT - len(tail) - 1, b"#") + b"\n" + tail


@pytest.mark.parametrize(
    ("beyond", "truncated", "counts"),
    [(b"", False, True), (b"b", True, False), (b"\n", True, True), (b"\r\nAllow: /a", True, True)],
)
def test_only_a_line_that_the_limit_cuts_is_dropped(beyond, truncated, counts):
    robots = RobotsTxt.parse(ending_at_the_limit(b"Disallow: /a") + beyond)
    assert robots.truncated == truncated
    assert robots.check("/ab", "quillbot").allowed != counts
    assert len(robots.lines) == 2 + counts


@pytest.mark.parametrize("encode", [str, str.encode, lambda text: text.encode("utf-16")])
def test_the_limit_counts_bytes(encode):
    body = encode("User-agent: *\nDisallow: /a\n#" + "é" * (SIZE_LIMIT // 2) + "\nDisallow: /b")
    assert RobotsTxt.parse(body).truncated
    assert (deciding_line(body, "/a"), deciding_line(body, "/b")) == (2, None)


def test_a_large_web_page_can_still_be_shown_after_it_was_asked():
    robots = RobotsTxt.parse(b"<html>\nSitemap: /map\n" + b"<p>text</p>\n" * 50_000)
    before = robots.lines, robots.findings, robots.sitemaps
    assert [robots.check("/", agent).reason for agent in "abc"] == ["no_group"] * 3
    assert (robots.lines, robots.findings, robots.sitemaps) == before
    assert robots.truncated


def test_a_body_of_another_type_is_refused():
    with pytest.raises(TypeError, match="bytes or str, not NoneType"):
        RobotsTxt.parse(None)
