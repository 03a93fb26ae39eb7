"""The stopped origins whose requests this crawl holds, and what giving them up means for it."""

import time
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.fetching.cache import OriginState
from scrapy_rfc9309.crawl.recording.notices import Notices
from scrapy_rfc9309.crawl.waiting.wait import Wait
from scrapy_rfc9309.origins.holding import Activity, Step

# Work that turns up elsewhere in the crawl can change the fate of requests kept for a resume.
_RECONSIDER_INTERVAL = 1.0


@dataclass(slots=True)
class _Hold:
    outage_since: float | None  # tells this outage from the origin's next one
    since: float
    outcome: Step | None = None  # `keep` or `give_up`, once it has come to that


class Holds:
    def __init__(self, config: Config, notices: Notices) -> None:
        self._policy = config.holding
        self._notices = notices
        self._holds: WeakKeyDictionary[OriginState, _Hold] = WeakKeyDictionary()
        self._activity = Activity()
        self._pages = self._pages_noted = 0
        self._has_lost_requests = self._has_lost_known_site = False

    def wait_for(self, state: OriginState, *, can_keep: bool) -> Wait | None:
        """None if the requests are given up. A wait for a fetch asks for the last attempt."""
        record, now = state.snapshot.record, time.time()
        assert record
        hold = self._holds.get(state)
        is_new = hold is None or hold.outage_since != record.outage_since
        if hold is None or is_new:
            hold = self._holds[state] = _Hold(record.outage_since, now)
        if hold.outcome == "give_up":
            return None

        self.note_activity(is_busy=False)
        step = self._policy.next_step(record, hold.since, self._activity, now, can_keep=can_keep)
        if step == "hold":
            deadline = self._policy.deadline(record, hold.since, self._activity)
            if is_new:
                self._notices.holding(record, deadline)
            return Wait(state, "outage", min(deadline, state.valid_until) - now, until=deadline)
        if step == "last_attempt":
            return Wait(state, "fetch")
        if hold.outcome != step:
            self._notices.giving_up(record, kept=step == "keep", again=hold.outcome is not None)
            hold.outcome = step
        return Wait(state, "resume", _RECONSIDER_INTERVAL) if step == "keep" else None

    def note_page(self) -> None:
        self._pages += 1

    def note_activity(self, *, is_busy: bool) -> None:
        if is_busy or self._pages != self._pages_noted:
            self._pages_noted = self._pages
            self._activity = Activity(time.time(), has_pages=self._pages > 0)

    def note_lost_request(self, state: OriginState) -> None:
        record = state.snapshot.record
        self._has_lost_requests = True
        self._has_lost_known_site |= record is not None and record.last_good is not None

    @property
    def have_lost_the_crawl(self) -> bool:
        return self._has_lost_known_site or (self._has_lost_requests and not self._pages)
