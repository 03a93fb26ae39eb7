"""The pages that a run missed, as opposed to those that it was never allowed."""

import heapq
import logging
from collections import Counter
from dataclasses import replace

from scrapy_rfc9309.crawl.recording.first_times import FirstTimes
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.origins.decision import Decision, Skip
from scrapy_rfc9309.origins.pause import Reply
from scrapy_rfc9309.origins.wording import deciding_line, failure, printable, statement_grounds
from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.runs import ORIGINS_KEPT, Loss
from scrapy_rfc9309.stores.protocol import Store
from scrapy_rfc9309.usage.values import refusal

logger = logging.getLogger("scrapy_rfc9309")

_A_BAN = 10  # pages in a row, at an origin that has served others
_REMEMBERED = 2000


class Losses:
    def __init__(self, config: Config, store: StoreLink) -> None:
        self._config, self._store = config, store
        self.compared_with = 0.0  # the time whose rules count as the earlier ones
        self._missed: Counter[str] = Counter()
        self._largest: dict[tuple[str, str], Loss] = {}
        self._served = FirstTimes()
        self._turned_away: dict[str, Loss] = {}  # since the origin last served a page
        self._unchecked: list[Skip] = []
        self._earlier: dict[tuple[str, str, str | None], RobotsTxt | None] = {}
        self._warned = FirstTimes()

    def note_skip(self, skip: Skip) -> None:
        decision = skip.decision
        if skip.cause == "unreachable":
            self.add(Loss(skip.origin, skip.cause, 1, failure(decision)))
        elif skip.cause in ("refusing", "closed"):
            self.add(Loss(skip.origin, skip.cause, 1, decision.answer or ""))
        elif _is_by_robots_txt(skip) and (decision.fetched_at or 0) > self.compared_with:
            self._unchecked.append(skip)

    def note_answer(self, origin: str, reply: Reply) -> None:
        """For the answer that ends a request, after its retries."""
        if (kind := reply.kind) == "slower":
            self.add(Loss(origin, "denied", 1, reply.words))
        elif kind == "served":
            self._served.add(origin)
            self._turned_away.pop(origin, None)
        else:
            before = self._turned_away.pop(origin, None)
            count = before.count + 1 if before else 1
            self._turned_away[origin] = Loss(origin, "denied", count, reply.words)
            if len(self._turned_away) > _REMEMBERED:
                oldest = self._turned_away.pop(next(iter(self._turned_away)))
                if self._is_a_loss(oldest):
                    self.add(oldest)

    def _is_a_loss(self, streak: Loss) -> bool:
        """A login page or a broken section is none."""
        return streak.count >= _A_BAN or not self._served.has_seen(streak.origin)

    def add(self, loss: Loss) -> None:
        self._missed[loss.cause] += loss.count
        if before := self._largest.get(key := (loss.origin, loss.cause)):
            loss = replace(before, count=before.count + loss.count)
        self._largest[key] = loss
        if len(self._largest) > _REMEMBERED:
            kept = _largest(list(self._largest.values()), _REMEMBERED // 2)
            self._largest = {(one.origin, one.cause): one for one in kept}

    def so_far(self) -> tuple[dict[str, int], tuple[Loss, ...]]:
        """The numbers by cause, and the largest losses."""
        streaks = list(filter(self._is_a_loss, self._turned_away.values()))
        missed = self._missed + Counter(denied=sum(streak.count for streak in streaks))
        return dict(missed), tuple(_largest([*self._largest.values(), *streaks], ORIGINS_KEPT))

    @property
    def has_unchecked(self) -> bool:
        return bool(self._unchecked)

    async def compare_with_earlier_rules(self) -> None:
        """One call at a time."""
        skips, self._unchecked = self._unchecked, []

        def were_allowed(store: Store) -> list[Skip]:
            return [skip for skip in skips if self._was_allowed(store, skip)]

        newly: list[Skip] = await self._store.ask(were_allowed, []) if skips else []
        for skip in newly:
            decision, line = skip.decision, _line(skip.decision)
            self.add(Loss(skip.origin, "newly_forbidden", 1, line))
            if self._warned.is_new(skip.origin, decision.version):
                logger.warning(
                    "%s has changed, and forbids pages that it allowed before, such as <%s> by %s. "
                    "`scrapy-rfc9309 history %s` shows the change.",
                    *(decision.robots_url, printable(decision.url), line, skip.origin),
                )

    def _was_allowed(self, store: Store, skip: Skip) -> bool:
        key = skip.origin, skip.crawler, skip.decision.version
        if key not in self._earlier:
            if len(self._earlier) > _REMEMBERED:
                self._earlier.clear()
            self._earlier[key] = self._other_earlier_file(store, *key)
        if (robots := self._earlier[key]) is None:
            return False
        question = skip.decision.url, skip.decision.agent, self._config.fallback_agents
        refused = refusal(robots.permissions(*question), self._config.purpose)
        return robots.check(*question).allowed and refused is None

    def _other_earlier_file(
        self, store: Store, origin: str, crawler: str, version: str | None
    ) -> RobotsTxt | None:
        """The one in force back then or, for an origin that is newer, its first."""
        good = [fetch for fetch in store.versions(origin, crawler) if fetch.good]
        then = [fetch for fetch in good if fetch.at <= self.compared_with][-1:] or good[:1]
        if not then or then[0].version == version:
            return None
        body = store.body(origin, then[0].version) if then[0].version else b""
        return None if body is None else RobotsTxt.parse(body)


def _is_by_robots_txt(skip: Skip) -> bool:
    decision = skip.decision
    if decision.refusal is not None:
        return skip.cause == "usage" and decision.refusal.line is not None
    return skip.cause in ("disallowed", "discarded") and decision.verdict is not None


def _line(decision: Decision) -> str:
    if decision.refusal is not None:
        return statement_grounds(decision.refusal)
    assert decision.verdict is not None
    return deciding_line(decision.verdict)


def _largest(losses: list[Loss], count: int) -> list[Loss]:
    return heapq.nlargest(count, losses, key=lambda loss: loss.count)
