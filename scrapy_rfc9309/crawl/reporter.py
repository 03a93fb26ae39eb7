"""Telling of skips and outages: log, stats, signal, store and export."""

import logging
import time
from collections import Counter

from scrapy import Request

from scrapy_rfc9309.crawl.cache import OriginState
from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.engine import Engine
from scrapy_rfc9309.crawl.recording.export import SkipExport
from scrapy_rfc9309.crawl.store_link import StoreLink
from scrapy_rfc9309.origins.decision import Cause, Decision, Skip
from scrapy_rfc9309.origins.urls import robots_url, without_credentials
from scrapy_rfc9309.origins.wording import duration, failure, grounds, printable, quoted

logger = logging.getLogger("scrapy_rfc9309")

request_skipped = object()

_STATS = {
    "disallowed": "robotstxt/forbidden",
    "unreachable": "robotstxt/unreachable",
    "closed": "robotstxt/skipped_at_close",
}
_HEADINGS = {
    "disallowed": "Forbidden by robots.txt",
    "unreachable": "Given up",
    "closed": "Still waiting when the crawl closed",
}
_SUMMARY_ROWS = 10
_TALLIED = 1000


class Reporter:
    def __init__(self, engine: Engine, config: Config, store: StoreLink) -> None:
        self._engine = engine
        self._policy = config.policy
        self._store = store
        self._export = SkipExport(config.skipped_file) if config.skipped_file else None
        self._skips_by_rule: Counter[tuple[str, int, str]] = Counter()
        self._stops: dict[str, str] = {}
        self._stop_count = 0

    def skip(self, request: Request, state: OriginState, decision: Decision, cause: Cause) -> None:
        crawler, now = self._engine.crawler, time.time()
        assert crawler.spider
        level = logging.DEBUG
        if cause == "disallowed" and decision.verdict is not None and decision.verdict.rule:
            rule = decision.verdict.rule
            self._tally((decision.robots_url, rule.line, quoted(rule.text)))
            if rule.line not in state.logged_lines:
                state.logged_lines.add(rule.line)
                level = logging.INFO
        if logger.isEnabledFor(level):
            page = printable(f"{request.method} {decision.url}")
            message = f"{_HEADINGS[cause]}: <{page}> {grounds(decision, now)}"
            logger.log(level, "%s", message, extra={"spider": crawler.spider})

        skip = Skip(decision, cause, now, crawler.spider.name, _referer(request))
        self._engine.stats.inc_value(_STATS[cause])
        self._store.count_request(state.origin, skip.crawler)
        self._store.add_skip(skip)
        if self._export:
            self._export.write(skip)
        crawler.signals.send_catch_log(
            request_skipped, request=request, decision=decision, cause=cause, spider=crawler.spider
        )

    def _tally(self, rule: tuple[str, int, str]) -> None:
        if len(self._skips_by_rule) >= 2 * _TALLIED:
            self._skips_by_rule = Counter(dict(self._skips_by_rule.most_common(_TALLIED)))
        self._skips_by_rule[rule] += 1

    def basis(self, state: OriginState) -> None:
        """Log the origin's basis if it has changed, with what happens next."""
        record, now = state.record, time.time()
        if record is None or not state.is_current() or state.basis == state.logged_basis:
            return
        state.logged_basis = state.basis
        self._engine.stats.inc_value(f"robotstxt/basis_change_count/{state.basis}")
        url, extra = robots_url(state.origin), {"spider": self._engine.crawler.spider}
        if state.basis == "fresh":
            logger.info("%s answers again, and requests follow it", url, extra=extra)
            if state.origin in self._stops:
                self._stops[state.origin] += ", reopened"
            return

        cause = failure(record.last_attempt)
        if state.basis == "stopped":
            level, effect = logging.INFO, "no request goes to this origin"
            self._stop_count += 1
            if len(self._stops) < _SUMMARY_ROWS or state.origin in self._stops:
                self._stops[state.origin] = cause
        elif state.basis == "last_good" and record.last_good:
            age = duration(now - record.last_good.at)
            level, effect = logging.WARNING, f"requests follow the last good result, {age} old"
        else:
            level, effect = logging.WARNING, "requests go out as if there were no rules"
        logger.log(
            level,
            "%s has been unreachable for %s (%s): %s. Next attempt in %s, if a request needs it.",
            url,
            duration(now - (record.outage_since or now)),
            cause,
            effect,
            duration(self._policy.next_attempt(record, now) - now),
            extra=extra,
        )

    def close(self) -> None:
        extra = {"spider": self._engine.crawler.spider}
        if self._skips_by_rule:
            rows = "".join(
                f"\n{count:>8}  {url} line {line} {text}"
                for (url, line, text), count in self._skips_by_rule.most_common(_SUMMARY_ROWS)
            )
            logger.info("The robots.txt rules that skipped most:%s", rows, extra=extra)
        if self._stops:
            rows = "".join(f"\n  {origin} ({cause})" for origin, cause in self._stops.items())
            if self._stop_count > len(self._stops) == _SUMMARY_ROWS:
                rows += f"\n  ... {self._stop_count} stops in all"
            logger.info("Origins that were stopped:%s", rows, extra=extra)
        if self._export:
            self._export.close()


def _referer(request: Request) -> str | None:
    header = request.headers.get(b"Referer")
    return without_credentials(header.decode(errors="replace")) if header else None
