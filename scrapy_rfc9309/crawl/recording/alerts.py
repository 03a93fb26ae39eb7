"""The signals about origins, for handlers that alert a person."""

import time
from typing import Any

from scrapy_rfc9309.crawl import signals
from scrapy_rfc9309.crawl.concurrency import Latch, spawn
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.origins.messages import News, Refusing, RulesRead
from scrapy_rfc9309.origins.record import Fetch, Record
from scrapy_rfc9309.origins.snapshot import Snapshot
from scrapy_rfc9309.origins.urls import robots_url
from scrapy_rfc9309.origins.wording import duration, failure, printable

_CLOSE_WAITS_FOR_HANDLERS = 10.0


class Alerts:
    def __init__(self, engine: Engine, config: Config) -> None:
        self._engine = engine
        self._config = config
        self._sending: set[Latch] = set()

    def tell(self, origin: str, news: News) -> None:
        if isinstance(news, RulesRead):
            self._rules_read(news)
        elif isinstance(news, Refusing) and not self._config.dry_run:  # which stops nothing
            self._refusing(origin, news)

    def _refusing(self, origin: str, news: Refusing) -> None:
        pause, answer = news.pause, printable(news.pause.answer)
        if pause.state == "over":
            message = f"{origin} serves its pages again after {duration(pause.at - pause.since)}"
            details = {"basis": "fresh", "since": pause.since}
            self._send(signals.origin_resumed, origin, news.agent, message, **details)
        elif news.is_first:
            self._send(
                *(signals.origin_stopped, origin, news.agent),
                f"{origin} answers pages with {answer}" + (", so they pause" * bool(pause.until)),
                error=answer,
                status=pause.status,
                since=pause.since,
                next_attempt=pause.until or time.time(),
            )

    def _rules_read(self, change: RulesRead) -> None:
        record, before, replaced = change.after.record, change.before, change.replaced
        assert record
        if not self._config.dry_run:
            # An earlier crawl may have seen the outage begin.
            was_stopped = _is_stopped(before) if before else _outage_since(change) is not None
            if _is_stopped(change.after):
                if not (before and was_stopped):
                    self._stopped(change, record)
            elif was_stopped and change.after.basis != "stopped":
                self._resumed(change)
        old = replaced.last_good if replaced else None
        new = record.last_good
        if old and new and old.is_version and new.is_version and new.differs_from(old):
            self._changed(change, old, new)

    def _stopped(self, change: RulesRead, record: Record) -> None:
        error = failure(record.last_attempt)
        self._send(
            signals.origin_stopped,
            change.after.origin,
            change.agent,
            f"{robots_url(record.origin)} is unreachable ({error}), so its pages are not fetched",
            error=error,
            status=record.last_attempt.status,
            since=record.outage_since,
            next_attempt=self._config.policy.next_attempt(record, time.time()),
        )

    def _resumed(self, change: RulesRead) -> None:
        origin, basis, since = change.after.origin, change.after.basis, _outage_since(change)
        how = "answers again" if basis == "fresh" else "is still unreachable"
        self._send(
            signals.origin_resumed,
            change.after.origin,
            change.agent,
            f"Pages of {origin} are fetched again after "
            f"{duration(time.time() - (since or time.time()))}: its robots.txt {how}",
            basis=basis,
            since=since,
        )

    def _changed(self, change: RulesRead, old: Fetch, new: Fetch) -> None:
        assert change.replaced
        self._send(
            signals.robots_changed,
            change.after.origin,
            change.agent,
            f"{robots_url(change.after.origin)} has changed from {_name(old)} to {_name(new)}",
            old_version=old.version,
            new_version=new.version,
            old_robots=change.replaced.last_good_file,
            new_robots=change.after.last_good_file,
        )

    def _send(self, signal: object, origin: str, agent: str, message: str, **details: Any) -> None:
        crawler, sent = self._engine.crawler, Latch()
        details |= {"origin": origin, "agent": agent, "message": message}

        async def send() -> None:
            try:
                await crawler.signals.send_catch_log_async(signal, spider=crawler.spider, **details)
            finally:
                self._sending.discard(sent)
                sent.open()

        self._sending.add(sent)
        spawn(send())

    async def close(self) -> None:
        until = time.monotonic() + _CLOSE_WAITS_FOR_HANDLERS
        for sent in list(self._sending):
            await sent.wait(max(until - time.monotonic(), 0))


def _outage_since(change: RulesRead) -> float | None:
    earlier = change.before or change.replaced
    record = earlier.record if earlier else None
    if record is None or record.is_challenged or record.last_attempt.trouble == "denied":
        return None
    return record.outage_since


def _is_stopped(known: Snapshot) -> bool:
    trouble = known.record and known.record.last_attempt.trouble
    return known.basis == "stopped" and trouble != "project"


def _name(result: Fetch) -> str:
    return f"version {result.version}" if result.version else f"no file ({failure(result)})"
