"""The one question behind every wait: when may this request's origin next be asked?

The scheduler and the middleware both ask here. A running fetch, an outage, a gap and a pause are
the four inputs to the answer.
"""

from collections.abc import Callable
from dataclasses import replace

from scrapy import Request

from scrapy_rfc9309.crawl.fetching.tdmrep_files import TdmRepFiles
from scrapy_rfc9309.crawl.fetching.updater import Updater
from scrapy_rfc9309.crawl.http_cache import HttpCache
from scrapy_rfc9309.crawl.judge import Judge
from scrapy_rfc9309.crawl.recording.notices import Notices
from scrapy_rfc9309.crawl.visit import Visit
from scrapy_rfc9309.crawl.waiting.holds import Holds
from scrapy_rfc9309.crawl.waiting.pacer import Pacer
from scrapy_rfc9309.crawl.waiting.wait import Wait


class Gate:
    def __init__(
        self,
        judge: Judge,
        http_cache: HttpCache,
        updater: Updater,
        tdmrep_files: TdmRepFiles,
        holds: Holds,
        pacer: Pacer,
        notices: Notices,
        is_dry_run: bool,
    ) -> None:
        self.judge = judge
        self.pacer = pacer
        self._http_cache = http_cache
        self._updater = updater
        self._tdmrep_files = tdmrep_files
        self._holds = holds
        self._notices = notices
        self._is_dry_run = is_dry_run

    def wait_for(
        self,
        visit: Visit,
        *,
        is_next: bool = True,
        can_keep: bool = False,
        cause: Callable[[], Request] | None = None,
    ) -> Wait | None:
        """None if the request can be sent or refused now. Otherwise, start what it waits for.

        Only a request that `is_next` gets a turn. `can_keep` says that its queue outlives the
        crawl, and `cause` gives the request on which a fetch is modelled, if not this one.
        """
        if visit.needs_robots_txt:
            if not _is_open(visit):
                if self.is_replayed(visit):
                    return None
                if wait := self._wait_for_robots_txt(visit, can_keep, cause):
                    return wait
            if self._tdmrep_files.is_due(visit.origin) and (wait := self._wait_for_tdmrep(visit)):
                return wait
        return None if self._is_dry_run else self._wait_for_pace(visit, is_next)

    def is_replayed(self, visit: Visit) -> bool:
        """Whether the HTTP cache keeps it off a site whose robots.txt we would have to ask."""
        if not self._http_cache.is_replay or not visit.needs_robots_txt or _is_open(visit):
            return False
        return self._http_cache.will_answer_or_drop(visit.request)

    def _wait_for_robots_txt(
        self, visit: Visit, can_keep: bool, cause: Callable[[], Request] | None
    ) -> Wait | None:
        state = visit.state
        if is_stopped := state.is_current():
            # Another origin's pages wait for a tdmrep.json that was redirected here.
            is_held = not (self._is_dry_run or visit.is_our_own)
            wait = self._holds.wait_for(state, can_keep=can_keep) if is_held else None
            if wait is None or wait.reason != "fetch":
                return wait
        self._updater.start(state, cause() if cause else visit.request, force=is_stopped)
        if self._is_dry_run and state.attempted:
            return None
        return Wait(state, "fetch", patience=self._updater.patience_left(state))

    def _wait_for_tdmrep(self, visit: Visit) -> Wait | None:
        # What an expired copy refuses is no reason to keep that copy.
        if visit.is_our_own or not replace(self.judge.case(visit), tdmrep=None).is_allowed():
            return None
        if self._http_cache.is_replay and self._http_cache.will_answer_or_drop(visit.request):
            return None
        patience = self._tdmrep_files.start(visit.origin, visit.request)
        return Wait(visit.state, "fetch", patience=patience)

    def _wait_for_pace(self, visit: Visit, is_next: bool) -> Wait | None:
        gap, line = self.judge.gap(visit)
        if not (gap or visit.origin in self.pacer) or visit.redirected_from:
            return None
        will_go_out = self.judge.case(visit).is_allowed()
        if not will_go_out or self._http_cache.will_answer_or_drop(visit.request):
            return None
        wait = self.pacer.wait_for(visit, gap, is_next=is_next)
        if line and wait and wait.reason == "pace" and not wait.patience:
            self._notices.slowed(visit.origin, line, gap)
        return wait


def _is_open(visit: Visit) -> bool:
    return visit.state.is_current() and visit.state.snapshot.basis != "stopped"
