import gzip
import subprocess

import pytest

from scrapy_rfc9309 import RobotsTxt
from scrapy_rfc9309.explain.inputs import path_or_url
from tests.explain.helpers import COMMAND, HOSTILE, RULES, environment, make_project, small_cases
from tests.support.web import reply

LONG_FILE = "User-agent: *\n" + "Disallow: /filler\n" * 30_000 + "Disallow: /late\n"


@pytest.fixture
def check(cli, tmp_path):
    (tmp_path / "robots.txt").write_text(RULES)
    return lambda *arguments, **more: cli("check", "--file", "robots.txt", *arguments, **more)


def test_prints_the_verdict_the_rule_and_the_group(check):
    result = check("/private/a", "--agent", "Mozilla/5.0 (compatible; OwlBot/2.0)")
    assert result.status == 1
    assert result.out == (
        "disallowed  /private/a  for OwlBot  "
        'line 7 "Disallow: /private/" (group: line 5 "User-agent: owlbot")\n'
    )


def test_exits_with_0_only_if_all_is_allowed_for_every_agent(check):
    assert check("/cart", "/private/press", "--agent", "owlbot").status == 0
    result = check("/cart", "--agent", "owlbot", "--agent", "other", "--json")
    assert result.status == 1
    assert [(row["allowed"], row["rule_line"]) for row in result.json] == [(True, None), (False, 3)]


def test_the_crawler_table_gives_purposes_and_known_fallbacks(cli):
    rules = b"User-agent: GPTBot\nUser-agent: Googlebot\nDisallow: /\n"
    rows = cli("check", "/a", "--file", "-", "--crawlers", "--json", stdin=rules).json
    refused = {row["agent"]: row["purpose"] for row in rows if not row["allowed"]}
    googlebots = ["Googlebot", "Googlebot-Image", "Googlebot-News", "Googlebot-Video", "Applebot"]
    assert refused == dict.fromkeys(googlebots, "search") | {"GPTBot": "training"}
    assert cli("check", "/a", "--file", "-", "--agent", "googlebot-news", stdin=rules).status == 1
    table = cli("check", "/a", "--file", "-", "--crawlers", stdin=rules).out
    assert "Claude-User Anthropic user fetch allowed no group applies" in " ".join(table.split())


def test_a_typed_target_is_decided_as_the_library_decides_it():
    for case in small_cases():
        verdict = RobotsTxt.parse(case["robots"]).check(path_or_url(case["url"]), case["agent"])
        assert verdict.allowed == case["allowed"], case["shows"]
    assert path_or_url("/a?#top") == "/a?"


def test_says_when_the_file_was_cut(cli):
    result = cli("check", "/late", "--file", "-", stdin=LONG_FILE.encode())
    assert result.status == 0
    assert "longer than 500 KiB" in result.out


@pytest.mark.parametrize(
    "saved",
    [
        "/cart\r\n/caf\xe9,a\r\n".encode("utf-8-sig"),
        "/cart\r/caf\xe9,a".encode("utf-16"),
        '# mine\n\n /cart\xa0\n"/caf\xe9,a"\n/cart\n'.encode(),
        "/cart # old, 200\n/caf\xe9,a\t#\n".encode(),
        "\u200e/cart \u200f\n\u202a/caf\xe9,a\u202c".encode(),
    ],
)
def test_reads_a_list_as_people_save_it(check, saved):
    rows = check("-", "--json", stdin=saved).json
    assert [(row["url"], row["allowed"]) for row in rows] == [
        ("/cart", False),
        ("/caf%C3%A9,a", True),
    ]


@pytest.mark.parametrize(
    ("saved", "complaint"),
    [
        (b"url\n/a\n", 'line 1 of the list: "url" is neither a path'),
        (b"/a\n/caf\xe9\n", "line 2 of the list is not UTF-8"),
        (b"/a\t200\n", "give one column"),
        (b"/a\nhttps://site.example/b.pdf,200\n", 'line 2 of the list: "https'),
        (b"/a\n/b?c=1;404\n", "give one column"),
        (b"/a\n/b.pdf,fine\n", "give one column"),
        (b"/a\n/b 200\n", "give one column"),
        (b"/a\n/b.pdf old\n", 'line 2 of the list: "/b.pdf old" holds white space'),
        ("/a\xa0/b\n".encode(), "holds white space"),
        (b'"/a","b"\n', "give one column"),
        (b"/a,x\n/b,y\n", "give one column"),
        (b"/a\nhttp://[bad/\n", "line 2 of the list"),
        (b"\n", "no targets"),
    ],
)
def test_names_what_is_wrong_with_a_list(check, saved, complaint):
    assert complaint in check("-", stdin=saved).complaint


def test_a_url_is_shown_in_letters_where_the_output_can_hold_them(check):
    assert " /caf\xe9 " in check("/caf%C3%A9").out
    assert " /caf%C3%A9 " in check("/caf%C3%A9", PYTHONIOENCODING="ascii").out


def test_a_comma_or_semicolon_can_be_part_of_a_listed_url(check):
    urls = ["/news/0,1518,77.html", "/a.jsp;jsessionid=1", "/map?at=52.5,13.4", "/plain"]
    assert [row["url"] for row in check("-", "--json", stdin="\n".join(urls).encode()).json] == urls
    [row] = check("-", "--whole-lines", "--json", stdin=b"/my size,200 # old").json
    assert row["url"] == "/my%20size,200"
    assert check("/a.pdf # old", "--json").json[0]["url"] == "/a.pdf"


def test_what_skipped_prints_can_be_checked_without_its_store(check, stored, past):
    urls = ["https://shop.example/private/1,200", "https://shop.example/private/2,404"]
    past.fetched("https://shop.example", RULES)
    past.skipped(*urls)
    result = check("-", "--agent", "owlbot", stdin=stored("skipped", "--urls").bytes)
    assert [line.split()[:2] for line in result.out.splitlines()] == [
        ["disallowed", u] for u in urls
    ]
    assert "If the list has a second column" in result.err  # it cannot be told from one that has


@pytest.mark.slow
def test_settings_come_from_the_project_then_the_spider_then_the_flag(check, tmp_path):
    def agent(*flags):
        return check("/a", "--json", *flags).json[0]["agent"]

    assert agent("-s", "USER_AGENT=flagbot") == "flagbot"
    make_project(tmp_path, USER_AGENT="projectbot", SPIDER_MODULES=["spiders"])
    (tmp_path / "spiders.py").write_text(
        "import scrapy\n"
        "class Prices(scrapy.Spider):\n"
        "    name, custom_settings = 'prices', {'USER_AGENT': 'pricebot'}\n"
    )
    assert agent() == "projectbot"
    assert agent("--spider", "prices") == "pricebot"
    assert agent("--spider", "prices", "-s", "USER_AGENT=flagbot") == "flagbot"
    assert "no spider price here" in check("/a", "--spider", "price").complaint
    assert "NAME=VALUE" in check("/a", "-s", "USER_AGENT").complaint


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["check"], "Missing argument"),
        (["check", "/a"], "--file"),
        (["check", "ftp://127.0.0.1/a"], "no http(s) URL"),
        (["check", "/a", "--file", "absent.txt"], "cannot read absent.txt"),
        (["lint", "absent.txt"], "there is no file"),
        (["chekc"], "No such command"),
    ],
)
def test_a_mistake_gets_one_line(cli, arguments, complaint):
    assert complaint in cli(*arguments).complaint


def test_asks_each_live_origin_once_and_as_the_agent(cli, site):
    zipped = reply(200, gzip.compress(RULES.encode()), {"Content-Encoding": "gzip"})
    ruled, missing, down = site(zipped), site(404), site(503)
    urls = [ruled.url("/private/a"), missing.url(), down.url(), ruled.url("/b")]
    result = cli("check", "-", "--agent", "owlbot", "--json", stdin="\n".join(urls).encode())
    assert [(row["url"], row["allowed"], row["basis"]) for row in result.json] == [
        (urls[0], False, "fresh"),
        (urls[1], True, "fresh"),
        (urls[2], False, "stopped"),
        (urls[3], True, "fresh"),
    ]
    [hit] = ruled.hits
    assert hit.headers["User-Agent"] == "owlbot"


def test_the_agent_defaults_to_the_one_on_record(check, past):
    past.fetched("https://shop.example", RULES)
    [row] = check("https://shop.example/private/a", "--store", past.url, "--json").json
    assert (row["agent"], row["rule_line"]) == ("owlbot/2.0", 7)


def test_a_project_lends_its_agent_and_middlewares_and_nothing_else(cli, site, tmp_path):
    target, proxy = site(500), site(RULES)
    (tmp_path / "parts.py").write_text(f"""
class Proxy:
    def process_request(self, request):
        request.meta["proxy"] = "{proxy.origin}"

class Unwanted:
    def __init__(self):
        open("started", "w").close()

class Addon:
    def update_settings(self, settings):
        settings["EXTENSIONS"][Unwanted] = 1
""")
    make_project(
        tmp_path,
        USER_AGENT="owlbot-images/1",
        RFC9309_FALLBACK_AGENTS=["owlbot"],
        ROBOTSTXT_OBEY=True,
        ADDONS={"scrapy_rfc9309.Addon": 100, "parts.Addon": 200},
        DOWNLOADER_MIDDLEWARES={"parts.Proxy": 350},
        ITEM_PIPELINES={"parts.Unwanted": 1},
        FEEDS={"items.json": {"format": "json"}},
        JOBDIR="job",
        LOG_FILE="log",
        SCHEDULER="scrapy_redis.scheduler.Scheduler",
        REDIS_URL=target.origin.replace("http", "redis"),
        TWISTED_REACTOR="twisted.internet.selectreactor.SelectReactor",
    )
    before = set(tmp_path.iterdir())
    [row] = cli("check", target.url("/private/a"), "--json", PYTHONDONTWRITEBYTECODE="1").json
    assert (row["agent"], row["rule_line"]) == ("owlbot-images/1", 7)
    assert [hit.headers["User-Agent"] for hit in proxy.hits] == ["owlbot-images/1"]
    assert target.hits == []
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"RFC9309_TTL": -1}, "RFC9309_TTL must be"),
        ({"DOWNLOADER_MIDDLEWARES": {"absent.Middleware": 1}}, "cannot start a downloader"),
    ],
)
def test_a_broken_project_gets_one_line(cli, site, tmp_path, settings, complaint):
    make_project(tmp_path, **settings)
    assert complaint in cli("check", site().url()).complaint


def test_lint_fails_on_errors_and_not_on_warnings(cli):
    warned = cli("lint", "-", stdin=b"User-agent: *\nDisalow: /a\n")
    assert warned.status == 0
    assert "-:2: warning:" in warned.out
    failed = cli("lint", "-", "--json", stdin=b"Disallow: /a\n")
    assert failed.status == 1
    assert [(found["line"], found["level"]) for found in failed.json["findings"]] == [(1, "error")]


@pytest.mark.slow
def test_lint_takes_any_url_of_a_site(cli, site):
    shop = site("Disallow: /a\n")
    assert cli("lint", shop.url("/deep/page"), "--json").json["errors"] == 1
    assert "Not found (HTTP 404)" in cli("lint", site(404).url()).complaint


def test_a_file_cannot_steer_the_terminal(cli):
    hostile = HOSTILE.replace("Disallow", "Disalow").encode()
    out = cli("lint", "-", stdin=hostile).out
    assert r"\x1b]0;title\x07 [bold red]markup[/]" in out
    assert not {"\x1b", "\x07", "\u202e"} & set(out)


def test_a_project_that_sets_no_agent_uses_the_one_on_record(check, past, tmp_path):
    make_project(tmp_path, RFC9309_STORE=past.url)
    url = "https://shop.example/private/a"
    assert check(url, "--json").json[0]["agent"].startswith("Scrapy/")  # no store yet
    past.fetched("https://shop.example", RULES)
    [row] = check(url, "--json").json
    assert (row["agent"], row["allowed"]) == ("owlbot/2.0", False)


def test_a_file_and_a_site_are_not_taken_for_each_other(cli, tmp_path):
    (tmp_path / "127.0.0.1:1").write_text("/a")
    assert "is a file: use `- < 127.0.0.1:1`" in cli("check", "127.0.0.1:1").complaint
    assert "on disk" in cli("check", "/a", "--file", "http://127.0.0.1:1/robots.txt").complaint


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_does_not_read_as_disallowed(tmp_path, flags):
    (tmp_path / "robots.txt").write_text(RULES)
    command = [*COMMAND, "check", "-", "--file", "robots.txt", *flags]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=tmp_path, env=environment(), **pipes) as process:
        process.stdout.close()
        _, errors = process.communicate(b"/allowed", timeout=30)
    assert (process.returncode, errors) == (2, b"")


@pytest.mark.parametrize(
    "urls", [["/0,1518,77.html", "/0,1518,78.html"], ["/a;jsessionid=1", "/b;jsessionid=2"]]
)
def test_a_list_of_urls_that_are_built_alike_is_no_table(check, urls):
    assert [row["url"] for row in check("-", "--json", stdin="\n".join(urls).encode()).json] == urls


def test_a_bad_statement_is_not_reported_as_if_the_whole_file_were_ignored(cli):
    file = b"User-agent: *\nDisallow: /a\nContent-Usage: <b>\n"
    out = cli("check", "/a", "--file", "-", stdin=file).out
    assert out.startswith("disallowed")
    assert "A statement about use is malformed or too large, and is ignored" in out
