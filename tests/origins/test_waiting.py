import pytest

from scrapy_rfc9309.origins import messages as m
from scrapy_rfc9309.origins.holding import HoldPolicy
from scrapy_rfc9309.origins.pacing import Turn
from scrapy_rfc9309.origins.pages import RUN, Pages
from scrapy_rfc9309.origins.pause import Backoff, Reply
from scrapy_rfc9309.origins.record import DAY, HOUR, Fetch, record_after

ORIGIN = "http://a.example"
BACKOFF = Backoff(first=5, longest=600)
IDLE = 0.0


def outage(trouble=None, known=False):
    good = record_after(ORIGIN, None, Fetch("missing", -DAY)) if known else None
    return record_after(ORIGIN, good, Fetch("unreachable", 0, trouble=trouble))


def answer(pages, reply, now, path="/page", sent_at=None):
    ask = m.Ask(None, object(), ORIGIN + path, "bot", "bot")
    return pages.answered(m.Answered(ask, reply, now if sent_at is None else sent_at), now)


def paused(times=1, reply=None):
    """Pages that began a pause at 0, and whose probes have failed since."""
    pages = Pages(ORIGIN, BACKOFF)
    answer(pages, Reply(429), 0)
    for _ in range(times - 1):
        answer(pages, reply or Reply(429), pages.refusal.until)
    return pages


@pytest.mark.parametrize(
    ("trouble", "known", "deadline"),
    [
        ("dns", False, 30),
        ("refused", False, 30),
        ("refused", True, 300),
        ("timeout", False, 300),
        ("proxy", False, 300),
        (None, False, 300),
    ],
)
def test_only_an_origin_that_seems_not_to_exist_is_given_up_early(trouble, known, deadline):
    assert HoldPolicy().deadline(outage(trouble, known), 0, IDLE) == deadline


def test_an_origin_that_redirects_to_a_dead_one_is_not_dead_itself():
    failure = Fetch("unreachable", 0, trouble="dns", redirected_to="http://b.example/robots.txt")
    assert HoldPolicy().deadline(record_after(ORIGIN, None, failure), 0, IDLE) == 300


@pytest.mark.parametrize(("last_busy", "deadline"), [(1000, 1300), (5 * DAY, DAY)])
def test_a_known_site_is_held_while_there_is_work_but_at_most_a_day(last_busy, deadline):
    assert HoldPolicy().deadline(outage(known=True), 0, last_busy) == deadline


@pytest.mark.parametrize(("asked", "pause"), [(None, 5), (0, 5), (1, 1), (30, 30), (DAY, 600)])
def test_retry_after_is_kept_up_to_the_cap(asked, pause):
    assert BACKOFF.begin(ORIGIN, ORIGIN, Reply(429, asked), 0).until == pause


def test_each_failed_probe_doubles_the_pause_up_to_the_cap():
    refusals = [paused(times).refusal for times in range(1, 10)]
    assert [one.until - one.at for one in refusals] == [5, 10, 20, 40, 80, 160, 320, 600, 600]


@pytest.mark.parametrize(
    ("paths", "section"),
    [
        (["/never", "/never"], "/never"),
        (["/search?q=ab", "/search?q=ac"], "/search?"),
        (["/shop/10/a", "/shop/11/a", "/shop/10/b"], "/shop/"),
        (["/shop/1", "/shop/2", "/show"], "/"),
        (["", "/shop/1"], "/"),
        (["/shop/10/a", "/shop/1"], "/shop/"),
    ],
)
def test_the_section_that_refuses_is_what_the_failed_pages_have_in_common(paths, section):
    pages = Pages(ORIGIN, BACKOFF)
    for path in paths:
        answer(pages, Reply(429), pages.refusal.until if pages.refusal else 0, path)
    assert pages.refusal.section == section


def test_answers_that_were_already_on_their_way_change_nothing_but_a_longer_retry_after():
    pages = paused()
    for reply in (Reply(200), Reply(429), Reply(429, 2)):
        assert answer(pages, reply, 1, sent_at=-1) == []
    answer(pages, Reply(429, 30), 1, sent_at=-1)
    assert (pages.refusal.until, pages.refusal.pauses) == (31, 1)


def test_a_pause_ends_with_a_served_probe_or_is_forgiven_after_an_hour():
    pages = paused()
    assert (pages.holds_back(5), pages.holds_back(5 + HOUR)) == (True, False)
    answer(pages, Reply(404), 5)
    assert (pages.holds_back(5), pages.refusal.state) == (False, "over")


@pytest.mark.parametrize(
    ("pauses", "deadline", "is_given_up"), [(5, 0, False), (6, 156, False), (6, 155, True)]
)
def test_giving_up_takes_five_failed_probes_and_the_deadline(pauses, deadline, is_given_up):
    pages = paused(pauses)
    pages.hold("bot", deadline, True, pages.refusal.at)
    assert pages.is_given_up == is_given_up


@pytest.mark.parametrize("is_home_served", [True, False])
def test_a_run_of_different_failing_pages_pauses_unless_the_home_page_is_served(is_home_served):
    pages = Pages(ORIGIN, BACKOFF)
    for page in [*range(RUN - 1)] * 2:
        answer(pages, Reply(503), 0, f"/{page}")
    assert not pages.is_in_doubt(0)
    answer(pages, Reply(503), 0, "/last")
    assert pages.is_in_doubt(0)
    pages.home_answered(Reply(200 if is_home_served else 503), 0)
    assert pages.holds_back(0) != is_home_served


@pytest.mark.parametrize("is_paused", [False, True])
def test_the_home_pages_retry_after_is_kept(is_paused):
    pages = paused() if is_paused else Pages(ORIGIN, BACKOFF)
    for page in range(0 if is_paused else RUN):
        answer(pages, Reply(503), 0, f"/{page}")
    pages.home_answered(Reply(429, 60), 5)
    assert pages.pause(5).until == 65


def test_pages_that_are_all_denied_are_told_of_but_not_slowed():
    pages = Pages(ORIGIN, BACKOFF)
    for page in range(RUN):
        answer(pages, Reply(403), 0, f"/{page}")
    assert (pages.refusal.state, pages.holds_back(0)) == ("denied", False)


def test_workers_share_the_count_of_pauses_and_ignore_older_news():
    pages = Pages(ORIGIN, BACKOFF)
    pages.take_over(paused(3).refusal, 15)
    pages.take_over(paused(2).refusal, 15)
    answer(pages, Reply(429), 35)
    assert (pages.refusal.until, pages.refusal.pauses) == (75, 4)


@pytest.mark.parametrize("state", ["over", "denied"])
def test_another_workers_news_does_not_cut_a_pause_short(state):
    pages = paused()
    pages.take_over(pages.refusal.changed(1, state=state, until=0.0), 1)
    assert pages.pause(1).until == 5


def test_a_turn_is_due_one_gap_after_the_last_answer_unless_the_clock_was_set_back():
    turn = Turn(gap=500, last_ended=100)
    assert [turn.due(500, 101), turn.due(0.5, 101), turn.due(500, 50)] == [600, 100.5, 50]
