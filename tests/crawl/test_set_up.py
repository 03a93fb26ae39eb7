import subprocess
import sys

import pytest
from pytest_twisted import ensureDeferred
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware as BuiltIn

from scrapy_rfc9309 import RobotsDisallowed, RobotsTxtMiddleware
from tests.support.crawls import RULES, Recorder, crawl, messages
from tests.support.web import free_port

BUILT_IN = "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware"
OURS = "scrapy_rfc9309.RobotsTxtMiddleware"


class Subclass(RobotsTxtMiddleware):
    pass


def robots_middlewares(spider):
    chain = spider.crawler.engine.downloader.middleware.middlewares
    return [
        (type(m), at) for at, m in enumerate(chain) if isinstance(m, BuiltIn | RobotsTxtMiddleware)
    ]


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ({}, (RobotsTxtMiddleware, 1)),
        ({BUILT_IN: None}, (RobotsTxtMiddleware, 1)),
        ({BUILT_IN: 10}, (RobotsTxtMiddleware, 0)),
        ({BuiltIn: 10}, (RobotsTxtMiddleware, 0)),
        ({OURS: 10}, (RobotsTxtMiddleware, 0)),
        ({Subclass: 10}, (Subclass, 0)),
        ({OURS: None}, (BuiltIn, 1)),
    ],
)
@ensureDeferred
async def test_the_add_on_leaves_one_middleware_where_the_user_put_it(
    site, caplog, listed, expected
):
    class Custom(Recorder):
        custom_settings = {"DOWNLOADER_MIDDLEWARES": listed}

    web = site(RULES)
    spider = await crawl([web.url("/private"), web.url()], Custom)
    assert robots_middlewares(spider) == [expected]
    assert [hit.path for hit in web.hits] == ["/robots.txt", "/page"]
    assert messages(caplog, "WARNING") == []


@ensureDeferred
async def test_listed_by_hand_it_obeys_and_warns_if_scrapys_is_on_too(site, caplog):
    web = site(RULES)
    plan = [web.url("/private"), web.url()]
    spider = await crawl(plan, ADDONS={}, DOWNLOADER_MIDDLEWARES={OURS: 99}, JOBDIR="job")
    assert spider.errors == [RobotsDisallowed]
    [both_on] = messages(caplog, "WARNING")
    assert "is on as well" in both_on


@ensureDeferred
async def test_robotstxt_obey_false_switches_it_off_and_says_so(site, caplog):
    web = site(RULES)
    await crawl([web.url("/private")], ROBOTSTXT_OBEY=False)
    assert [hit.path for hit in web.hits] == ["/private"]
    assert "ROBOTSTXT_OBEY is off" in caplog.text


@ensureDeferred
async def test_the_parser_serves_scrapys_own_middleware(site):
    web = site("User-agent: *\nDisallow: /%7Ejo\nDissalow: /typo")
    plan = [web.url(path) for path in ("/~jo", "/typo", "/open")]
    await crawl(
        plan, ADDONS={}, CONCURRENT_REQUESTS=1, ROBOTSTXT_PARSER="scrapy_rfc9309.Rfc9309RobotParser"
    )
    assert web.pages == ["/open"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TTL", 0),
        ("TTL", "a day"),
        ("TTL", "nan"),
        ("OUTAGE_STOP", -1),
        ("LAST_GOOD_TTL", float("inf")),
        ("ALLOW_WITHOUT_COPY", "perhaps"),
        ("RETRY_DELAY", 0),
        ("RETRY_DELAY", 3600),
        ("FETCH_TIMEOUT", 0),
        ("HOLD_TIMEOUT", True),
        ("MAX_HELD", 1.5),
        ("OBEY_CRAWL_DELAY", 2),
        ("MAX_CRAWL_DELAY", []),
        ("MAX_BACKOFF", -1),
        ("CACHE_SIZE", 0),
        ("FALLBACK_AGENTS", ["*"]),
        ("SKIPPED_FILE", "skipped.txt"),
        ("SKIPPED_FILE", "/dev/null/skipped.csv"),
        ("STORE", "postgres://127.0.0.1/db"),
        ("STORE", "sqlite:///no/such/folder/store.db"),
        ("STORE", 5),
    ],
)
@ensureDeferred
async def test_an_invalid_value_stops_the_start_and_names_the_setting(site, name, value):
    web = site(RULES)
    with pytest.raises(ValueError, match=f"^RFC9309_{name} "):
        await crawl([web.url()], **{f"RFC9309_{name}": value})
    assert web.hits == []


@ensureDeferred
async def test_an_absent_redis_stops_the_start_without_showing_its_password():
    with pytest.raises(ValueError, match=r"RFC9309_STORE cannot be opened: redis://127") as raised:
        await crawl([], RFC9309_STORE=f"redis://:hunter2@127.0.0.1:{free_port()}/0")
    assert "hunter2" not in str(raised.value)


@ensureDeferred
async def test_a_misspelt_setting_is_pointed_out(caplog):
    await crawl([], RFC9309_HOLD_TIMOUT=1)
    assert "Did you mean RFC9309_HOLD_TIMEOUT?" in messages(caplog, "WARNING")[0]


@pytest.mark.slow
def test_the_default_store_outlives_the_process(site, worker, tmp_path):
    (tmp_path / "scrapy.cfg").touch()
    web = site(RULES)
    for _ in range(2):
        run = worker([web.url("/private"), web.url()], RFC9309_STORE=None).finish()
    assert [hit.path for hit in web.hits] == ["/robots.txt", "/page", "/page"]
    assert (tmp_path / ".scrapy" / "rfc9309.sqlite3").exists()
    assert not {"click", "rich", "jinja2", "redis"} & set(run.events("closed")[0]["packages"])


@pytest.mark.parametrize("trouble", ["no folder", "damaged"])
def test_without_its_default_store_the_crawl_warns_and_still_obeys(site, worker, tmp_path, trouble):
    (tmp_path / "scrapy.cfg").touch()
    damaged = tmp_path / ".scrapy" / "rfc9309.sqlite3"
    if trouble == "no folder":
        damaged.parent.touch()
    else:
        damaged.parent.mkdir()
        damaged.write_text("precious " * 100)
    web = site(RULES)
    run = worker([web.url("/private"), web.url()], RFC9309_STORE=None).finish()
    assert web.pages == ["/page"]
    assert run.log.count("WARNING: The default robots.txt store cannot be opened") == 1
    assert trouble != "damaged" or damaged.read_text() == "precious " * 100


def test_reading_a_file_does_not_import_scrapy():
    code = "import sys, scrapy_rfc9309 as p; p.RobotsTxt.parse(''); print('scrapy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
