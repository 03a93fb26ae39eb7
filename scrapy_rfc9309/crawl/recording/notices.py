"""Telling of what happens to origins: outages, holds, gaps and refusals."""

import logging
import time
from collections import Counter

from scrapy_rfc9309.crawl.gate.agents import default_agent
from scrapy_rfc9309.crawl.queues.origin_queues import Waiting
from scrapy_rfc9309.crawl.recording.first_times import FirstTimes
from scrapy_rfc9309.crawl.recording.most_frequent import SUMMARY_ROWS
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.origins import messages as m
from scrapy_rfc9309.origins.decision import Decision
from scrapy_rfc9309.origins.oddities import oddity_of
from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import DAY, Fetch, Record
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.snapshot import Snapshot
from scrapy_rfc9309.origins.urls import robots_url, without_credentials
from scrapy_rfc9309.origins.wording import (
    clock_time,
    deciding_line,
    duration,
    failure,
    printable,
    quoted,
    rate_in_words,
    site_grounds,
)
from scrapy_rfc9309.robots import CrawlDelay, product_token

logger = logging.getLogger("scrapy_rfc9309")

_SLOW_CLOSE = 10.0
_ROTATING = "If you rotate proxies, RFC9309_MAX_BACKOFF = 0 turns this off."
_SIGNING = (
    "A CDN may let a crawler in that proves who it is: see RFC9309_SIGNING_KEY (docs/signing.md)."
)


class Notices:
    def __init__(self, engine: Engine, config: Config) -> None:
        self._engine = engine
        self._config = config
        self.can_resume = False  # whether the scheduler keeps requests for the next run
        self._first_times = FirstTimes()
        self._stops: dict[str, str] = {}
        self._stop_count = 0
        self._rates: dict[str, float] = {}
        self._oddities: Counter[str] = Counter()
        self._odd_examples: dict[str, str] = {}

    def name_crawler(self) -> None:
        crawler = self._engine.crawler
        if self._config.dry_run:
            self._log(logging.WARNING, "This is a dry run: scrapy-rfc9309 only records")
        agent = default_agent(crawler.settings, crawler.spider)
        if name := product_token(agent):
            names = ", else to ".join(map(quoted, (name, *self._config.fallback_agents)))
            self._log(logging.INFO, 'In robots.txt this crawl answers to %s, else to "*"', names)
        else:
            self._log(
                logging.INFO,
                "The agent %s names no crawler, so robots.txt's group for %s applies. "
                "ROBOTSTXT_USER_AGENT gives it a name.",
                quoted(agent),
                ", else ".join(map(quoted, (*self._config.fallback_agents, "*"))),
            )

    def tell(self, origin: str, news: m.News) -> None:
        match news:
            case m.RulesRead():
                self._rules_read(news)
            case m.Slowed(line, gap):
                self._slowed(origin, line, gap)
            case m.Throttled(answer, rate):
                self._throttled(origin, answer, rate)
            case m.Holding(record, deadline):
                self._holding(record, deadline)
            case m.GivenUp(why, may_keep):
                self._giving_up(why, may_keep)
            case m.Refusing(_, pause, _):
                self._refusing(pause)

    def _rules_read(self, change: m.RulesRead) -> None:
        record = change.after.record
        assert record
        if record.last_attempt.trouble == "project":  # no outage, and the fetch has logged it
            return
        if record.last_attempt.challenge:
            self._challenge(change.after, record.last_attempt, is_new=change.replaced is not None)
        was_challenged = (
            change.before and change.before.record and change.before.record.is_challenged
        )
        before = change.before.basis if change.before and not was_challenged else "fresh"
        if change.after.basis != before and not record.is_challenged:
            self._basis(change.after)
        good, known = change.after.last_good, change.before.last_good if change.before else None
        if good and (known is None or good.differs_from(known) or good.status != known.status):
            self._oddity(change, good)

    def _challenge(self, known: Snapshot, attempt: Fetch, *, is_new: bool) -> None:
        if is_new:
            self._count("challenge_count")
        if not self._first_times.is_new("challenge", known.origin):
            return
        effect = "No rules are known, so its status decides"
        if known.basis == "last_good" and known.last_good:
            effect = (
                f"The last good file, {duration(time.time() - known.last_good.at)} old, applies"
            )
        self._log(
            logging.WARNING,
            "%s is behind a challenge by %s (HTTP %s). %s, and it is asked for again within 10 "
            "minutes. %s",
            *(robots_url(known.origin), attempt.challenge, attempt.status, effect, _SIGNING),
        )

    def _oddity(self, change: m.RulesRead, good: Fetch) -> None:
        origin, file = change.after.origin, change.after.last_good_file
        oddity = oddity_of(good, file, change.agent, self._config.fallback_agents)
        if oddity and self._first_times.is_new(origin, oddity.code):
            self._count(f"oddity_count/{oddity.code}")
            self._oddities[oddity.code] += 1
            self._odd_examples.setdefault(oddity.code, origin)
            line = f" line {oddity.line}" if oddity.line else ""
            self._log(logging.INFO, "%s%s: %s", robots_url(origin), line, printable(oddity.message))

    def site_rule(self, origin: str, site: SiteRule) -> None:
        if self._first_times.is_new(origin, site):
            self._log(logging.INFO, "%s: %s", origin, site_grounds(site))

    def _basis(self, snapshot: Snapshot) -> None:
        """Log the origin's new basis, with what happens next."""
        origin, record, now = snapshot.origin, snapshot.record, time.time()
        assert record
        self._count(f"basis_change_count/{snapshot.basis}")
        if snapshot.basis == "fresh":
            self._log(logging.INFO, "%s answers again, and requests follow it", robots_url(origin))
            if origin in self._stops:
                self._stops[origin] += ", reopened"
            return

        cause = failure(record.last_attempt)
        if snapshot.basis == "stopped":
            level, effect = logging.INFO, "no request goes to this origin"
            if self._config.dry_run:
                effect = "but for the dry run, no request would go to this origin"
            self._stop_count += 1
            if len(self._stops) < SUMMARY_ROWS or origin in self._stops:
                self._stops[origin] = cause
        elif snapshot.basis == "last_good" and record.last_good:
            age = duration(now - record.last_good.at)
            level, effect = logging.WARNING, f"requests follow the last good result, {age} old"
        else:
            level, effect = logging.WARNING, "requests go out as if there were no rules"
        self._log(
            level,
            "%s has been unreachable for %s (%s): %s. Next attempt in %s, if a request needs it.",
            robots_url(origin),
            duration(now - (record.outage_since or now)),
            cause,
            effect,
            self._next_attempt_in(record),
        )

    def _holding(self, record: Record, deadline: float) -> None:
        when = f"at {clock_time(deadline)}"
        if record.last_good:
            when = (
                "once the crawl has had nothing else to do for "
                f"{duration(self._config.holding.timeout)} ({when} at the earliest), or after a day"
            )
        self._log(
            logging.WARNING,
            "Holding requests: %s is unreachable (%s). Next attempt in %s. They are given up %s.",
            robots_url(record.origin),
            failure(record.last_attempt),
            self._next_attempt_in(record),
            when,
        )

    def _giving_up(self, why: Record | Pause, may_keep: bool) -> None:
        self._count("origins_given_up")
        if isinstance(why, Pause):
            cause = f"its pages have failed {why.pauses} times in a row ({printable(why.answer)})"
        else:
            cause = f"its robots.txt is unreachable ({failure(why.last_attempt)})"
        error = "SiteRefusing" if isinstance(why, Pause) else "RobotsUnreachable"
        fate = f"fail with {error}"
        if may_keep and self.can_resume:
            fate = "are kept for the resume, but direct downloads such as media files fail"
        self._log(logging.ERROR, "Giving up on %s: %s. Its requests %s.", why.origin, cause, fate)

    def _slowed(self, origin: str, delay: CrawlDelay, gap: float) -> None:
        if self._first_times.is_new("slowed", origin):
            self._log(
                logging.WARNING,
                "%s line %d %s%s slows this origin to at most %s pages a day. "
                "RFC9309_OBEY_CRAWL_DELAY = False turns that off.",
                robots_url(origin),
                delay.line,
                quoted(delay.text),
                f", cut to {gap:g} s by RFC9309_MAX_CRAWL_DELAY," if gap < delay.seconds else "",
                f"{DAY / gap:,.0f}",
            )

    def _throttled(self, origin: str, answer: str, rate: float | None) -> None:
        if self._config.dry_run:
            return
        self._count("pause_count")
        if rate is None:
            return
        if origin in self._rates or len(self._rates) < SUMMARY_ROWS:
            self._rates[origin] = rate
        if self._first_times.is_new("rate", origin):
            self._count_refusing(origin)
            self._log(
                logging.WARNING,
                "%s answers %s when it is asked too fast, so the crawl slows down to what it "
                "accepts: about %s so far. To set a pace and spare it the refusals, use "
                "`scrapy-rfc9309 site delay %s SECONDS`. %s",
                origin,
                printable(answer),
                rate_in_words(rate),
                origin,
                _ROTATING,
            )

    def _refusing(self, pause: Pause) -> None:
        origin, answer = pause.origin, printable(pause.answer)
        if pause.state == "over":
            self._log(logging.DEBUG, "%s serves its pages again", origin)
            return
        self._count_refusing(origin)
        if pause.state == "denied":
            effect = "That does not slow the crawl, and we never pay or log in by ourselves."
        elif self._config.dry_run:
            effect = "But for the dry run, its requests would pause."
        else:
            effect = (
                f"Its requests pause for {max(pause.until - time.time(), 0):.3g} s. Then one "
                "page is tried, and the pause doubles each time that fails, until the origin is "
                f"given up. {_ROTATING}"
            )
        hint = f" {_SIGNING}" if "challenge" in answer else ""
        level = logging.WARNING if self._first_times.is_new("paused", origin) else logging.DEBUG
        self._log(level, "%s answers pages with %s. %s%s", origin, answer, effect, hint)

    def _count_refusing(self, origin: str) -> None:
        if self._first_times.is_new("refusing", origin):
            self._count("dry_run/origins_refusing" if self._config.dry_run else "origins_refusing")

    def start_is_forbidden(self, first: Decision) -> None:
        assert first.verdict is not None
        self._log(
            logging.WARNING,
            "The crawl got no page, because robots.txt forbids its start requests: <%s> by %s %s",
            printable(first.url),
            first.robots_url,
            deciding_line(first.verdict),
        )

    def closing_slowly(self, waiting: list[Waiting]) -> None:
        """`waiting` are the direct downloads for which a closing crawl stays."""
        seconds = max((one.count * one.wait.gap for one in waiting), default=0.0)
        if seconds > _SLOW_CLOSE:
            self._log(
                logging.WARNING,
                "The close waits about %s for %d media file(s) or other download(s), as their "
                "sites are paced. A second Ctrl-C ends it at once, and loses them.",
                duration(seconds),
                sum(one.count for one in waiting),
            )

    def backing_off(self, limit: int, *, of_start_urls: bool = False) -> None:
        if self._first_times.is_new("backing off"):
            self._count("backed_off")
            self._log(
                logging.WARNING,
                "%d requests wait for their origins, so no more are taken until some have gone. "
                "None is dropped, but other sites may be slowed. %s",
                limit,
                "With SCHEDULER_PERSIST, scrapy-redis's scheduler has no such limit."
                if of_start_urls
                else "RFC9309_MAX_HELD sets that limit.",
            )

    def dropped_after_wait(self, url: str) -> None:
        self._count("dropped_after_wait")
        if self._first_times.is_new("dropped after a wait"):
            self._log(
                logging.WARNING,
                "A downloader middleware dropped <%s> after it had waited for its origin, and so "
                "sees it a second time. If that middleware drops the URLs that it has seen, have "
                "it note them in process_response, or use DUPEFILTER_CLASS.",
                printable(without_credentials(url)),
            )

    def scraper_is_full(self, size: int) -> None:
        if self._first_times.is_new("scraper is full"):
            self._log(
                logging.WARNING,
                "Pages that wait for their media files take up %.0f MB, so the whole crawl slows "
                "down until some have gone. A higher SCRAPER_SLOT_MAX_ACTIVE_SIZE, or from Scrapy "
                "2.20 RESPONSE_MAX_ACTIVE_SIZE, gives more room.",
                size / 1e6,
            )

    def close(self) -> None:
        if self._rates:
            rows = "".join(
                f"\n  {name}  {rate_in_words(rate)}" for name, rate in self._rates.items()
            )
            self._log(logging.INFO, "Origins that limit the rate, and what they accept:%s", rows)
        if self._oddities:
            rows = "".join(
                f"\n{count:>8}  {code}, such as {self._odd_examples[code]}"
                for code, count in self._oddities.most_common()
            )
            self._log(logging.INFO, "Origins whose rules could not be read, by cause:%s", rows)
        if self._stops and not self._config.dry_run:
            rows = "".join(f"\n  {origin} ({cause})" for origin, cause in self._stops.items())
            if self._stop_count > len(self._stops) == SUMMARY_ROWS:
                rows += f"\n  ... {self._stop_count} stops in all"
            self._log(logging.INFO, "Origins that were stopped:%s", rows)

    def _next_attempt_in(self, record: Record) -> str:
        now = time.time()
        return duration(self._config.policy.next_attempt(record, now) - now)

    def _count(self, stat: str) -> None:
        self._engine.stats.inc_value(f"robotstxt/{stat}")

    def _log(self, level: int, message: str, *values: object) -> None:
        logger.log(level, message, *values, extra={"spider": self._engine.crawler.spider})
