import pytest

from scrapy_rfc9309.origins.close_reason import REFUSING, UNREACHABLE, CloseReason
from scrapy_rfc9309.origins.files import File
from scrapy_rfc9309.origins.messages import Deny, Wait
from scrapy_rfc9309.origins.record import Fetch, record_after
from scrapy_rfc9309.origins.snapshot import Case, Snapshot

ORIGIN = "http://a.example"


def deny(cause, is_known=True):
    record = record_after(ORIGIN, None, Fetch("missing" if is_known else "unreachable", 0))
    case = Case(f"{ORIGIN}/page", "bot", Snapshot(ORIGIN, "stopped", record))
    return Deny(cause, case, case.decide())


@pytest.mark.parametrize(
    ("denials", "has_pages", "loss"),
    [
        ([deny("disallowed"), deny("blocked")], False, None),
        ([deny("refusing")], True, REFUSING),
        ([deny("unreachable")], True, UNREACHABLE),
        ([deny("unreachable", is_known=False)], True, None),  # one dead link among many
        ([deny("unreachable", is_known=False)], False, UNREACHABLE),
        ([deny("refusing"), deny("unreachable")], True, UNREACHABLE),
    ],
)
def test_which_skips_mean_that_a_site_has_lost_the_crawl(denials, has_pages, loss):
    reason = CloseReason()
    for denial in denials:
        reason.note_denied(denial, is_start_request=False)
    assert reason.loss([], has_pages=has_pages) == loss


@pytest.mark.parametrize(
    ("wait", "loss"),
    [
        (Wait("pace", 1), None),
        (Wait("resume", 1), REFUSING),
        (Wait("resume", 1, file=File("robots.txt", None)), UNREACHABLE),
    ],
)
def test_requests_that_are_kept_for_a_resume_are_a_loss_too(wait, loss):
    assert CloseReason().loss([wait], has_pages=True) == loss


def test_a_forbidden_start_request_counts_only_if_the_crawl_got_nothing_else():
    reason, start = CloseReason(), deny("disallowed")
    reason.note_denied(deny("disallowed"), is_start_request=False)
    reason.note_denied(start, is_start_request=True)
    assert reason.forbidden_start is start.decision
    reason.note_response()
    assert reason.forbidden_start is None
