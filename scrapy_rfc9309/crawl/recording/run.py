"""Keeping this process's run current in the store, and saying at the end what it missed."""

import logging
import os
import socket
import time
from collections import Counter
from dataclasses import replace
from secrets import token_hex

from scrapy.crawler import Crawler

from scrapy_rfc9309.crawl.concurrency import sleep, spawn
from scrapy_rfc9309.crawl.gate.agents import default_agent
from scrapy_rfc9309.crawl.queues.origin_queues import Waiting
from scrapy_rfc9309.crawl.recording.asked import Page
from scrapy_rfc9309.crawl.recording.job import JobFile, Part
from scrapy_rfc9309.crawl.recording.losses import Losses, Missing
from scrapy_rfc9309.crawl.recording.newly_forbidden import NewlyForbidden, last_full_run
from scrapy_rfc9309.crawl.recording.status import longest_queues
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.origins.ticket import Kind
from scrapy_rfc9309.origins.wording import failure
from scrapy_rfc9309.robots import product_token
from scrapy_rfc9309.runs import ORIGINS_KEPT, Loss, Run, WorkerRun, pid_space, run_faults, runs_in

logger = logging.getLogger("scrapy_rfc9309")

_ORIGINS_COUNTED = 2000


class RunRecorder:
    def __init__(self, crawler: Crawler, config: Config, store: StoreLink) -> None:
        self.id = token_hex(8)
        self._crawler, self._store, self._is_dry_run = crawler, store, config.dry_run
        self.losses = Losses(self.id)
        self._newly_forbidden = NewlyForbidden(config, store, self.losses)
        job_dir = crawler.settings.get("JOBDIR")
        self._job = JobFile(job_dir) if job_dir else None
        self._served: Counter[Kind] = Counter()
        self._files_of_earlier_parts = 0
        self.has_scheduled_pages = False
        self._pages_by_origin: Counter[str] = Counter()
        self._skips: Counter[str] = Counter()
        self._run: WorkerRun | None = None
        self._is_comparing = False
        self._rates: dict[str, float] = {}

    async def open(self, queue: str) -> None:
        """`queue` names the one that is shared with other workers, if any is."""
        crawler, spider, now = self._crawler, self._crawler.spider, time.time()
        assert spider
        run = WorkerRun(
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
        if self._job:
            run = self._resuming(run, self._job)
        self._run = run = self._as_of_now(run)
        self._store.add_run(run)
        if self._job:
            self._job.write(Part(run, self.losses.missing))
        runs = await self._runs_with(run)
        ours = next(index for index, one in enumerate(runs) if run in one.workers)
        earlier = runs[:ours]
        last_full = last_full_run(earlier)
        self._newly_forbidden.compared_with = last_full.last.at if last_full else runs[ours].started
        for older in earlier[:-1]:
            if older is not last_full:
                for worker in older.workers:
                    self._store.add_run(replace(worker, superseded=True))

    def _resuming(self, run: WorkerRun, job: JobFile) -> WorkerRun:
        """Take over the losses of the part that used JOBDIR last, which include those before."""
        try:
            part = job.read()
        except ValueError as error:
            logger.warning("%s, so this job counts as one that was killed.", error)
            return replace(run, follows_kill=True)
        if part is None or part.run.spider != run.spider:
            return run
        before = part.run
        missed, largest = dict(before.missed), list(before.losses)
        if before.close_reason == "finished":  # a new rule fails the check of one whole crawl
            missed.pop("newly_forbidden", None)
            largest = [loss for loss in largest if loss.cause in missed]
        self._files_of_earlier_parts = before.files
        self.losses.take_over(missed, before.files_missed, largest, part.missing)
        return replace(
            run,
            earlier_parts=before.earlier_parts | {before.id: before.pages or 0},
            follows_kill=before.follows_kill or before.close_reason is None,
        )

    async def _runs_with(self, worker: WorkerRun) -> list[Run]:
        """The latest runs of this spider and crawler, with this worker in one of them."""
        stored: list[WorkerRun] = await self._store.ask(lambda store: store.runs(), [])
        alike = [one for one in stored if _kind(one) == _kind(worker) and one.id != worker.id]
        return runs_in([*alike, worker], worker.at)

    def note_served(self, kind: Kind, origin: str | None) -> None:
        self._served[kind] += 1
        if origin:
            self._pages_by_origin[origin] += 1

    def note_skip(self, skip: Skip, page: Page, *, is_file: bool) -> None:
        self._skips[skip.cause] += 1
        decision = skip.decision
        if skip.cause in ("unreachable", "refusing", "closed"):
            detail = failure(decision) if skip.cause == "unreachable" else decision.answer or ""
            missing = Missing(skip.origin, skip.cause, detail, is_file, self.id)
            self.losses.add_page(page, missing)
        else:
            self._newly_forbidden.note_skip(skip)

    def note_unlisted(self, origin: str, count: int) -> None:
        """Requests that still waited at the close, and were too many to record one by one."""
        self._skips["closed"] += count
        self.losses.add(Loss(origin, "closed", count))

    def note_rate(self, origin: str, pages_a_second: float) -> None:
        if origin in self._rates or len(self._rates) < ORIGINS_KEPT:
            self._rates[origin] = pages_a_second

    def tick(self) -> None:
        if len(self._pages_by_origin) > _ORIGINS_COUNTED:
            busiest = self._pages_by_origin.most_common(_ORIGINS_COUNTED // 2)
            self._pages_by_origin = Counter(dict(busiest))
        if self._newly_forbidden.has_unchecked and not self._is_comparing:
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
            await self._newly_forbidden.compare_with_earlier_rules()
        finally:
            self._is_comparing = False

    def _as_of_now(self, run: WorkerRun) -> WorkerRun:
        stats, (missed, losses) = self._crawler.stats, self.losses.so_far()
        assert stats
        return replace(
            run,
            at=max(time.time(), run.started),
            requests=self._store.requests_counted,
            # A spider may do without the scheduler, and download all its pages by itself.
            pages=self._served["page" if self.has_scheduled_pages else "direct"],
            files=self._files_of_earlier_parts + self._served["media"],
            files_missed=self.losses.files,
            origins=dict(self._pages_by_origin.most_common(ORIGINS_KEPT)),
            failed=self.losses.failed,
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
        await self._newly_forbidden.compare_with_earlier_rules()
        unrecorded = max(left - self._skips["closed"], 0)
        run = replace(self._as_of_now(self._run), close_reason=str(reason), left=unrecorded)
        self._store.add_run(run)
        if self._job:
            self._job.write(Part(run, self.losses.missing))
        whole = Run((run,), run.at)
        if run.queue:  # other workers may have got the pages, or may yet take what is left
            whole = next(one for one in await self._runs_with(run) if run in one.workers)
        if faults := run_faults(whole):
            logger.warning(
                "This run is incomplete:%s",
                "".join(f"\n  {fault}" for fault in faults),
                extra={"spider": self._crawler.spider},
            )


def _kind(run: WorkerRun) -> tuple[str, str, bool]:
    return run.spider, run.crawler, run.dry_run
