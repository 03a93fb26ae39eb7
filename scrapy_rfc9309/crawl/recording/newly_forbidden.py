"""Finding the skips that robots.txt allowed in the spider's last full run. Those are losses."""

import logging

from scrapy_rfc9309.crawl.recording.first_times import FirstTimes
from scrapy_rfc9309.crawl.recording.losses import Losses
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.origins.decision import Decision, Skip
from scrapy_rfc9309.origins.wording import deciding_line, printable, statement_grounds
from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.runs import Loss, Run
from scrapy_rfc9309.stores.protocol import Store
from scrapy_rfc9309.usage.values import refusal

logger = logging.getLogger("scrapy_rfc9309")

_REMEMBERED = 2000


def last_full_run(runs: list[Run]) -> Run | None:
    """A far smaller run, such as one for a few missing pages, may not have met a new rule."""
    full = None
    for run in runs:
        is_far_smaller = full and 2 * (run.pages_of_job or 0) < (full.pages_of_job or 0)
        if not is_far_smaller or run.missed["newly_forbidden"]:
            full = run
    return full


class NewlyForbidden:
    def __init__(self, config: Config, store: StoreLink, losses: Losses) -> None:
        self._config, self._store, self._losses = config, store, losses
        self.compared_with = 0.0  # the time whose rules count as the earlier ones
        self._unchecked: list[Skip] = []
        self._earlier: dict[tuple[str, str, str | None], RobotsTxt | None] = {}
        self._warned = FirstTimes()

    def note_skip(self, skip: Skip) -> None:
        if _is_by_robots_txt(skip) and (skip.decision.fetched_at or 0) > self.compared_with:
            self._unchecked.append(skip)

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
            self._losses.add(Loss(skip.origin, "newly_forbidden", 1, line))
            if self._warned.is_new(skip.origin, decision.version):
                logger.warning(
                    "%s has changed, and forbids pages that it allowed before, such as <%s> by %s. "
                    "`scrapy-rfc9309 history %s` shows the change.",
                    decision.robots_url,
                    printable(decision.url),
                    line,
                    skip.origin,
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
        good = [fetch for fetch in store.versions(origin, crawler) if fetch.is_version]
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
