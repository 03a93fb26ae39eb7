"""What the store knows of one URL: its skips, or else what the stored copy would decide."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter

from w3lib.url import safe_url_string

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.agents import Agent
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report.fetched_file import Sent, latest_requests
from scrapy_rfc9309.explain.report.reading import Answer, Reading, overrules, stored_file
from scrapy_rfc9309.explain.report.standing import Standing, standing_of, stored_reading
from scrapy_rfc9309.explain.report.status import runs_of, waiting_in_words
from scrapy_rfc9309.explain.report.words import in_letters, local_time
from scrapy_rfc9309.explain.sites import StoredSites
from scrapy_rfc9309.origins.decision import Decision, Skip
from scrapy_rfc9309.origins.record import Fetch, Record
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.snapshot import NO_RULES
from scrapy_rfc9309.origins.timeline import Unknown, in_force
from scrapy_rfc9309.robots import RobotsTxt, product_token
from scrapy_rfc9309.runs import Run, Waiting
from scrapy_rfc9309.stores.protocol import Store

_NEIGHBOURS = 3
_TO_THE_SECOND = "%Y-%m-%d %H:%M:%S %Z"

Excerpt = dict[int, str]  # lines by number


@dataclass(frozen=True, slots=True)
class Recorded:
    skip: Skip
    excerpt: Excerpt  # of the version then in force
    newest: Answer | None  # by the newest good result, where its rules are what would decide
    fetch: Fetch | None  # behind the decision, if the store still knows
    later_run: Run | None  # the spider's latest, if the skip is older

    @property
    def decides_otherwise(self) -> bool:
        then = self.skip.decision
        return self.newest is not None and self.newest.decision.allowed != then.allowed


@dataclass(frozen=True, slots=True)
class Explanation:
    url: str
    skips: list[Recorded] = field(default_factory=list)  # newest first
    dry_runs: list[Recorded] = field(default_factory=list)
    stored: Answer | None = None  # if there is no skip
    excerpt: Excerpt = field(default_factory=dict)  # of the file behind `stored`
    standing: Standing | None = None
    other_crawlers: list[str] = field(default_factory=list)  # with results of their own
    unknown: str | None = None  # why there is nothing to say
    waiting: list[tuple[Run, Waiting]] = field(default_factory=list)  # for its origin, now
    undated_site: SiteRule | None = None  # today's rule, if the store does not know that of then
    recovered: list[Skip] = field(default_factory=list)  # failures that their runs made good
    earlier_failures: list[Skip] = field(default_factory=list)  # before their spiders' latest runs
    sent: Sent | None = None  # by RFC9309_FETCHED_FILE


@dataclass(frozen=True)
class Explainer:
    project: Project
    store: Store
    now: float
    agent: str | None = None  # only this crawler's skips, and the crawler to decide for
    at: float | None = None  # decide by the version in force then, and leave the skips aside

    @cached_property
    def _runs(self) -> list[Run]:
        return runs_of(self.store, self.project.spider, self.now)

    @cached_property
    def _waiting(self) -> list[tuple[Run, Waiting]]:
        return [(run, one) for run in self._runs for one in run.waiting]

    @cached_property
    def _sites_then(self) -> StoredSites:
        return StoredSites(self.store, self.project.spider, self.at)

    def explain(self, typed: str) -> Explanation:
        return self.explain_all([typed])[0]

    def explain_all(self, typed: Sequence[str]) -> list[Explanation]:
        found = [self._by_store(one) for one in typed]
        if (path := self.project.fetched_file) is None:
            return found
        sent = latest_requests(path, [one.url for one in found], self.project.spider)
        return [replace(one, sent=sent.get(one.url)) for one in found]

    def _by_store(self, typed: str) -> Explanation:
        # Escaped once more, as a Request has it.
        forms = [self._look_up(safe_url_string(url)) for url in inputs.urls_of(typed)]
        url, skips, records = max(forms, key=lambda form: _knowledge(*form[1:]))
        origin = inputs.origin_in(url)
        earlier = [skip for skip in skips if skip.cause == "failed" and self._is_history(skip)]
        real = [
            skip
            for skip in skips
            if skip.cause not in ("dry_run", "recovered") and skip not in earlier
        ]
        here = (skip.decision.agent for skip in skips if skip.origin == origin)
        wanted = self.agent or next(here, None)
        record = self.project.record_among(records, wanted)
        agent = self.project.agent_named(self.agent) if self.agent else self.project.agent(record)
        if self.at is not None:
            return self._explain_past(url, record, agent, self.at)

        if wanted and not self.agent:
            agent = self.project.crawling_as(wanted)
        reading = stored_reading(self.project, self.store, origin, record, self.now, agent)
        known = record is not None or reading.overruled
        waiting = [pair for pair in self._waiting if pair[1].origin == origin]
        if not (known or skips):
            nothing = f"no skip of {in_letters(url)} is on record, and no robots.txt of {origin}"
            unknown = "; ".join(
                [
                    nothing,
                    *(waiting_in_words(*pair) for pair in waiting),
                    "`check` asks the live site",
                ]
            )
            return Explanation(url, unknown=unknown, waiting=waiting)
        stored = reading.answer(url) if known and not real else None
        crawler = record.crawler if record else product_token(agent.name)
        return Explanation(
            url,
            skips=[self._recorded(skip) for skip in real],
            dry_runs=[self._recorded(skip) for skip in skips if skip.cause == "dry_run"],
            stored=stored,
            excerpt=_excerpt(reading.robots, stored.decision) if stored else {},
            standing=standing_of(reading, self.store, crawler, self.now) if known else None,
            other_crawlers=[other.crawler for other in records if other is not record],
            waiting=waiting,
            recovered=[skip for skip in skips if skip.cause == "recovered"],
            earlier_failures=earlier,
        )

    def _later_run(self, skip: Skip) -> Run | None:
        later = (run for run in self._runs if run.spider == skip.spider and run.started > skip.at)
        return next(later, None)

    def _is_history(self, failure: Skip) -> bool:
        """A resumed job still answers for the failures of its earlier parts."""
        later = self._later_run(failure)
        return later is not None and failure.run not in later.ids

    def _look_up(self, url: str) -> tuple[str, list[Skip], list[Record]]:
        skips = [
            skip
            for skip in (self.store.skips_of(url) if self.at is None else ())
            if self.project.spider in (None, skip.spider)
            and (not self.agent or skip.crawler == product_token(self.agent))
        ]
        return url, skips, self.store.records(inputs.origin_in(url))

    def _recorded(self, skip: Skip) -> Recorded:
        project, then, newest = self.project, skip.decision, None
        record = project.record_among(self.store.records(skip.origin), then.agent)
        if (
            record
            and record.last_good
            and then.refusal is None
            and not then.answer
            and then.basis != "site_rule"
        ):
            agent = project.crawling_as(then.agent)
            reading = stored_reading(project, self.store, skip.origin, record, self.now, agent)
            fresh = project.policy.as_recorded(record).basis(record, record.last_attempt.at)
            reading = replace(
                reading, site=None, basis="fresh" if fresh == "fresh" else "last_good"
            )
            newest = reading.answer(then.url)
        excerpt = _excerpt(stored_file(self.store, skip.origin, then), then)
        fetch = self._fetch_behind(then, record) if record else None
        return Recorded(skip, excerpt, newest, fetch, self._later_run(skip))

    def _fetch_behind(self, then: Decision, record: Record) -> Fetch | None:
        """The store keeps no fetch that changed nothing, so the nearest one like it stands in."""
        result, at = attrgetter("outcome", "status", "error", "version"), then.fetched_at or 0
        kept = record.last_attempt, *self.store.versions(record.origin, record.crawler)
        alike = (fetch for fetch in kept if result(fetch) == result(then))
        return min(alike, key=lambda fetch: abs(fetch.at - at), default=None)

    def _explain_past(
        self, url: str, record: Record | None, agent: Agent, at: float
    ) -> Explanation:
        origin = inputs.origin_in(url)
        lead = f"the store cannot know what was in force for {origin} at {_exactly(at)}"
        sites = self._sites_then
        site = sites.orders.tighten(origin, sites.used_by_runs(origin))
        if overrules(site):
            reading = Reading(self.project, agent, NO_RULES, origin, None, "stopped", site)
            return Explanation(url, stored=reading.answer(url))
        if record is None:
            return Explanation(url, unknown=f"{lead}: it has no robots.txt of that origin")
        timeline = self.store.timeline(origin, record.crawler)
        then = in_force(record, timeline, at, self.project.policy)
        if isinstance(then, Unknown):
            return Explanation(url, unknown=f"{lead}: {_why_unknown(then)}")
        robots = stored_file(self.store, origin, then.fetch) or NO_RULES
        reading = Reading(self.project, agent, robots, origin, then.record, then.basis, site)
        stored, today = reading.answer(url), self.project.site_rule(origin, as_crawled=True)
        undated = today if today and not (today.by or sites.knows_settings) else None
        excerpt = _excerpt(robots, stored.decision)
        return Explanation(url, stored=stored, excerpt=excerpt, undated_site=undated)


def _knowledge(skips: list[Skip], records: list[Record]) -> tuple[bool, bool, bool]:
    return bool(skips), any(record.last_good for record in records), bool(records)


def _why_unknown(unknown: Unknown) -> str:
    reason = {
        "before": "its oldest version is younger than that",
        "gap": "its copy had expired, and no crawl had fetched the file again",
        "not_kept": "it has not kept that stretch of time",
    }[unknown.reason]
    known = [f"until {_exactly(unknown.since)}"] if unknown.since else []
    known += [f"from {_exactly(unknown.until)}"] if unknown.until else []
    return f"{reason}. It knows the time {' and '.join(known)}" if known else reason


def _exactly(timestamp: float) -> str:
    return local_time(timestamp, _TO_THE_SECOND)


def deciding_line(decision: Decision) -> int | None:
    if decision.answer:
        return None
    if decision.refusal is not None:
        return decision.refusal.line
    verdict = decision.verdict
    return verdict.rule.line if verdict is not None and verdict.rule else None


def group_line(decision: Decision) -> int | None:
    verdict = decision.verdict
    if verdict is None or verdict.group is None or decision.refusal is not None or decision.answer:
        return None
    return verdict.group.line


def _excerpt(robots: RobotsTxt | None, decision: Decision) -> Excerpt:
    group = group_line(decision)
    centre = deciding_line(decision) or group
    if robots is None or centre is None:
        return {}
    lines = robots.lines
    numbers = {group or centre, *range(centre - _NEIGHBOURS, centre + _NEIGHBOURS + 1)}
    return {number: lines[number - 1] for number in sorted(numbers) if 0 < number <= len(lines)}
