"""Telling of each skip: log, stats, signal, store and export."""

import logging
import time
from dataclasses import replace

from scrapy import Request

from scrapy_rfc9309.crawl.recording.asked import is_rewritten, page_of, without_additions
from scrapy_rfc9309.crawl.recording.export import SkipExport
from scrapy_rfc9309.crawl.recording.first_times import FirstTimes
from scrapy_rfc9309.crawl.recording.most_frequent import MostFrequent
from scrapy_rfc9309.crawl.recording.referers import referer_of
from scrapy_rfc9309.crawl.recording.run import RunRecorder
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.crawl.signals import request_skipped
from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.origins.decision import Cause, Decision, Skip, cause_of
from scrapy_rfc9309.origins.urls import robots_url, without_credentials
from scrapy_rfc9309.origins.wording import (
    deciding_line,
    grounds,
    heading,
    printable,
    site_grounds,
    statement_grounds,
)

logger = logging.getLogger("scrapy_rfc9309")

_STATS: dict[Cause, str] = {
    "disallowed": "forbidden",
    "closed": "skipped_at_close",
    "usage": "usage/refused",
    "usage_fetched": "usage/refused_after_fetch",
}


def rule_of(decision: Decision, cause: Cause | None = None) -> str:
    """Names what decided, the same for all of an origin's URLs that it decides."""
    origin = decision.robots_url.removesuffix("/robots.txt")
    if decision.refusal is not None:
        where = "is linked from a page with" if cause == "nofollow" else "says"
        return f"{origin} {where} {statement_grounds(decision.refusal)}"
    if decision.verdict is not None:
        return f"{decision.robots_url} {deciding_line(decision.verdict)}"
    return f"{origin}: {site_grounds(decision.site)}" if decision.site else origin


class Skips:
    def __init__(self, engine: Engine, config: Config, store: StoreLink, run: RunRecorder) -> None:
        self._run, self._purpose = run, ", ".join(config.purpose)
        self._engine = engine
        self._store = store
        self._export = SkipExport(config.skipped_file) if config.skipped_file else None
        self._first_times = FirstTimes()
        self._by_rule = MostFrequent()

    def add(
        self,
        request: Request,
        decision: Decision,
        cause: Cause,
        requested_url: str | None = None,
        *,
        is_file: bool = False,
    ) -> None:
        crawler, level = self._engine.crawler, logging.DEBUG
        if cause not in ("closed", "unreachable", "refusing"):
            rule = rule_of(decision, cause)
            self._by_rule.add(rule)
            level = logging.INFO if self._first_times.is_new(rule, cause) else level
        for counted in (cause, cause_of(decision)) if cause == "discarded" else (cause,):
            self._engine.stats.inc_value(f"robotstxt/{_STATS.get(counted, counted)}")
        page, skip = page_of(request), self._skip(request, decision, cause)
        # With the other causes, a robots.txt has spoken of the rewritten URL itself.
        if cause in ("closed", "refusing") and is_rewritten(request) and page.origin:
            of_page = replace(decision, url=page.url, robots_url=robots_url(page.origin))
            skip = replace(skip, decision=of_page)
        if requested_url:
            skip = replace(skip, requested_url=without_credentials(requested_url))
        self._run.note_skip(skip, page, is_file=is_file)
        self._write(request, skip, level)
        crawler.signals.send_catch_log(
            request_skipped, request=request, decision=decision, cause=cause, spider=crawler.spider
        )

    def add_unlisted(self, origin: str, count: int) -> None:
        """Requests that still waited at the close, and were too many to record one by one."""
        self._engine.stats.inc_value("robotstxt/skipped_at_close", count)
        self._run.note_unlisted(origin, count)

    def add_dry_run(
        self,
        request: Request,
        decision: Decision,
        cause: Cause | None,
        *,
        dropped_anyway: bool = False,
    ) -> None:
        """It is no skip, so no signal is sent. `cause` is None if we would have fetched it."""
        skip = self._skip(request, decision, "dry_run", cause)
        record = replace(skip, dropped_anyway=dropped_anyway)
        self._write(request, record, logging.DEBUG)

    def add_failure(self, request: Request, decision: Decision, tries: int) -> None:
        """It is no skip, so only the store hears of it. Scrapy has logged it already."""
        self._store.add_skip(replace(self._skip(request, decision, "failed"), tries=tries))

    def withdraw_failure(self, decision: Decision, requested_url: str | None) -> None:
        """The page has come after all. This record replaces that of its failure."""
        self._store.add_skip(
            Skip(
                decision,
                "recovered",
                time.time(),
                self._spider_name(),
                requested_url=requested_url,
                run=self._run.id,
            )
        )

    def _spider_name(self) -> str:
        spider = self._engine.crawler.spider
        assert spider
        return spider.name

    def _skip(
        self, request: Request, decision: Decision, cause: Cause, dry_run_cause: Cause | None = None
    ) -> Skip:
        is_about_use = decision.refusal is not None and "nofollow" not in (cause, dry_run_cause)
        referer = referer_of(request)
        return Skip(
            decision,
            cause,
            time.time(),
            self._spider_name(),
            referer=referer and without_additions(referer, request),
            requested_url=page_of(request).requested_url,
            dry_run_cause=dry_run_cause,
            run=self._run.id,
            purpose=self._purpose if is_about_use else "",
        )

    def _write(self, request: Request, skip: Skip, level: int) -> None:
        if logger.isEnabledFor(level):
            logger.log(
                level,
                "%s: <%s> %s",
                heading(skip),
                printable(f"{request.method} {skip.decision.url}"),
                grounds(skip.decision, skip.at),
                extra={"spider": self._engine.crawler.spider},
            )
        self._store.add_skip(skip)
        if self._export:
            self._export.write(skip)

    def close(self) -> None:
        extra = {"spider": self._engine.crawler.spider}
        if skipped := self._engine.stats.get_value("robotstxt/skipped_at_close"):
            logger.warning(
                "%d request(s) were still waiting when the crawl closed, and are recorded as "
                "skipped, as nothing is known to keep them. A JOBDIR keeps all but media files and "
                "requests that cannot be serialised.",
                skipped,
                extra=extra,
            )
        if self._by_rule.total:
            logger.info(
                "The robots.txt rules that skipped most:%s", self._by_rule.rows(), extra=extra
            )
        if self._export:
            self._export.close()
