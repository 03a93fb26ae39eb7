"""How things stand with an origin for one crawler, by the store."""

from dataclasses import dataclass

from scrapy_rfc9309.explain.agents import Agent
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report.outage import outage_in_words
from scrapy_rfc9309.explain.report.pauses import in_force, pause_in_words
from scrapy_rfc9309.explain.report.reading import Notes, Reading, overrules, stored_file
from scrapy_rfc9309.explain.report.spiders import Rate, Spiders, spiders_of
from scrapy_rfc9309.explain.report.words import STATUSES, counted, local_time, sentence, some_names
from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.policy import Basis, uses_copy
from scrapy_rfc9309.origins.record import Fetch, Record
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.snapshot import NO_RULES
from scrapy_rfc9309.origins.wording import answer_in_words, rate_in_words, site_grounds
from scrapy_rfc9309.robots import product_token
from scrapy_rfc9309.runs import Loss
from scrapy_rfc9309.stores.protocol import Key, Store
from scrapy_rfc9309.stores.skip_kinds import skip_counts


@dataclass(frozen=True, slots=True)
class Standing:
    origin: str
    crawler: str
    record: Record | None  # None if robots.txt was never fetched, as for a blocked site
    basis: Basis
    fetch_due: bool
    outage: str | None
    notes: Notes
    refusal: Pause | None  # while its pages refuse
    troubles: tuple[str, ...]  # that refusal, and a challenge, in words
    rate: Rate | None
    failed: dict[str, list[Loss]]  # in each spider's latest run
    exceptions: dict[SiteRule, list[str]]  # rules of only some of the crawler's spiders

    @property
    def fetch(self) -> Fetch | None:
        return self.record.last_attempt if self.record else None

    @property
    def tone(self) -> str:
        return tone_of(self.notes.site, self.record)

    @property
    def status(self) -> str:
        return STATUSES[self.tone]

    @property
    def is_blocked_for_any(self) -> bool:
        return self.tone == "blocked" or any(rule.block for rule in self.exceptions)

    @property
    def failed_pages(self) -> int:
        return sum(loss.count for losses in self.failed.values() for loss in losses)

    def remarks(self, *, dry_run: bool = False) -> list[str]:
        """What is out of the ordinary."""
        unless = " A dry run stops nothing." if dry_run and self.basis == "stopped" else ""
        outage = [self.outage + unless] if self.outage else []
        rate = [_accepted_in_words(self.rate)] if self.rate else []
        exceptions = [
            f"Only for {some_names('spider', spiders)}, {site_grounds(rule)}."
            for rule, spiders in self.exceptions.items()
        ]
        failed = [_failures_in_words(spider, losses) for spider, losses in self.failed.items()]
        return [*outage, *self.troubles, *rate, *failed, *self.notes.warnings, *exceptions]


def tone_of(site: SiteRule | None, record: Record | None) -> str:
    """The last fetch's outcome, or what stands in its place."""
    if site and overrules(site):
        return "blocked" if site.block else "exempt"
    return record.last_attempt.outcome if record else "unasked"


def site_of(spiders: Spiders, store: Store, key: Key, record: Record | None) -> SiteRule | None:
    origin, crawler = key
    site = spiders.site(origin, crawler, was_asked=record is not None).rule
    if site or record:
        return site
    # Crawls of format 2 recorded no run, so only their skips tell of their settings.
    skips = (skip for skip, _ in skip_counts(store, origin) if skip.crawler == crawler)
    recorded = (skip.decision.site for skip in skips if not skip.run)
    return next(filter(None, recorded), None)


def stored_reading(
    project: Project,
    store: Store,
    origin: str,
    record: Record | None,
    now: float,
    agent: Agent | None = None,
) -> Reading:
    """By default, as the crawler that fetched it reads it."""
    if agent is None:
        agent = project.crawling_as(record.last_attempt.agent) if record else project.agent()
    key = origin, product_token(agent.name)
    site = site_of(spiders_of(project, store, now), store, key, record)
    if record is None:
        return Reading(project, agent, NO_RULES, origin, None, "stopped", site)
    robots = stored_file(store, origin, record.last_good) or NO_RULES
    # The policy also says `stopped` when a fetch is merely due, and that is no outage.
    when = now if record.outage_goes_on(now) else record.last_attempt.at
    basis = project.policy.as_recorded(record).basis(record, when)
    return Reading(project, agent, robots, origin, record, basis, site)


def crawlers_reading(
    project: Project, store: Store, key: Key, record: Record | None, now: float
) -> Reading:
    """As the key's crawler reads it, also if that has never fetched the file."""
    origin, crawler = key
    agent = None if record else project.crawling_as(crawler)
    return stored_reading(project, store, origin, record, now, agent)


def standing_of(reading: Reading, store: Store, crawler: str, now: float) -> Standing:
    origin, record, notes = reading.origin, reading.record, reading.notes
    spiders = spiders_of(reading.project, store, now)
    pause = None if tone_of(notes.site, record) == "blocked" else store.pause(origin)
    troubles = [pause_in_words(pause, spiders, now)] if pause and pause.state != "over" else []
    basis, is_due, outage = reading.basis, True, None
    if reading.overruled:
        basis, is_due = "site_rule", False
    elif record:
        policy = reading.project.policy.as_recorded(record)
        is_due = policy.next_attempt(record, now) <= now
        outage = outage_in_words(policy, record, now)
        if record.last_attempt.challenge:
            outage = None if basis == "last_good" else outage
            troubles.insert(0, _challenge_in_words(record, basis))
    return Standing(
        origin=origin,
        crawler=crawler,
        record=record,
        basis=basis,
        fetch_due=is_due,
        outage=outage,
        notes=notes,
        refusal=in_force(pause, spiders, now),
        troubles=tuple(troubles),
        failed=spiders.failed(origin, crawler),
        rate=spiders.rate(origin, crawler),
        exceptions=spiders.site(origin, crawler, was_asked=record is not None).exceptions,
    )


def _accepted_in_words(rate: Rate) -> str:
    pages = rate_in_words(rate.pages_a_second)
    return f"The site accepts about {pages}, as the latest run of {rate.spider} found."


def _failures_in_words(spider: str, losses: list[Loss]) -> str:
    pages = counted(sum(loss.count for loss in losses), "page")
    lead = f"For {losses[0].count:,} of them, " if losses[1:] else ""
    what = sentence(lead + answer_in_words(losses[0].detail))
    return f"{pages} failed in the latest run of {spider}. {what}"


def _challenge_in_words(record: Record, basis: Basis) -> str:
    attempt, good = record.last_attempt, record.last_good
    what = f"{attempt.challenge} put a challenge in place of robots.txt (HTTP {attempt.status})."
    if good and not good.challenge and uses_copy(basis):
        return f"{what} The result of {local_time(good.at)} stays in force."
    return f"{what} The site's rules are unknown, so the status decides."


def stored_standing(project: Project, store: Store, record: Record, now: float) -> Standing:
    reading = stored_reading(project, store, record.origin, record, now)
    return standing_of(reading, store, record.crawler, now)
