import pytest

from scrapy_rfc9309.origins import messages as m
from scrapy_rfc9309.origins.holding import Activity
from scrapy_rfc9309.origins.pages import Pages, State
from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import HOUR
from scrapy_rfc9309.origins.reply import SERVED, Reply
from scrapy_rfc9309.origins.throttle import Backoff
from scrapy_rfc9309.origins.ticket import Stage, Ticket

ORIGIN = "http://a.example"
START = 1.8e9


@pytest.fixture
def pages():
    pages = Pages(ORIGIN, Backoff(first=5, longest=600), Activity())
    answer(pages, SERVED)
    return pages


def answer(pages, reply, now=START, kind="page", path="/page", method="GET"):
    ticket = Ticket(kind, Stage.ANSWERED, None, ORIGIN + path, sent_at=now, method=method)
    return pages.answered(ticket, reply, now)


def fail(pages, times):
    """The witnesses cannot be asked for. Returns the time of the last failure."""
    for _ in range(times):
        now = max(pages.paused_until, START)
        answer(pages, Reply(429), now)
        if pages.is_asking_witness:
            pages.witness_answered(None, now)
    return now


def shared(actions):
    return [action.pause for action in actions if isinstance(action, m.SharePause)]


def pause_of_another(state, at, seconds=0, **details):
    return Pause(ORIGIN, state, "HTTP 429", START, at, at + seconds, 7, **details)


@pytest.mark.parametrize(
    ("failures", "state"),
    [(1, State.SLOWED), (2, State.PROBING), (6, State.PROBING), (7, State.PAUSED)],
)
def test_only_a_long_pause_concerns_the_fleet(pages, failures, state):
    fail(pages, failures)
    assert (pages.state, pages.pause is not None) == (state, state is State.PAUSED)


def test_a_served_page_ends_a_shared_pause_but_a_served_token_does_not(pages):
    now = fail(pages, 7) + 8
    assert answer(pages, SERVED, now, kind="awaited") == []
    assert [pause.state for pause in shared(answer(pages, SERVED, now))] == ["over"]


def test_a_retry_after_is_shared_at_once_and_outlasts_served_pages(pages):
    [pause] = shared(answer(pages, Reply(429, 30)))
    answer(pages, SERVED, START + 1)
    assert pause.asked_until == pages.paused_until == START + 30
    assert pages.state is State.PAUSED


def test_a_witnesss_retry_after_is_kept_although_a_page_was_served_meanwhile(pages):
    pages.witness_answered(Reply(429, 60), START)
    assert pages.paused_until == START + 60


def test_neither_a_post_nor_the_home_page_becomes_the_witness(pages):
    answer(pages, SERVED, path="/form", method="POST")
    answer(pages, SERVED, path="/")
    assert pages.throttle.witness.url == f"{ORIGIN}/page"


def test_no_longest_pause_turns_the_throttle_off():
    pages = Pages(ORIGIN, Backoff(first=5, longest=0), Activity())
    assert answer(pages, Reply(429, 30)) == []
    assert pages.state is State.SERVING


@pytest.mark.parametrize(
    ("failures", "seconds_left", "is_given_up"), [(5, 0, False), (6, 1, False), (6, 0, True)]
)
def test_giving_up_takes_five_failed_probes_the_deadline_and_a_last_witness(
    pages, failures, seconds_left, is_given_up
):
    now = fail(pages, failures)
    pages.hold("bot", now + seconds_left, True, now)
    assert (pages.state is State.GIVEN_UP, pages.is_asking_witness) == (False, is_given_up)
    if pages.is_asking_witness:
        pages.witness_answered(Reply(429), now)
    pages.hold("bot", now + seconds_left, True, now)
    assert (pages.state is State.GIVEN_UP) == is_given_up


@pytest.mark.parametrize(
    ("later", "is_waited_for", "failures"),
    [(1, False, 2), (2 * HOUR, False, 1), (2 * HOUR, True, 2)],
)
def test_a_failure_is_forgiven_after_an_hour_in_which_no_request_waits(
    pages, later, is_waited_for, failures
):
    answer(pages, Reply(500))
    if is_waited_for:
        pages.hold("bot", START + 3 * HOUR, True, START + later)
    answer(pages, Reply(500), START + later)
    assert pages.throttle.failures == failures


def test_a_worker_joins_anothers_pause_and_ignores_older_news(pages):
    pages.take_over(pause_of_another("paused", START + 2, 8), START, START + 2)
    pages.take_over(pause_of_another("over", START + 1), START, START + 2)
    assert (pages.paused_until, pages.throttle.failures) == (START + 10, 7)
    pages.take_over(pause_of_another("over", START + 3), START, START + 3)
    assert pages.state is State.SERVING


@pytest.mark.parametrize("asked_until", [0, START + 20])
def test_of_an_earlier_runs_pause_only_the_retry_after_counts(pages, asked_until):
    pages.take_over(
        pause_of_another("given_up", START - 1, 600, asked_until=asked_until), START, START
    )
    assert pages.paused_until == asked_until


@pytest.mark.parametrize("state", ["paused", "over"])
def test_a_retry_after_that_another_worker_has_overwritten_is_shared_again(pages, state):
    answer(pages, Reply(429, 90))
    [pause] = shared(pages.take_over(pause_of_another(state, START + 1), START, START + 1))
    assert (pause.state, pause.asked_until) == ("paused", START + 90)


def test_the_user_can_lift_a_retry_after(pages):
    answer(pages, Reply(429, 90))
    pages.take_over(pause_of_another("over", START + 1, is_lifted=True), START, START + 1)
    assert (pages.is_failing, pages.paused_until) == (False, 0)
