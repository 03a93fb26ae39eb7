"""A site may answer each crawler in its own way, and the commands keep the results apart."""

import pytest

from tests.explain.helpers import RULES
from tests.support.web import respond


@pytest.fixture
def picky(site):
    return site(lambda ask: respond(ask, 403 if "bad" in ask.headers["User-Agent"] else RULES))


def agents_seen(site):
    return sorted(hit.headers["User-Agent"] for hit in site.hits)


@pytest.mark.slow
def test_check_asks_as_each_agent(cli, picky):
    result = cli("check", picky.url("/cart"), "--agent", "badbot/1", "--agent", "goodbot", "--json")
    assert [(row["allowed"], row["status"]) for row in result.json] == [(True, 403), (False, 200)]
    assert agents_seen(picky) == ["badbot/1", "goodbot"]


def test_the_crawler_table_never_poses_as_those_crawlers(cli, picky):
    out = cli("check", picky.url("/cart"), "--crawlers", "-s", "USER_AGENT=goodbot").out
    assert "Fetched as goodbot." in out
    assert agents_seen(picky) == ["goodbot"]


@pytest.mark.slow
def test_each_crawler_is_refreshed_listed_and_decided_by_its_own_result(stored, past, picky):
    past.fetched(picky.origin, RULES, ago=90, agent="goodbot/2")
    past.fetched(picky.origin, 403, ago=60, agent="badbot/1")
    assert f"{picky.origin}/robots.txt for badbot  Not found" in stored("refresh", picky.origin).out
    assert agents_seen(picky) == ["badbot/1", "goodbot/2"]
    assert len(stored("refresh", picky.origin, "--agent", "goodbot/3", "--json").json) == 1

    rows = stored("report", "--json").json["origins"]
    assert [(row["crawler"], row["status"]) for row in rows] == [("badbot", 403), ("goodbot", 200)]
    assert "Crawler" in stored("report").out
    assert "robots.txt for goodbot" in stored("history", picky.origin).out
    assert len(stored("history", picky.origin, "--agent", "BadBot", "--json").json) == 1

    def why(agent):
        return stored("why", picky.url("/cart"), "--agent", agent)

    assert (why("badbot").status, why("goodbot").status) == (0, 1)
    assert "That result is for goodbot." in why("otherbot").out
    assert "another result for badbot" in stored("why", picky.url("/cart")).out
