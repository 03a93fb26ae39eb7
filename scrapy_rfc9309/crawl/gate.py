"""The two questions about a request: must it wait, and what does robots.txt say of it?

The scheduler and the middleware both ask here. Acting on the answers is their business.
"""

import time
from collections.abc import Callable
from dataclasses import replace

from scrapy import Request

from scrapy_rfc9309.crawl.agents import Agents
from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.fetching.updater import Updater
from scrapy_rfc9309.crawl.http_cache import HttpCache
from scrapy_rfc9309.crawl.recording.notices import Notices
from scrapy_rfc9309.crawl.visit import Visit
from scrapy_rfc9309.crawl.waiting.holds import Holds
from scrapy_rfc9309.crawl.waiting.pacer import Pacer
from scrapy_rfc9309.crawl.waiting.wait import Wait
from scrapy_rfc9309.crawl.wire import WireSpelling
from scrapy_rfc9309.origins.decision import Decision
from scrapy_rfc9309.origins.standing import Standing
from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.robots import CrawlDelay, product_token


class Gate:
    def __init__(
        self,
        config: Config,
        agents: Agents,
        http_cache: HttpCache,
        updater: Updater,
        holds: Holds,
        pacer: Pacer,
        notices: Notices,
        wire: WireSpelling,
    ) -> None:
        self._config = config
        self._agents = agents
        self._http_cache = http_cache
        self._updater = updater
        self._holds = holds
        self._pacer = pacer
        self._notices = notices
        self._wire = wire

    def visit(self, request: Request) -> Visit | None:
        """None for a request that is not ours to check. Raises ValueError for a hopeless URL."""
        if request.meta.get("dont_obey_robotstxt") or not (origin := origin_of(request.url)):
            return None
        agent = self._agents.of(request)
        return Visit(request, agent, self._updater.state_of(origin, product_token(agent)))

    @property
    def slows_any(self) -> bool:
        return bool(self._pacer)

    def slows(self, origin: str) -> bool:
        return origin in self._pacer

    @property
    def paced_downloads(self) -> int:
        return self._pacer.downloads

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
        state = visit.state
        is_current = state.is_current()
        if is_current and state.standing.basis != "stopped":
            return self._wait_for_pace(visit, is_next)
        if self.is_replayed(visit):
            return None
        if is_current:
            wait = self._holds.wait_for(state, can_keep=can_keep)
            if wait is None or wait.reason != "fetch":
                return wait
        self._updater.start(state, cause() if cause else visit.request, force=is_current)
        # Without asyncio, an update from a local store is over by now.
        if state.is_current():
            return self.wait_for(visit, is_next=is_next, can_keep=can_keep, cause=cause)
        return Wait(state, "fetch", patience=self._updater.patience_left(state))

    def _wait_for_pace(self, visit: Visit, is_next: bool) -> Wait | None:
        delay = self._asked_delay(visit)
        if visit.redirected_from or not (delay or visit.origin in self._pacer):
            return None
        if not self.allows(visit) or self._http_cache.will_answer_or_drop(visit.request):
            return None  # it will not reach the site
        gap = min(delay.seconds, self._config.max_crawl_delay) if delay else 0.0
        wait = self._pacer.wait_for(visit, gap, is_next=is_next)
        if delay and wait and wait.reason == "pace" and not wait.patience:
            self._notices.slowed(visit.origin, delay, gap)
        return wait

    def _asked_delay(self, visit: Visit) -> CrawlDelay | None:
        config = self._config
        if not (config.obey_crawl_delay and config.max_crawl_delay):
            return None
        delay = visit.state.standing.robots.pace(visit.agent, config.fallback_agents)
        return delay if delay and delay.seconds else None

    def is_replayed(self, visit: Visit) -> bool:
        """What never reaches the site needs no fetch."""
        if not self._http_cache.is_replay:
            return False
        if visit.state.is_current() and visit.state.standing.basis != "stopped":
            return False
        return self._http_cache.will_answer_or_drop(visit.request)

    async def replay(self, visit: Visit) -> None:
        """In a replay a stored copy of any age decides, and without one there are no rules."""
        if visit.state.standing.record is None:
            await self._updater.load(visit.state, visit.request)
        record, file = visit.state.standing.record, visit.state.standing.last_good_file
        if record is None or record.last_good is None:
            visit.replayed_on = Standing(visit.origin, "no_rules", record)
        elif self._config.policy.basis(record, time.time()) == "fresh":
            visit.replayed_on = Standing(visit.origin, "fresh", record, file)
        else:
            visit.replayed_on = Standing(visit.origin, "last_good", record, file)

    def allows(self, visit: Visit) -> bool:
        """The same as `decide(visit).allowed`, at a fraction of the cost."""
        url = self._forbidden_as_sent(visit) or visit.request.url
        return bool(visit.standing.verdict(url, visit.agent, self._config.fallback_agents))

    def decide(self, visit: Visit) -> Decision:
        decision = visit.standing.decide(
            visit.request.url, visit.agent, self._config.fallback_agents
        )
        if decision and (sent := self._forbidden_as_sent(visit)):
            as_sent = visit.standing.decide(sent, visit.agent, self._config.fallback_agents)
            return replace(as_sent, url=decision.url)
        return decision

    def _forbidden_as_sent(self, visit: Visit) -> str | None:
        """The download handler's own spelling of the URL, if it has one and a rule forbids it."""
        if sent := self._wire.of(visit.request):
            verdict = visit.standing.verdict(sent, visit.agent, self._config.fallback_agents)
            if verdict is not None and not verdict.allowed:
                return sent
        return None
