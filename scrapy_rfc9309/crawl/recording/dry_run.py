"""RFC9309_DRY_RUN: recording what switching on would change, while changing nothing."""

import heapq
import logging
import time

from scrapy import Request

from scrapy_rfc9309.crawl.recording.first_times import FirstTimes
from scrapy_rfc9309.crawl.recording.most_frequent import SUMMARY_ROWS, MostFrequent
from scrapy_rfc9309.crawl.recording.skips import Skips, rule_of
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.origins.decision import Cause, Decision, cause_of
from scrapy_rfc9309.origins.snapshot import Case
from scrapy_rfc9309.origins.wording import duration, failure
from scrapy_rfc9309.robots import product_token
from scrapy_rfc9309.stores.protocol import DryRunPace

logger = logging.getLogger("scrapy_rfc9309")


class DryRun:
    def __init__(self, engine: Engine, skips: Skips, store: StoreLink, run: str) -> None:
        self._engine = engine
        self._skips = skips
        self._store = store
        self._run, self._started = run, time.time()
        # Those that we would refuse, until it is known whether Scrapy's middleware drops them too.
        self._undecided: dict[Request, Decision] = {}
        # A real crawl would not request these, so what befalls them later is no further loss.
        self._unfollowed = FirstTimes()
        self._lost, self._gained, self._stopped = MostFrequent(), MostFrequent(), MostFrequent()
        self._dropped_anyway, self._crawler = 0, ""
        self._paced: dict[str, tuple[int, float]] = {}  # pages and gap, by origin
        self._unsaved: set[str] = set()
        self._visited = FirstTimes()

    def note_request(self, request: Request, case: Case, gap: float) -> None:
        origin = case.snapshot.origin
        if self._visited.is_new(origin) and origin not in self._paced:
            # Without this, a site where nothing would change looks like one that was never seen.
            self._save(origin, product_token(case.agent), 0, gap)
        if not case.is_allowed():
            if not request.meta.get("retry_times"):
                decision = self._undecided[request] = case.decide()
                if not self._unfollowed.has_seen(request.url):
                    self._count(cause_of(decision))
        elif gap:
            self._crawler = product_token(case.agent)
            self._paced[origin] = self._paced.get(origin, (0, gap))[0] + 1, gap
            self._unsaved.add(origin)

    def note_dropped_by_scrapy(self, request: Request, case: Case) -> None:
        if (decision := self._undecided.pop(request, None)) is not None:
            self._dropped_anyway += 1
            self._skips.add_dry_run(request, decision, cause_of(decision), dropped_anyway=True)
        elif decision := case.decide():
            self._gained.add(rule_of(decision))
            self._count("would_allow")
            self._skips.add_dry_run(request, decision, None)

    def would_skip(self, request: Request, decision: Decision, cause: Cause) -> None:
        if not self._unfollowed.has_seen(request.url):
            self._count(cause)
            self._note_loss(request, decision, cause)
        if cause == "nofollow":
            self._unfollowed.add(request.url)

    def _note_loss(self, request: Request, decision: Decision, cause: Cause) -> None:
        if cause == "unreachable":
            self._stopped.add(f"{decision.robots_url} ({failure(decision)})")
        else:
            self._lost.add(rule_of(decision, cause))
        self._skips.add_dry_run(request, decision, cause)

    def _count(self, kind: str) -> None:
        name = "forbidden" if kind == "disallowed" else kind
        self._engine.stats.inc_value(f"robotstxt/dry_run/{name}")

    def tick(self) -> None:
        for request in [r for r in self._undecided if r not in self._engine.downloading]:
            decision = self._undecided.pop(request)
            if not self._unfollowed.has_seen(request.url):
                self._note_loss(request, decision, cause_of(decision))
        for origin in self._unsaved:
            pages, gap = self._paced[origin]
            self._save(origin, self._crawler, pages, gap)
        self._unsaved.clear()

    def _save(self, origin: str, crawler: str, pages: int, gap: float) -> None:
        spider, now = self._engine.crawler.spider, time.time()
        assert spider
        pace = DryRunPace(origin, spider.name, self._run, self._started, now, pages, gap, crawler)
        self._store.add_dry_run_pace(pace)

    def close(self) -> None:
        # The store adds up the workers whose times overlap, so each origin's time runs to the end.
        self._unsaved.update(self._paced)
        self.tick()
        slowest = heapq.nlargest(SUMMARY_ROWS, self._paced.items(), key=lambda p: p[1][0] * p[1][1])
        paced = "".join(
            f"\n{pages:>8}  {origin}, {gap:g} s apart: at least {duration((pages - 1) * gap)}"
            for origin, (pages, gap) in slowest
        )
        logger.info(
            "Dry run: nothing was refused, held or paced. Switching on would change this."
            "\n%d page(s) would be lost to rules (and %d are dropped by Scrapy's middleware "
            "already).%s"
            "\n%d page(s) that Scrapy's middleware dropped would be fetched.%s"
            "\n%d page(s) would be held, as their origin would be stopped.%s"
            "\n%d origin(s) would be paced.%s",
            *(self._lost.total, self._dropped_anyway, self._lost.rows()),
            *(self._gained.total, self._gained.rows()),
            *(self._stopped.total, self._stopped.rows()),
            *(len(self._paced), paced),
            extra={"spider": self._engine.crawler.spider},
        )
