"""Telling of each skip: log, stats, signal, store and export."""

import logging
import time

from scrapy import Request

from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.engine import Engine
from scrapy_rfc9309.crawl.recording.export import SkipExport
from scrapy_rfc9309.crawl.recording.first_times import FirstTimes
from scrapy_rfc9309.crawl.recording.tally import Tally
from scrapy_rfc9309.crawl.signals import request_skipped
from scrapy_rfc9309.crawl.store_link import StoreLink
from scrapy_rfc9309.origins.decision import Cause, Decision, Skip
from scrapy_rfc9309.origins.urls import without_credentials
from scrapy_rfc9309.origins.wording import deciding_line, grounds, printable

logger = logging.getLogger("scrapy_rfc9309")

# For each cause, its stat and how its log line begins.
_CAUSES = {
    "disallowed": ("forbidden", "Forbidden by robots.txt"),
    "unreachable": ("unreachable", "Given up"),
    "closed": ("skipped_at_close", "Still waiting when the crawl closed"),
    "discarded": ("discarded", "Fetched by a redirect in the download handler, and discarded"),
}


class Skips:
    def __init__(self, engine: Engine, config: Config, store: StoreLink) -> None:
        self._engine = engine
        self._store = store
        self._export = SkipExport(config.skipped_file) if config.skipped_file else None
        self._first_times = FirstTimes()
        self._by_rule = Tally()

    def add(
        self, request: Request, decision: Decision, cause: Cause, requested_url: str | None = None
    ) -> None:
        crawler, now = self._engine.crawler, time.time()
        assert crawler.spider
        stat, heading = _CAUSES[cause]
        level = logging.DEBUG
        if cause != "closed" and decision.verdict is not None:
            rule = f"{decision.robots_url} {deciding_line(decision.verdict)}"
            self._by_rule.add(rule)
            level = logging.INFO if self._first_times.is_new(rule, cause) else level
        if logger.isEnabledFor(level):
            page = printable(f"{request.method} {decision.url}")
            message = f"{heading}: <{page}> {grounds(decision, now)}"
            logger.log(level, "%s", message, extra={"spider": crawler.spider})

        self._engine.stats.inc_value(f"robotstxt/{stat}")
        if cause == "discarded":
            refusal = "unreachable" if decision.verdict is None else "forbidden"
            self._engine.stats.inc_value(f"robotstxt/{refusal}")
        requested_url = requested_url and without_credentials(requested_url)
        skip = Skip(decision, cause, now, crawler.spider.name, _referer(request), requested_url)
        self._store.count_request(skip.origin, skip.crawler)
        self._store.add_skip(skip)
        if self._export:
            self._export.write(skip)
        crawler.signals.send_catch_log(
            request_skipped, request=request, decision=decision, cause=cause, spider=crawler.spider
        )

    def close(self) -> None:
        extra = {"spider": self._engine.crawler.spider}
        if skipped := self._engine.stats.get_value("robotstxt/skipped_at_close"):
            logger.warning(
                "%d request(s) were still waiting when the crawl closed, and are recorded as "
                "skipped, because the scheduler could not keep them. With JOBDIR, it keeps those "
                "that can be serialised.",
                skipped,
                extra=extra,
            )
        if self._by_rule.total:
            logger.info(
                "The robots.txt rules that skipped most:%s", self._by_rule.rows(), extra=extra
            )
        if self._export:
            self._export.close()


def _referer(request: Request) -> str | None:
    header = request.headers.get(b"Referer")
    return without_credentials(header.decode(errors="replace")) if header else None
