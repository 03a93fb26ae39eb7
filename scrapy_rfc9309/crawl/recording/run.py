"""Keeping this process's run current in the store, and saying at the end what it missed."""

import logging
import os
import socket
import time
from collections import Counter
from dataclasses import replace
from secrets import token_hex

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from scrapy_rfc9309.crawl.concurrency import sleep, spawn
from scrapy_rfc9309.crawl.fetching.headers import reply_of
from scrapy_rfc9309.crawl.gate.agents import default_agent
from scrapy_rfc9309.crawl.queues.origin_queues import Waiting
from scrapy_rfc9309.crawl.recording.losses import Losses
from scrapy_rfc9309.crawl.recording.status import longest_queues
from scrapy_rfc9309.crawl.scrapy_private.engine import FETCH_KEY
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.robots import product_token
from scrapy_rfc9309.runs import ORIGINS_KEPT, Loss, Run, WorkerRun, pid_space, run_faults, runs_in

logger = logging.getLogger("scrapy_rfc9309")


class RunRecorder:
    def __init__(self, crawler: Crawler, config: Config, store: StoreLink) -> None:
        self.id = token_hex(8)
        self._crawler, self._store, self._is_dry_run = crawler, store, config.dry_run
        self._losses = Losses(config, store)
        self._skips: Counter[str] = Counter()
        self._run: WorkerRun | None = None
        self._is_comparing = False
        self._rates: dict[str, float] = {}
        self._serving: tuple[str, ...] = ()  # the last page's origin, if that was served

    async def open(self, queue: str) -> None:
        """`queue` names the one that is shared with other workers, if any is."""
        crawler, spider, now = self._crawler, self._crawler.spider, time.time()
        assert spider
        self._run = run = WorkerRun(
            id=self.id,
            spider=spider.name,
            crawler=product_token(default_agent(crawler.settings, spider)),
            host=socket.gethostname(),
            pid=os.getpid(),
            pid_space=pid_space(),
            queue=queue,
            dry_run=self._is_dry_run,
            started=now,
            at=now,
        )
        self._store.add_run(run)
        stored: list[WorkerRun] = await self._store.ask(lambda store: store.runs(), [])
        alike = [one for one in stored if _kind(one) == _kind(run) and one.id != run.id]
        runs = runs_in([*alike, run], now)
        ours = next(index for index, one in enumerate(runs) if run.id in one.ids)
        self._losses.compared_with = runs[ours - 1].last.at if ours else runs[ours].started
        for older in runs[: max(ours - 1, 0)]:
            for worker in older.workers:
                self._store.add_run(replace(worker, superseded=True))

    def note_skip(self, skip: Skip) -> None:
        self._skips[skip.cause] += 1
        self._losses.note_skip(skip)

    def note_unlisted(self, origin: str, count: int) -> None:
        """Requests that still waited at the close, and were too many to record one by one."""
        self._skips["closed"] += count
        self._losses.add(Loss(origin, "closed", count))

    def note_rate(self, origin: str, pages_a_second: float) -> None:
        if origin in self._rates or len(self._rates) < ORIGINS_KEPT:
            self._rates[origin] = pages_a_second

    def note_response(self, response: Response, request: Request) -> None:
        if response.status == 200 and request.url.startswith(self._serving):
            return
        if FETCH_KEY not in request.meta and (origin := origin_of(request.url)):
            self._losses.note_answer(origin, reply := reply_of(response))
            self._serving = (f"{origin}/",) if reply.kind == "served" else ()

    def tick(self) -> None:
        if self._losses.has_unchecked and not self._is_comparing:
            self._is_comparing = True
            spawn(self._compare())

    def update(self, waiting: list[Waiting]) -> None:
        if run := self._run:
            total = sum([one.count for one in waiting])
            shared = sum([one.count for one in waiting if one.is_shared]) if run.queue else 0
            longest = longest_queues(waiting, run.crawler)
            run = replace(run, waiting_own=total - shared, waiting_shared=shared, waiting=longest)
            self._store.add_run(self._as_of_now(run))

    async def _compare(self) -> None:
        try:
            await self._losses.compare_with_earlier_rules()
        finally:
            self._is_comparing = False

    def _as_of_now(self, run: WorkerRun) -> WorkerRun:
        stats, (missed, losses) = self._crawler.stats, self._losses.so_far()
        assert stats
        return replace(
            run,
            at=max(time.time(), run.started),
            requests=self._store.requests_counted,
            items=stats.get_value("item_scraped_count", 0),
            skips=dict(self._skips),
            missed=missed,
            losses=losses,
            rates=dict(self._rates),
        )

    async def close(self, reason: str, left: int) -> None:
        """`left` is the number of requests that were still in the scheduler."""
        if self._run is None:
            return
        while self._is_comparing:
            await sleep(0.01)
        await self._losses.compare_with_earlier_rules()
        unrecorded = max(left - self._skips["closed"], 0)
        run = replace(self._as_of_now(self._run), close_reason=str(reason), left=unrecorded)
        self._store.add_run(run)
        if faults := run_faults(Run((run,), run.at)):
            logger.info(
                "This run is incomplete:%s",
                "".join(f"\n  {fault}" for fault in faults),
                extra={"spider": self._crawler.spider},
            )


def _kind(run: WorkerRun) -> tuple[str, str, bool]:
    return run.spider, run.crawler, run.dry_run
