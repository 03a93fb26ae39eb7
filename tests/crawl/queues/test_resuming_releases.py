"""What a crawl of an earlier release left in its queues is crawled, whole, by this one."""

import signal
from pathlib import Path

import pytest

from tests.support.crawls import RULES, SHORT
from tests.support.trees import unpack_release
from tests.support.web import wait_until

FIRST, SECOND = "1e00578", "77027b1"


@pytest.fixture
def left_by(site, worker, request, tmp_path):
    """Ends a release's crawl while 24 requests wait, for an outage and for their turn."""

    def leave(release, queue, ending):
        down, slow = site(503), site("User-agent: *\nCrawl-delay: 60")
        settings = {"JOBDIR": "job"} if queue == "JOBDIR" else request.getfixturevalue("fleet")
        settings = {**settings, "LOGSTATS_INTERVAL": 0.2, "RFC9309_OBEY_CRAWL_DELAY": True}
        tree = unpack_release(release, tmp_path / "release")
        run = worker(down.urls(20) + slow.urls(5), tree=tree, **settings)
        wait_until(lambda: run.events("page") and run.log.count("24 request(s)") >= 2, SHORT)
        run.process.send_signal(ending)
        run.process.wait(SHORT)
        return down, slow, settings

    return leave


def resume_and_judge(worker, down, slow, settings):
    down.robots = RULES
    run = worker(**{**settings, "RFC9309_OBEY_CRAWL_DELAY": False}).finish(SHORT)
    assert sorted(map(down.url, down.pages)) == sorted(down.urls(20))
    assert sorted(map(slow.url, slow.pages)) == slow.urls(5)
    assert {(page["priority"], page["filtered"]) for page in run.events("page")} == {(3, True)}
    assert not list(Path("job").glob("rfc9309-waiting*"))


@pytest.mark.slow
@pytest.mark.parametrize("queue", ["JOBDIR", "scrapy-redis"])
@pytest.mark.parametrize(
    ("release", "ending"),
    [(FIRST, signal.SIGINT), (SECOND, signal.SIGINT), (SECOND, signal.SIGKILL)],
    ids=[f"{FIRST} paused", f"{SECOND} paused", f"{SECOND} killed"],
)
def test_a_releases_queue_resumes(left_by, worker, release, ending, queue):
    left = left_by(release, queue, ending)
    has_own_file = Path("job/rfc9309-waiting.sqlite3").exists()
    assert has_own_file == (queue == "JOBDIR" and ending == signal.SIGKILL)
    resume_and_judge(worker, *left)


@pytest.mark.slow
def test_a_resume_that_is_paused_again_loses_nothing_of_the_releases_file(left_by, worker):
    down, slow, settings = left_by(SECOND, "JOBDIR", signal.SIGKILL)
    before = len(down.fetches)
    between = worker(**settings)
    wait_until(lambda: len(down.fetches) > before, SHORT)
    between.process.send_signal(signal.SIGINT)
    between.finish(SHORT)
    resume_and_judge(worker, down, slow, settings)
