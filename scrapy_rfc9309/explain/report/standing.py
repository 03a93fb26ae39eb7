"""How things stand with an origin for one crawler, by the store."""

from dataclasses import dataclass

from scrapy_rfc9309.explain.agents import Agent
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report.outage import outage_in_words
from scrapy_rfc9309.explain.report.reading import Notes, Reading, stored_file
from scrapy_rfc9309.explain.report.words import OUTCOMES
from scrapy_rfc9309.origins.policy import Basis
from scrapy_rfc9309.origins.record import Fetch, Record
from scrapy_rfc9309.origins.snapshot import NO_RULES
from scrapy_rfc9309.stores.protocol import Store

_STATUSES = OUTCOMES | {"blocked": "Blocked", "exempt": "Exempt", "unasked": "Not fetched"}


@dataclass(frozen=True, slots=True)
class Standing:
    origin: str
    crawler: str
    record: Record | None  # None if robots.txt was never fetched, as for a blocked site
    basis: Basis
    fetch_due: bool
    outage: str | None
    notes: Notes

    @property
    def fetch(self) -> Fetch | None:
        return self.record.last_attempt if self.record else None

    @property
    def tone(self) -> str:
        """The last fetch's outcome, or what stands in its place."""
        if self.notes.site and self.basis == "site_rule":
            return "blocked" if self.notes.site.block else "exempt"
        return self.fetch.outcome if self.fetch else "unasked"

    @property
    def status(self) -> str:
        return _STATUSES[self.tone]

    def remarks(self, *, dry_run: bool = False) -> list[str]:
        """What is out of the ordinary."""
        unless = " A dry run stops nothing." if dry_run and self.basis == "stopped" else ""
        return [*([self.outage + unless] if self.outage else []), *self.notes.warnings]


def stored_reading(
    project: Project,
    store: Store,
    origin: str,
    record: Record | None,
    now: float,
    agent: Agent | None = None,
) -> Reading:
    """By default, as the crawler that fetched it reads it."""
    site = project.site_rule(origin)
    if record is None:
        # The crawl that blocked the site may have had other settings than this command.
        recorded = (skip.decision.site for skip, _ in store.skip_counts(origin))
        site = site or next(filter(None, recorded), None)
        return Reading(project, agent or project.agent(), NO_RULES, origin, None, "stopped", site)
    agent = agent or project.crawling_as(record.last_attempt.agent)
    robots = stored_file(store, origin, record.last_good) or NO_RULES
    # The policy also says `stopped` when a fetch is merely due, and that is no outage.
    when = now if record.outage_goes_on(now) else record.last_attempt.at
    basis = project.policy.as_recorded(record).basis(record, when)
    return Reading(project, agent, robots, origin, record, basis, site)


def standing_of(reading: Reading, crawler: str, now: float) -> Standing:
    origin, record = reading.origin, reading.record
    if record is None or reading.overruled:
        basis = "site_rule" if reading.overruled else reading.basis
        return Standing(origin, crawler, record, basis, not reading.overruled, None, reading.notes)
    policy = reading.project.policy.as_recorded(record)
    due, outage = policy.next_attempt(record, now) <= now, outage_in_words(policy, record, now)
    return Standing(origin, crawler, record, reading.basis, due, outage, reading.notes)


def stored_standing(project: Project, store: Store, record: Record, now: float) -> Standing:
    reading = stored_reading(project, store, record.origin, record, now)
    return standing_of(reading, record.crawler, now)
