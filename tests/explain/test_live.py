"""What the commands say of a fetch: failures, redirects, odd files, delays and uses."""

import gzip
import ssl
from contextlib import closing

import pytest

from tests.explain.helpers import RULES
from tests.support.handlers import TlsSite
from tests.support.web import free_port, hang, redirect, reply, reset

SIGNALS = "User-agent: *\nContent-Signal: search=yes, ai-train=no\nDisallow: /private\n"
HTML = {"Content-Type": "text/html"}


@pytest.mark.slow
def test_a_failure_is_given_in_plain_words(cli, site):
    cases = {
        f"http://127.0.0.1:{free_port()}/": "the connection was refused",
        site(hang).url(): "timed out",
        site(reset).url(): "the connection broke off",
    }
    lines = cli("check", *cases, "-s", "RFC9309_FETCH_TIMEOUT=3").out.splitlines()
    for line, words in zip(lines, cases.values(), strict=True):
        assert line.startswith("stopped")
        assert words in line
        assert "Error" not in line


def test_a_name_that_does_not_resolve_is_given_in_plain_words(cli, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import socket\n"
        "def unknown(*arguments, **more):\n"
        "    raise socket.gaierror(socket.EAI_NONAME, 'Name or service not known')\n"
        "socket.getaddrinfo = socket.gethostbyname = unknown\n"
    )
    out = cli("check", "shop.example", PYTHONPATH=str(tmp_path)).out
    assert "the host name was not found in DNS" in out
    assert "plain http" not in out


def test_a_bare_host_that_speaks_http_gets_a_hint(cli, site):
    shop = site(RULES)
    out = cli("check", shop.origin.removeprefix("http://"), "-s", "RFC9309_FETCH_TIMEOUT=3").out
    assert f"If the site speaks plain http, give {shop.origin}" in out


def test_a_bare_host_is_asked_over_tls_whose_failure_is_given_in_plain_words(cli):
    with closing(TlsSite(RULES)) as secure, closing(TlsSite(RULES)) as outdated:
        outdated._tls.maximum_version = ssl.TLSVersion.TLSv1_2
        outdated._tls.set_ciphers("PSK")  # which no client offers
        out = cli("check", secure.url("/cart").removeprefix("https://"), outdated.url()).out
    forbidden, failed = out.splitlines()
    assert forbidden.startswith(f"disallowed  {secure.origin}/cart")
    assert failed.endswith("(the secure (TLS) connection failed)")


def test_the_server_that_failed_after_a_redirect_is_the_one_blamed(cli, site):
    down, up = site(503), site(RULES)
    to_down, to_up = (site(redirect(other.url("/robots.txt"))) for other in (down, up))
    out = cli("check", to_down.url(), to_up.url()).out
    assert f"redirects to {down.origin}/robots.txt, which is unreachable (HTTP 503)" in out
    assert f"Its rules come from {up.origin}/robots.txt" in out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (RULES.encode("utf-16-le"), "UTF-16"),
        (b"{\\rtf1\\ansi\nUser-agent: *\\\nDisallow: /private/}", "RTF"),
        ("<!doctype html><html><body>Welcome</body></html>", "HTML"),
        (403, "HTTP 403"),
        (redirect("/robots.txt"), "lead nowhere"),
    ],
)
def test_an_odd_reason_for_having_no_rules_is_named(stored, site, answer, cause):
    shop = site(answer)
    assert stored("refresh", shop.origin).status == 0
    [origin] = stored("report", "--json").json["origins"]
    message = origin["oddity"]["message"]
    assert cause in message
    for command in (["check", shop.url()], ["why", shop.url()], ["report"]):
        assert message in stored(*command).out


@pytest.mark.slow
def test_check_gives_the_pages_a_day_that_a_delay_leaves(cli):
    def check(*flags):
        rules = b"User-agent: *\nCrawl-delay: 2\nRequest-rate: 1/120s\n"
        return cli("check", "/a", "--file", "-", *flags, stdin=rules)

    assert "asks for 120 s between requests: at most 720 pages a day." in check().out
    [row] = check("--json", "-s", "RFC9309_MAX_CRAWL_DELAY=30").json
    assert (row["crawl_delay"], row["delay_kept"], row["pages_per_day"]) == (120, 30, 2880)
    assert "120 s, 720 a day" in check("--crawlers").out


def test_check_and_the_crawler_table_show_what_the_file_says_about_use(cli):
    def check(*flags):
        return cli("check", "/a", "--file", "-", *flags, stdin=SIGNALS.encode())

    assert 'AI training is refused: line 2 "Content-Signal: search=yes, ai-train=no"' in check().out
    table = " ".join(check("--crawlers").out.split())
    assert "GPTBot OpenAI training allowed AI training refused (line 2)" in table
    assert "Bingbot Microsoft search allowed Search allowed (line 2)" in table
    said = check("--json").json[0]["permissions"]
    assert (said["ai_train"]["allowed"], said["ai_train"]["line"], said["ai_input"]) == (
        False,
        2,
        None,
    )


@pytest.mark.slow
def test_page_adds_headers_and_tags_and_fetches_only_what_is_allowed(cli, site):
    tagged = gzip.compress(b'<html><meta name="owlbot" content="noindex"></html>')
    routes = {
        "/a": reply(200, tagged, HTML | {"Content-Encoding": "gzip", "X-Robots-Tag": "nofollow"}),
        "/old": redirect("/a"),
        "/trap": redirect("/private/b"),
        "/gone": 404,
    }
    shop = site(SIGNALS, routes)
    urls = map(shop.url, ["/old", "/private/a", "/trap", "/gone"])
    old, private, trap, gone = cli("check", *urls, "--page", "--agent", "owlbot", "--json").json
    assert shop.pages == ["/old", "/a", "/trap", "/gone"]
    sources = {key: old["permissions"][key]["source"] for key in ("index", "follow", "ai_train")}
    assert sources == {
        "index": "robots meta tag",
        "follow": "X-Robots-Tag header",
        "ai_train": "Content-Signal in robots.txt",
    }
    assert (
        private["page"]["problem"] == trap["page"]["problem"] == "not fetched, as it is disallowed"
    )
    assert gone["page"]["problem"] == "HTTP 404"
    assert "Indexing is refused" in cli("check", shop.url("/a"), "--page", "--agent", "owlbot").out


def test_page_keeps_the_sites_pace(cli, site):
    shop = site("User-agent: *\nCrawl-delay: 0.5\n")
    assert cli("check", *shop.urls(3), "--page").status == 0
    assert len(shop.gaps) == 2
    assert min(shop.gaps) >= 0.5
