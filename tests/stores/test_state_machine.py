"""Any sequence of outcomes, clock jumps and restarts keeps the policy table, in both stores."""

from itertools import count, takewhile

import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from scrapy_rfc9309.origins.policy import Policy
from scrapy_rfc9309.origins.record import DAY, HOUR, Fetch, version_of
from scrapy_rfc9309.stores import open_store
from scrapy_rfc9309.stores.protocol import Batch, NewFetch

JUMPS = [300, HOUR, 11 * HOUR, 12 * HOUR, DAY, 7 * DAY, 9 * DAY, 31 * DAY, -HOUR, -3 * DAY]


def basis_by_the_table(fetches, now, allow_without_copy):
    """Worked out from the whole list of fetches, with no record."""
    good = next((fetch for fetch in reversed(fetches) if fetch.good), None)
    if good and -60 <= now - good.at < DAY:
        return "fresh"
    began, later = None, now
    for failure in takewhile(lambda fetch: not fetch.good, reversed(fetches)):
        if not -60 <= later - failure.at <= 8 * DAY:
            break
        began = later = failure.at
    if began is None or now - began < 12 * HOUR:
        return "stopped"
    if now - began >= 12 * HOUR + 30 * DAY:
        return "no_rules" if fetches[-1].site_up else "stopped"
    if good and began - good.at <= 30 * DAY:
        return "last_good"
    return "no_rules" if allow_without_copy else "stopped"


@pytest.mark.slow
def test_the_policy_keeps_its_table_and_the_stores_agree(sqlite_url, redis_server):
    urls, numbers, seen = [sqlite_url, redis_server.url], count(), set()
    stores = list(map(open_store, urls))

    class OriginOverTime(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.origin = f"http://site{next(numbers)}.example"
            self.now, self.fetches, self.last_file = 1_800_000_000.0, [], None

        def add(self, outcome, body=b"", **details):
            # Never twice at one time, nor within the skew that stores allow between workers.
            self.now += 61
            while self.fetches and 0 <= self.fetches[-1].at - self.now <= 60:
                self.now += 61
            self.fetches.append(Fetch(outcome, self.now, **details))
            for store in stores:
                store.write(
                    Batch(fetches=[NewFetch(self.origin, self.fetches[-1], body)]), self.now
                )

        @rule(body=st.sampled_from([b"", b"a", b"b"]))
        def fetched(self, body):
            self.add("fetched", body, status=200, version=version_of(body))
            self.last_file = body

        @rule()
        def missing(self):
            self.add("missing", status=404)
            self.last_file = None

        @rule(weeks=st.integers(0, 6), site_up=st.booleans())
        def unreachable(self, weeks, site_up):
            self.add("unreachable", status=503, site_up=site_up)
            for _ in range(weeks):
                self.now += 7 * DAY
                self.add("unreachable", status=503, site_up=site_up)

        @rule(seconds=st.sampled_from(JUMPS))
        def clock_jumps(self, seconds):
            self.now += seconds

        @rule()
        def restart(self):
            for store in stores:
                store.close()
            stores[:] = map(open_store, urls)

        @invariant()
        def the_table_holds(self):
            record, other = (store.record(self.origin, "") for store in stores)
            assert record == other
            assert stores[0].timeline(self.origin, "") == stores[1].timeline(self.origin, "")
            for allow in (False, True) if record else ():
                basis = Policy(allow_without_copy=allow).basis(record, self.now)
                assert basis == basis_by_the_table(self.fetches, self.now, allow)
                seen.add(basis)
            for store in stores if self.last_file is not None else ():
                assert store.body(self.origin, record.last_good.version) == self.last_file

    quick = settings(max_examples=60, stateful_step_count=25, deadline=None, database=None)
    run_state_machine_as_test(seed(9309)(OriginOverTime), settings=quick)
    assert seen == {"fresh", "stopped", "last_good", "no_rules"}
