import pytest

from scrapy_rfc9309.origins.gap import Gap


def refused_once(interval=0.1, is_costly=False):
    gap = Gap()
    serve(gap, 10, interval)
    gap.widen(1, 600, is_costly=is_costly)
    return gap


def serve(gap, count, interval=None):
    for _ in range(count):
        gap.note_served(interval)


def test_there_is_no_gap_until_the_site_refuses():
    gap = Gap()
    serve(gap, 100, 0.1)
    assert (gap.seconds, gap.rate) == (0, None)


@pytest.mark.parametrize(
    ("interval", "is_costly", "seconds"), [(0.1, False, 0.13), (0.1, True, 0.25), (30, False, 1.3)]
)
def test_the_first_gap_is_a_little_wider_than_the_pace_so_far(interval, is_costly, seconds):
    assert refused_once(interval, is_costly).seconds == pytest.approx(seconds)


def test_served_pages_narrow_it_to_the_gap_that_was_refused_and_then_to_nothing():
    gap = refused_once()
    serve(gap, 25)
    assert gap.seconds == pytest.approx(0.1)
    serve(gap, 75)
    assert gap.seconds == 0


@pytest.mark.parametrize(("longest", "widest"), [(600, 60), (5, 5)])
def test_refusals_in_quick_succession_widen_it_up_to_a_limit(longest, widest):
    gap = refused_once()
    for now in range(2, 12):
        gap.widen(now, longest, is_costly=False)
    assert gap.seconds == widest


def test_the_rate_between_refusals_is_reported_and_bounds_the_gap():
    gap = refused_once()
    serve(gap, 20)
    for _ in range(8):
        gap.widen(6, 600, is_costly=False)
    assert (gap.rate, gap.seconds) == (4, 0.5)


def test_the_bound_gives_way_when_the_site_lowers_its_limit():
    gap = refused_once()
    serve(gap, 20)
    for now in range(6, 60, 2):
        gap.widen(now, 600, is_costly=False)
        serve(gap, 1)
    assert gap.seconds > 2
