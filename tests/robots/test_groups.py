"""Which group applies, and which Crawl-delay."""

import pytest

from scrapy_rfc9309.robots import CrawlDelay, RobotsTxt, product_token

from .reference import summary

WEBKIT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko)"
CHROME = f"{WEBKIT} Chrome/126.0.0.0 Safari/537.36"


@pytest.mark.parametrize(
    ("agent", "name"),
    [
        ("Googlebot-Image/1.0", "googlebot-image"),
        ("  MJ12bot ", "mj12bot"),
        ("Scrapy/2.14 (+https://scrapy.org)", "scrapy"),
        ("my_shop (+http://www.site.example)", "my_shop"),
        ("Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)", "bingbot"),
        ("Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; GPTBot/1.2)", "gptbot"),
        (
            "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko); compatible; ChatGPT-User/1",
            "chatgpt-user",
        ),
        (f"{CHROME} owlbot/2.0", "owlbot"),
        (f"{CHROME} owlbot", "owlbot"),
        (f"{CHROME} (Applebot/0.1; +http://www.apple.com/go/applebot)", "applebot"),
        ("Mozilla/5.0 (owlbot/2.0; +https://owl.example)", "owlbot"),
        ("Mozilla/5.0 (X11; Linux x86_64; owlbot/1.0; +https://site.example/bot)", "owlbot"),
        ("Mozilla/5.0 (X11; Linux x86_64 Owl/1.0) Gecko/20100101 Firefox/128.0", "owl"),
        ("Mozilla/5.0 (X11; Linux x86_64; owlbot) Gecko/20100101 Firefox/128.0", "owlbot"),
        ("Mozilla/5.0 (X11; Linux x86_64; Owl; +https://site.example/bot)", "owl"),
        ("Mozilla/5.0 (X11) AppleWebKit/537.36 (KHTML, like Gecko, owl/2) Chrome/126.0", "owl"),
        ("Mozilla/5.0 (compatible; MSIE 9.0; Windows NT 6.1; Trident/5.0; owl/1.0)", "owl"),
        ("Mozilla/5.0 (Linux; Android 11; moto g (5); owl/1.0) Mobile Safari/537", "owl"),
        ("Mozilla/5.0 (Linux; Android 4; Phone/1.2) Safari/537.36 owlbot/2.0", "owlbot"),
        ("Mozilla/5.0 (X11; Linux; +https://site.example/bot/1; bot@site.example)", ""),
        ("Mozilla/5.0 (Linux; Android 10; CUBOT_X30) Chrome/126.0 Mobile Safari/537.36", ""),
        ("Mozilla/5.0 (Linux; Android 9; LG-H870/1.0 Build/9.1; wv) Mobile Safari/537.36", ""),
        ("Mozilla/5.0 (Windows Phone 8.1; ARM; Trident/7.0; Touch; IEMobile/11.0; NOKIA)", ""),
        ("Mozilla/5.0 (Web0S; Linux/SmartTV) AppleWebKit/537.36 Chrome/79.0 Safari/537.36", ""),
        ("Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) Mobile/15E148 Safari/604.1", ""),
        (CHROME, ""),
        (f"{CHROME} Edg/126.0 OPR/111.0", ""),
        (f"{CHROME} (+https://owl.example) owl@owl.example https://owl.example", ""),
        ("Mozilla/5.0 (X11; Ubuntu; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0", ""),
        ("Mozilla/5.0 (Linux; Android 11; moto g (5) Build/R1) Version/4.0 Mobile Safari/537", ""),
        ("Mozilla/5.0 (Windows NT 10.0; Trident/7.0; rv:11.0) like Gecko", ""),
        ("Mozilla/4.0 (compatible; MSIE 8.0; Windows NT 6.1; Trident/4.0)", ""),
        ("Mozilla/5.0 (Linux; Android", ""),
        ("", ""),
        ("*", ""),
    ],
)
def test_product_token(agent, name):
    assert product_token(agent) == name


@pytest.mark.parametrize(
    ("value", "agent", "applies"),
    [
        ("OWLbot/2.0", "owlbot", True),
        ("MJ12bot", "mj12bot", True),
        ("MJ12bot", "mj", True),
        ("MJ", "mj12bot", False),
        ("owl", "owlbot", False),
        ("owlbot", "owl", False),
        ("* all", "owlbot", True),
        ("*bot", "owlbot", False),
        ("360Spider", CHROME, False),
        ("Mozilla/5.0", CHROME, False),
        ("", "", False),
    ],
)
def test_whom_a_line_names(value, agent, applies):
    verdict = RobotsTxt.parse(f"User-agent: {value}\nDisallow: /").check("/", agent)
    assert verdict.reason == ("rule" if applies else "no_group")


def test_groups_merge_and_the_verdict_names_the_one_behind_the_rule():
    robots = RobotsTxt.parse(
        "Disallow: /early\nUser-agent: a\nDisallow: /one\nUser-agent: *\nDisallow: /\n"
        "User-agent: b\n\nSitemap: /map\nUser-agent: A\nUser-agent: a\nDisallow: /two\n"
    )
    assert summary(robots.check("/one", "a")) == (False, "rule", 3, 2)
    assert summary(robots.check("/two", "a")) == (False, "rule", 11, 9)
    assert summary(robots.check("/two", "b")) == (False, "rule", 11, 6)
    assert summary(robots.check("/early", "a")) == (True, "no_match", None, 2)
    assert summary(robots.check("/robots.txt", "c")) == (True, "robots_txt", None, 4)


@pytest.mark.parametrize("rest", ["", "Disallow:\nUser-agent: b\nDisallow: /"])
def test_a_named_group_without_rules_still_replaces_the_star_group(rest):
    robots = RobotsTxt.parse(f"User-agent: *\nDisallow: /\nUser-agent: a\n{rest}")
    assert summary(robots.check("/", "a")) == (True, "no_match", None, 3)


def test_fallbacks_come_in_order_after_the_agent_and_before_the_star():
    robots = RobotsTxt.parse("".join(f"User-agent: {name}\nDisallow: /\n" for name in "*ab"))
    fallbacks = ["x", "B/1.0", "a"]
    assert robots.check("/", "a", fallback_agents=fallbacks).group.line == 3
    assert robots.check("/", "z", fallback_agents=fallbacks).group.line == 5
    fallbacks.remove("B/1.0")
    assert robots.check("/", "z", fallback_agents=fallbacks).group.line == 3
    assert robots.check("/", "z").group.line == 1


def test_arguments_that_would_be_misread_are_refused():
    robots = RobotsTxt.parse("")
    with pytest.raises(TypeError, match="list of names"):
        robots.check("/", "a", fallback_agents="googlebot")
    with pytest.raises(TypeError, match="not bytes"):
        robots.check("/", b"a")


def test_a_delay_belongs_to_the_lines_above_it_in_its_group_and_the_longest_counts():
    robots = RobotsTxt.parse(
        "Crawl-delay: 99\nUser-agent: a\nCrawl-delay: 5 # slow\nUser-agent: b\nDisallow: /x\n"
        "crawl-delay 2\nUser-agent: c\nAllow: /\nUser-agent: b\nCrawl-delay: 1\n"
    )
    assert robots.crawl_delay("a") == CrawlDelay(5.0, 3, "Crawl-delay: 5")
    assert robots.crawl_delay("b") == CrawlDelay(2.0, 6, "crawl-delay 2")
    assert robots.crawl_delay("c") is None
    assert robots.crawl_delay("d") is None
    assert robots.crawl_delay("d", fallback_agents=["a"]).seconds == 5


@pytest.mark.parametrize(
    ("value", "seconds"),
    [("0", 0), (".5", 0.5), ("10.", 10), ("1e2", 100)]
    + [(bad, None) for bad in ["", "-1", "inf", "nan", "1e999", "1_0", "1,5", "5s", "\u0663"]],
)
def test_only_a_finite_number_that_is_not_negative_is_a_delay(value, seconds):
    delay = RobotsTxt.parse(f"User-agent: *\nCrawl-delay: {value}").crawl_delay("a")
    assert (delay and delay.seconds) == seconds


@pytest.mark.parametrize(
    ("value", "seconds"),
    [("2/1s", 0.5), ("1/5", 5), ("30 / 1M", 2), ("100/24h", 864), ("1/1d", 86_400), ("4/s", 0.25)]
    + [("1/1.5 seconds", 1.5), ("1/10m 1300-1659", 600), ("1/10 06:00 - 08:45 UTC", 10)]
    + [(bad, None) for bad in ["", "10", "1/", "0/5", "-1/5", "1/5ms", "1/5 x", "1/" + "9" * 400]],
)
def test_a_request_rate_is_a_gap(value, seconds):
    pace = RobotsTxt.parse(f"User-agent: *\nRequest-rate: {value}").pace("a")
    assert (pace and pace.seconds) == seconds


def test_the_pace_is_the_stricter_of_crawl_delay_and_request_rate():
    robots = RobotsTxt.parse(
        "User-agent: a\nRequest-rate: 1/9 # slow\nUser-agent: b\nCrawl-delay: 2\n"
        "Request-rate: 2/1s\nDisallow: /x"
    )
    assert robots.pace("a") == CrawlDelay(9.0, 2, "Request-rate: 1/9")
    assert robots.pace("b") == robots.crawl_delay("a") == CrawlDelay(2.0, 4, "Crawl-delay: 2")
    assert robots.pace("c") is None
    assert [record.line for record in robots.other_records] == [2, 5]
