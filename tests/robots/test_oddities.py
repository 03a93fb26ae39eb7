"""The odd reasons for which a file gives no rules."""

import gzip
import subprocess
import sys

import pytest

from scrapy_rfc9309.robots import SIZE_LIMIT, RobotsTxt

R = "User-agent: *\nDisallow: /private/\n"
OWN = R.replace("*", "owlbot")
RTF = "{\\rtf1\\ansi\\cocoartf2761\n{\\fonttbl\\f0\\fswiss Helvetica;}\n\\f0\\fs24 \\cf0 %s}"
ARABIC = "User-agent: *\nDisallow: /\u062e\u0627\u0635/"
# A body, then the code, a word of both the message and lint's, and the line.
ODD = [
    (R.encode("utf-16-le"), "utf16", "UTF-16", None),
    (R.encode("utf-16-be"), "utf16", "UTF-16", None),
    (R.encode("utf-32-le"), "binary", "binary", None),
    (RTF % R.replace("\n", "\\\n"), "rtf", "RTF", None),
    (RTF % ("# ours\n" + OWN).replace("\n", "\\\n"), "rtf", "RTF", None),
    (gzip.compress(R.encode(), mtime=0), "gzip", "gzip", None),
    (R.replace("\n", "<br>"), "br_tags", "<br>", 1),
    (R.replace("\n", " <BR/>"), "br_tags", "<br>", 1),
    (R.replace("\n", "<br />\n"), "br_tags", "<br>", 1),
    (R.replace("\n", "\n<br>"), "br_tags", "<br>", 2),
    (OWN.replace("\n", "<br>\n"), "br_tags", "<br>", 2),
    (f"User-agent: b\nDisallow: /\n{R}".replace("\n", " "), "one_line", "line", 1),
    (R.replace("\n", " "), "one_line", "line", 1),
    (R.replace("\n", ""), "one_line", "line", 1),
    (R.replace("\n", "\\n"), "one_line", "line", 1),
    ("# our rules " + R.replace("\n", " "), "one_line", "line", 1),
    ("User-agent: *\nDisallow: /a/ Disallow: /private/", "one_line", "line", 2),
    ("\n<!DOCTYPE html>\n<title>Shop</title>", "html", "HTML", 2),
    ('<meta name="viewport"><style>p{}</style>', "html", "HTML", 1),
    (f"<html><pre>{R}User-agent: b\nDisallow: /\n</pre>", "html", "HTML", 1),
    ("User-agent: *\nAllow: /a\nDisallow: /café/".encode("latin-1"), "legacy_encoding", "UTF-8", 3),
    (ARABIC.encode("windows-1256"), "legacy_encoding", "UTF-8", 2),
    ("# ours\n\ufeff" + R, "spoilt_user_agent", "line", 2),
    ("# ours\nDisallow: /private/", "no_user_agent", "User-agent", 2),
    ('{"error": "not found"}', "no_records", "", 1),
    ("User-agent: *\n" + "#" * SIZE_LIMIT + "\nDisallow: /private/", "too_large", "500 KiB", 2),
]
ORDINARY = [
    "",
    "\n# User-agent: *\n# Disallow: /\n",
    "Sitemap: https://site.example/map.xml",
    "User-agent: *\nDisallow:\n<script>x()</script>",
    "User-agent: other\nDisallow: /\n<script>x()</script>",
    R + "<script>x()</script>",
    R + "Disallow: /<br>x\nDisallow: /wiki/Talk:\nDisallow: /caf%E9",
    R.encode("utf-16"),
    ARABIC,
    f"# café\n{R}User-agent: other\nDisallow: /café/".encode("latin-1"),
]


@pytest.mark.parametrize(("body", "code", "word", "line"), ODD, ids=[case[1] for case in ODD])
def test_the_cause_is_named_here_and_by_lint(body, code, word, line):
    robots = RobotsTxt.parse(body)
    assert robots.check("/private/a", "owlbot").allowed
    oddity = robots.oddity("owlbot")
    assert (oddity.code, oddity.line) == (code, line)
    assert word in oddity.message
    assert any(word in finding.message for finding in robots.findings)


@pytest.mark.parametrize("body", ORDINARY)
def test_an_ordinary_file_has_no_oddity(body):
    assert RobotsTxt.parse(body).oddity("owlbot") is None


def test_a_fallback_group_is_ours_too():
    robots = RobotsTxt.parse("User-agent: a\nDisallow: /café".encode("latin-1"))
    assert (robots.oddity("b"), robots.oddity("b", ["a"]).line) == (None, 2)


def test_what_every_crawl_asks_loads_neither_lint_nor_the_parsers_of_statements():
    program = """
import sys
from scrapy_rfc9309 import RobotsTxt
import scrapy_rfc9309.origins.oddities
robots = RobotsTxt.parse("User-agent: *\\nContent-Usage: train-ai=n\\nDisallow: /a<br>")
robots.check("/", "a"), robots.pace("a"), robots.oddity("a")
print([name for name in sys.modules if name.endswith((".lint", "http_sf", "parsel"))])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
