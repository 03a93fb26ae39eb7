"""What lint reports, and what it keeps quiet about."""

import gzip
import re
from pathlib import Path

import pytest

from scrapy_rfc9309.robots import SIZE_LIMIT, RobotsTxt

ALL = "User-agent: *\n"
GPT = "User-agent: GPTBot\n"
TRAINING = "User-agent: __usage_ai-training\n"
SHUT = "Disallow: /\n"
FAULTS = [
    (ALL + "keep out", "2 error unreadable-line"),
    (ALL + "https://site.example/map.xml", "2 error unreadable-line"),
    (ALL + "Disallop: /a", "2 error unknown-key"),
    (ALL + "Dissallow: /a", "2 warning misspelt-key"),
    ("User agent: *", "1 warning misspelt-key"),
    (ALL + "Disallow /a", "2 warning missing-colon"),
    (ALL + "Disalow /a:b", "2 warning misspelt-key, 2 warning missing-colon"),
    ("Disallow: /\nCrawl-delay: 1\n" + ALL, "1 error outside-group, 2 error outside-group"),
    (ALL + "Disallow: https://site.example/a", "2 error bad-pattern"),
    (ALL + "Allow: a.css", "2 error bad-pattern"),
    (ALL + "Noindex: /a", "2 error noindex"),
    ("Sitemap: /map.xml", "1 warning relative-sitemap"),
    ("Sitemap:", "1 error bad-sitemap"),
    ("User-agent: *bot", "1 error bad-agent"),
    ("User-agent: a, b", "1 warning several-values"),
    ("User-agent: * Disallow: /", "1 error several-values"),
    (ALL + "Disallow: /a /b", "2 warning several-values"),
    (ALL + "\u200fDisallow\xa0: /a", "2 warning invisible-character"),
    (ALL + "Disallow: /User-agent: bbot", "2 warning several-values"),
    (ALL + "Disallow: /aDisallow: /b", "2 warning several-values"),
    ("Sitemap: https://site.example/map.xmlUser-agent: *", "1 warning several-values"),
    ("User-agent: GPTBot ClaudeBot", "1 warning several-values"),
    ("User-agent: anthropic-ai CCBot", "1 warning several-values"),
    ("User-agent: Googlebot Image", "1 warning several-values"),
    ("User-agent: Google bot", "1 warning misread-agent"),
    ("User-agent: Mozilla/5.0 (compatible; owlbot/1.0)", "1 warning misread-agent"),
    (ALL + "Disallow: /private/ // staff only", "2 warning misread-pattern"),
    (ALL + "Disallow: /private/ (staff only)", "2 warning misread-pattern"),
    (ALL + "Disallow: /private ; staff", "2 warning misread-pattern"),
    (ALL + "Disallow: /a</pre></body>", "2 warning misread-pattern"),
    (ALL + "Disallow: /*.(gif|png)$", "2 warning misread-pattern"),
    (ALL + "Disallow: /../a", "2 warning misread-pattern"),
    (ALL + "Disallop: /a\nAllow: /\n<script>x()</script>", "2 error unknown-key, 4 error html"),
    (ALL + "<script>\nx: 1\n</script>\nDisallop: /a", "2 error html, 5 error unknown-key"),
    ("Disallow: /a\n<script>x()</script>", "1 error outside-group, 2 error html"),
    ("User-agent: *<br>\nDisallow: /a<br>", "1 error html"),
    ("{\\rtf1\\ansi\n\\f0 User-agent: *\\\nDisallow: /a}", "1 error rtf"),
    (gzip.compress(ALL.encode(), mtime=0), "1 error not-utf8"),
    ("Content-Signal: ai-train=no\n" + ALL, "1 warning outside-group"),
    ("Content-Signal: ai-train=yes\n" + ALL, "1 error outside-group"),
    (ALL + "Content-Usage: Train-AI=y", "2 error bad-statement"),
    (ALL + "Content-Usage: train-ai=no", "2 warning bad-statement"),
    (ALL + "Content-Usage: train-ai=yes", "2 error bad-statement"),
    (ALL + "Content-Usage: search=y, ai-train=n", "2 warning bad-statement"),
    (ALL + "Content-Usage: train-ai", "2 error bad-statement"),
    (ALL + "Content-Signal: no AI please", "2 error bad-statement"),
    (ALL + "Content-Signal: search=yes, ai_train=no", "2 warning bad-statement"),
    (ALL + "Content-Signal: search=yes, search=no", "2 warning contradiction"),
    (
        f"{ALL}Content-Signal: ai-train=no\nAllow: /\n{ALL}Content-Usage: train-ai=y",
        "5 warning contradiction",
    ),
    ("License: /terms.xml", "1 error bad-license"),
    (ALL + "Request-rate: 10", "2 error bad-request-rate"),
    ("Request-rate: 1/5", "1 error outside-group"),
    (ALL + "Request-rate: 1/5\nUser-agent: a", "2 warning group-runs-on"),
    (ALL + "Crawl-delay: 5s", "2 error bad-crawl-delay"),
    (
        ALL + "Crawl-delay: x\nCrawl-delay: 1\nCrawl-delay: 2",
        "2 error bad-crawl-delay, 3 warning crawl-delay",
    ),
    (
        ALL + "Crawl-delay: 1\n\nUser-agent: a\nDisallow: /",
        "2 warning crawl-delay, 2 warning group-runs-on, 5 warning disallow-all",
    ),
    (ALL + "Disallow: /a\nCrawl-delay: 1\nUser-agent: a\nAllow: /", "3 warning crawl-delay"),
    (f"User-agent: a\n# Disallow: /a\n{GPT}{SHUT}", "1 warning group-runs-on"),
    (f"{ALL}#disallow:\n{GPT}{SHUT}", "1 warning group-runs-on, 4 warning disallow-all"),
    (f"{ALL}{SHUT}Allow: /", "2 warning contradiction"),
    (f"{GPT}Allow: /%61\nDisallow: /a", "3 warning contradiction"),
    (ALL + "Disallow: /admin/;", "2 warning misread-pattern"),
    ("User-agent: GTPBot\n" + SHUT, "1 warning misread-agent"),
    ("User-agent: claudbot/1.0\n" + SHUT, "1 warning misread-agent"),
    ("User-agent: Gooogle-Extended\n" + SHUT, "1 warning misread-agent"),
    (f"{ALL}Disallow: /a\n\n{GPT}Sitemap: https://site.example/s", "4 warning empty-group"),
    (GPT + "Disallop: /a", "2 error unknown-key"),
    (
        f"{ALL}Content-Signal: ai-train=no\n\n{GPT}{SHUT}",
        "2 warning group-runs-on, 5 warning disallow-all",
    ),
    (f"{ALL}Sitemap: https://site.example/s\n{GPT}Disallow: /a", "2 warning group-runs-on"),
    (f"{ALL}Noindex: /a\n{GPT}Disallow: /a", "2 error noindex, 2 warning group-runs-on"),
    (f"{ALL}\n{GPT}{SHUT}", "1 warning group-runs-on, 4 warning disallow-all"),
    (f"{ALL} \r\n{GPT}\r\nDisallow: /a", "1 warning group-runs-on"),
    (f"User-agent: a\n\nUser-agent: b\n\n# AI\n{GPT}{SHUT}", "1 warning group-runs-on"),
    (f"{ALL}\n{TRAINING}{SHUT}", "1 warning group-runs-on, 4 warning disallow-all"),
    (f"{TRAINING}\n{ALL}Allow: /", "1 warning group-runs-on"),
    (f"{ALL}{TRAINING}Disallow: /a", "2 warning training-opt-out"),
    (TRAINING + "Disallow:", "1 warning training-opt-out"),
    (f"{TRAINING}{SHUT}Content-Signal: search=no", "3 error training-opt-out"),
    ("User-agent: __usage_ai_training\n" + SHUT, "1 warning training-opt-out"),
    ("User-agent: usage-ai-train\n" + SHUT, "1 warning training-opt-out"),
    ("User-agent: AI-Training\n" + SHUT, "1 warning training-opt-out"),
    ("User-agent: __usage_ai\u2013training\n" + SHUT, "1 warning training-opt-out"),
    ("User-agent: **usage_ai-training\n" + SHUT, "1 error bad-agent"),
    (ALL + "Content-Signal: search=yes, use=none", "2 warning bad-statement"),
    (ALL + "Content-Signal: search=maybe, use=immediate", "2 warning bad-statement"),
    (ALL + "Content-Signal: search=yes\nContent-Signal: use=immediate", "3 warning contradiction"),
    ("Sitemap: https://site.example/a.xml https://site.example/b", "1 warning several-values"),
    ("Sitemap: https://site.example/a.xml,/b.xml", "1 warning several-values"),
    ("Sitemap: https://site.example/a.xmlhttps://site.example/b", "1 warning several-values"),
    (ALL + "Disallow: /#/admin", "2 warning misread-pattern, 2 warning disallow-all"),
    (ALL + "Allow: /a#top\nDisallow: /c#", "2 warning misread-pattern, 3 warning misread-pattern"),
    (ALL + "Content-Signal: /a#top search=no", "2 warning misread-pattern"),
    (ALL + "Disallow: /*", "2 warning disallow-all"),
    (
        ALL + "Disallow: /*.css$\nDisallow: /static/js/",
        "2 warning blocked-assets, 3 warning blocked-assets",
    ),
    ("User-agent: Googlebot\nDisallow: *.js", "2 warning blocked-assets"),
    (
        ALL + "Disallow: /.env\nDisallow: /db/users.sql",
        "2 warning secret-path, 3 warning secret-path",
    ),
    (ALL + "Disallow: /a\u200b", "2 warning invisible-character"),
    (ALL + "Disallow:\xa0/a", "2 warning invisible-character"),
    (ALL + "\ufeffDisallow: /a", "2 error unreadable-line, 2 error invisible-character"),
    ("Sitemap:\xa0https://site.example/map.xml", "1 warning invisible-character"),
    ("\n<!DOCTYPE html>\n<p>Not found</p>\nallowed: true,\ncolor: red;", "2 error html"),
    (b"User-agent: *\nDisallow: /caf\xe9", "2 warning not-utf8"),
    (b"# caf\xe9\n# th\xe9", "1 warning not-utf8"),
    (ALL.encode("utf-16"), "1 warning not-utf8"),
    ((ALL * 3).encode("utf-16-le"), "1 error not-utf8"),
    (ALL + "#" * SIZE_LIMIT, "2 error too-large"),
]
SOUND = [
    "",
    "# <html> is not served here\n" + ALL + "Disallow:",
    "USER-AGENT : Screaming Frog SEO Spider\ndisallow:/\nSITEMAP: HTTPS://site.example/a:b",
    "Host: site.example\nClean-param: ref /a\n" + ALL + "Content-Signal: ai-train=no",
    f"{ALL}Allow: /\n{GPT}{SHUT}Allow: /$",
    f"{GPT}{SHUT}{ALL}",
    ALL + "Disallow: /products;\nDisallow: /*;",
    f"User-agent: Pingbot\nUser-agent: GCBot\n# allowed nothing:\nUser-agent: Yandex\n{SHUT}",
    f"User-agent: Sogou web spider\nUser-agent: Linguee Bot\nUser-agent: Xaldon WebSpider\n{SHUT}",
    f"User-agent: Owlbot v2\nUser-agent: MauiBot (feedback@site.example)\n{SHUT}",
    f"User-agent: Mozilla/4.0\n{SHUT}",
    ALL + "Disallow: /wiki/Sitemap:Index\nDisallow: /a - b (1).html\nDisallow: /.\nAllow: /*?a[]=",
    ALL
    + "Content-Signal: Search = YES,ai-train=no, use=reference\nLicense: https://site.example/l",
    ALL + "Content-Usage: train-ai=n\nContent-Usage: /open/ train-ai=y\nContent-Usage: /silent/",
    ALL + "Content-Usage: train-ai=n\nUser-agent: a\nContent-Usage: train-ai=y",
    f"{ALL}Disallow:\n\n{GPT}{TRAINING.upper()}{SHUT}Allow: /press/\nContent-Signal: use=full",
    f"{ALL}\n{ALL}Disallow: /a\nUser-agent: AITrainingBot\n{SHUT}",
    f"User-agent: a\n# and\n{GPT}\n{SHUT}",
    f"User-agent: a\n{GPT}{SHUT}".replace("\n", "\r\r\n"),
    ALL + "Disallow: /a# remark\nDisallow: /b #remark\nAllow:#none\nContent-Signal: search=no#c",
    "Sitemap: https://site.example/map?of=https://site.example/a,b",
    ALL + "Request-rate: 1/10s 0800-1700",
    ALL + "Disallow: /*.json\nDisallow: /*.jsp\nDisallow: /nodejs/\nAllow: /*.css",
    ALL + "Disallow: /js/\nAllow: /js/*.js",
    "User-agent: greedybot\nDisallow: /*.js",
    ALL + "Disallow: /admin/\nDisallow: /user/password\nDisallow: /secretary\nDisallow: /*.sql$",
    ALL + "Disallow: /My Documents/\nDisallow: /<script>\nDisallow:\t/café",
    ALL + "Disallow: /\u0645\u06cc\u200c\u0634\u0648\u062f",
]


@pytest.mark.parametrize(("body", "expected"), FAULTS, ids=[found[:40] for _, found in FAULTS])
def test_a_fault_is_found_on_its_line(body, expected):
    findings = RobotsTxt.parse(body).findings
    assert ", ".join(f"{found.line} {found.level} {found.code}" for found in findings) == expected


@pytest.mark.parametrize("body", SOUND)
def test_a_sound_file_has_no_findings(body):
    assert RobotsTxt.parse(body).findings == ()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("Crawl_delay: 1", 'Write "Crawl-delay"'),
        ("Disallow: /a\u200b", "U+200B (zero width space)"),
        ("Disallow:\xa0/a", "makes Google drop"),
        ("Content-Usage: ai-train=y", 'Write "train-ai"'),
        ("Disallow: http://site.example/a", "Leave out the scheme and host"),
        ("__usage_ai-training: no", '"User-agent: __usage_ai-training"'),
        ("Disallow: /docs#draft", 'the pattern is only "/docs"'),
        (f"\n{GPT}{SHUT}", "every crawler under * gets the rules and delays after line 3"),
        ("x" * 9000 + ": 1", "x" * 40 + '..."'),
    ],
    ids=[
        "key",
        "invisible",
        "blank",
        "other scheme",
        "full URL",
        "opt-out",
        "cut",
        "runs on",
        "long key",
    ],
)
def test_the_message_names_the_cause(line, words):
    assert words in RobotsTxt.parse(ALL + line).findings[0].message


@pytest.mark.parametrize("between", ["", "\n", "Content-Signal: search=yes\n"])
def test_a_rule_that_is_meant_for_another_crawler_is_not_to_be_removed(between):
    message = RobotsTxt.parse(ALL + between + GPT + SHUT).findings[-1].message
    assert "Remove" not in message
    assert "The * of line 1" in message
    assert RobotsTxt.parse(f"{ALL}{between}Disallow:\n{GPT}{SHUT}").findings == ()


def test_the_docs_list_exactly_these_codes():
    docs = (Path(__file__).parents[2] / "docs" / "lint.md").read_text(encoding="utf-8")
    tested = {found.split()[2] for _, expected in FAULTS for found in expected.split(", ")}
    assert set(re.findall(r"^\| `([a-z0-9-]+)` \|", docs, re.MULTILINE)) == tested
