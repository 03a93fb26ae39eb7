"""How things stand with an origin for one crawler, by the store."""

from dataclasses import dataclass

from scrapy_rfc9309.explain.agents import Agent
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report.outage import outage_in_words
from scrapy_rfc9309.explain.report.reading import Notes, Reading, overrules, stored_file
from scrapy_rfc9309.explain.report.status import refusal_in_words
from scrapy_rfc9309.explain.report.words import STATUSES, local_time
from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.policy import Basis, uses_copy
from scrapy_rfc9309.origins.record import Fetch, Record
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.snapshot import NO_RULES
from scrapy_rfc9309.stores.protocol import Store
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
    refusal: Pause | None = None  # while its pages refuse
    troubles: tuple[str, ...] = ()  # that refusal, and a challenge, in words

    @property
    def fetch(self) -> Fetch | None:
        return self.record.last_attempt if self.record else None

    @property
    def tone(self) -> str:
        return tone_of(self.notes.site, self.record)

    @property
    def status(self) -> str:
        return STATUSES[self.tone]

    def remarks(self, *, dry_run: bool = False) -> list[str]:
        """What is out of the ordinary."""
        unless = " A dry run stops nothing." if dry_run and self.basis == "stopped" else ""
        outage = [self.outage + unless] if self.outage else []
        return [*outage, *self.troubles, *self.notes.warnings]


def tone_of(site: SiteRule | None, record: Record | None) -> str:
    """The last fetch's outcome, or what stands in its place."""
    if site and overrules(site):
        return "blocked" if site.block else "exempt"
    return record.last_attempt.outcome if record else "unasked"


def site_of(project: Project, store: Store, origin: str, record: Record | None) -> SiteRule | None:
    site = project.site_rule(origin, as_crawled=True)
    if site or record:
        return site
    # Crawls of format 2 recorded no run, so only their skips tell of their settings.
    recorded = (skip.decision.site for skip, _ in skip_counts(store, origin) if not skip.run)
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
    site = site_of(project, store, origin, record)
    if record is None:
        return Reading(project, agent or project.agent(), NO_RULES, origin, None, "stopped", site)
    agent = agent or project.crawling_as(record.last_attempt.agent)
    robots = stored_file(store, origin, record.last_good) or NO_RULES
    # The policy also says `stopped` when a fetch is merely due, and that is no outage.
    when = now if record.outage_goes_on(now) else record.last_attempt.at
    basis = project.policy.as_recorded(record).basis(record, when)
    return Reading(project, agent, robots, origin, record, basis, site)


def standing_of(reading: Reading, store: Store, crawler: str, now: float) -> Standing:
    origin, record, notes = reading.origin, reading.record, reading.notes
    refusal = store.pause(origin)
    if (refusal and refusal.state == "over") or tone_of(notes.site, record) == "blocked":
        refusal = None
    troubles: tuple[str, ...] = (refusal_in_words(refusal, now),) if refusal else ()
    if record is None or reading.overruled:
        basis, due = "site_rule" if reading.overruled else reading.basis, not reading.overruled
        return Standing(origin, crawler, record, basis, due, None, notes, refusal, troubles)
    policy = reading.project.policy.as_recorded(record)
    due, outage = policy.next_attempt(record, now) <= now, outage_in_words(policy, record, now)
    if record.last_attempt.challenge:
        outage = None if reading.basis == "last_good" else outage
        troubles = (_challenge_in_words(record, reading.basis), *troubles)
    return Standing(origin, crawler, record, reading.basis, due, outage, notes, refusal, troubles)


def _challenge_in_words(record: Record, basis: Basis) -> str:
    attempt, good = record.last_attempt, record.last_good
    what = f"{attempt.challenge} put a challenge in place of robots.txt (HTTP {attempt.status})."
    if good and not good.challenge and uses_copy(basis):
        return f"{what} The result of {local_time(good.at)} stays in force."
    return f"{what} The site's rules are unknown, so the status decides."


def stored_standing(project: Project, store: Store, record: Record, now: float) -> Standing:
    reading = stored_reading(project, store, record.origin, record, now)
    return standing_of(reading, store, record.crawler, now)
