"""One robots.txt as one crawler reads it, be it stored, just fetched, or given by the user."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from scrapy_rfc9309.explain.agents import Agent
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.pace import Pace, pace_of
from scrapy_rfc9309.explain.report.uses import uses_in
from scrapy_rfc9309.origins.decision import Decision
from scrapy_rfc9309.origins.oddities import oddity_of
from scrapy_rfc9309.origins.policy import Basis, uses_copy
from scrapy_rfc9309.origins.record import Fetch, Record
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.snapshot import NO_RULES, Case, Snapshot
from scrapy_rfc9309.origins.wording import site_grounds, statement_grounds, verdict_grounds
from scrapy_rfc9309.robots import Oddity, RobotsTxt, Rule
from scrapy_rfc9309.robots.tally import Tally
from scrapy_rfc9309.stores.protocol import Store, StoreError
from scrapy_rfc9309.usage.values import NOTHING_SAID, Permissions, Statement, refusal

if TYPE_CHECKING:
    from scrapy_rfc9309.usage.tdmrep import TdmRep


@dataclass(frozen=True, slots=True)
class Notes:
    """What holds for every URL of the origin."""

    site: SiteRule | None
    oddity: Oddity | None
    truncated: bool
    pace: Pace | None

    @property
    def warnings(self) -> list[str]:
        told = [
            self.site and words.sentence(site_grounds(self.site)),
            self.oddity and self.oddity.message,
        ]
        return [text for text in (*told, self.truncated and words.CUT) if text]


@dataclass(frozen=True, slots=True)
class Page:
    """What came of asking for the page itself, or for tdmrep.json."""

    url: str  # after redirects
    status: int | None
    problem: str | None  # why it was not read


@dataclass(frozen=True, slots=True)
class Answer:
    decision: Decision
    agent: Agent
    fetch: Fetch | None  # that the decision rests on
    notes: Notes
    permissions: Permissions
    page: Page | None = None
    purposes: tuple[str, ...] = ()  # of RFC9309_PURPOSE, if that applies to the agent
    tdmrep: Page | None = None
    unasked: str | None = None  # why robots.txt was not asked for

    @property
    def unread(self) -> list[str]:
        """What may hold a refusal that the answer does not know of."""
        asked = {"page": self.page, "tdmrep.json": self.tdmrep}
        return [name for name, got in asked.items() if got and got.problem and self.decision]

    @property
    def word(self) -> str:
        return words.verdict_word(self.decision)

    @property
    def because(self) -> str:
        verdict, site = self.decision.verdict, self.decision.site
        if site and self.decision.basis == "site_rule":
            return site_grounds(site)
        if self.decision.refusal is not None:
            setting = f"RFC9309_PURPOSE has {', '.join(self.purposes)}"
            return f"{statement_grounds(self.decision.refusal)}, and {setting}"
        if self.unasked:
            return f"robots.txt was not fetched, as {self.unasked}"
        if self.fetch and self.fetch.outcome != "fetched":
            return words.fetch_result("robots.txt", self.fetch)
        return (
            "robots.txt is unreachable"
            if verdict is None
            else words.in_letters(verdict_grounds(verdict))
        )


@dataclass(frozen=True)
class Reading:
    project: Project
    agent: Agent
    robots: RobotsTxt = NO_RULES  # of the last good result; empty if that is no file
    origin: str = ""  # none for a file that the user gave
    record: Record | None = None
    basis: Basis = "fresh"
    site: SiteRule | None = None
    tdmrep: "TdmRep | None" = None
    tdmrep_fetch: Page | None = None
    unasked: str | None = None  # why there is no record

    @classmethod
    def just_fetched(cls, project: Project, agent: Agent, record: Record, body: bytes) -> "Reading":
        basis = project.policy.basis(record, record.last_attempt.at)
        return cls(project, agent, RobotsTxt.parse(body), record.origin, record, basis)

    def said_of(self, url: str) -> tuple[Permissions, Permissions]:
        """What robots.txt and tdmrep.json say about use."""
        robots = self.robots if uses_copy(self.basis) and not self.overruled else NO_RULES
        in_tdmrep = self.tdmrep.permissions(url) if self.tdmrep else NOTHING_SAID
        return self.agent.permissions(robots, url), in_tdmrep

    @property
    def overruled(self) -> bool:
        return overrules(self.site)

    @cached_property
    def notes(self) -> Notes:
        agent, robots = self.agent, NO_RULES if self.overruled else self.robots
        asked = robots.pace(agent.name, agent.fallbacks)
        # The project's settings say nothing of other people's crawlers.
        longest = float("inf") if agent.foreign else self.project.longest_delay
        good = None if self.overruled or not uses_copy(self.basis) else self._good_fetch
        oddity = oddity_of(good, robots, agent.name, agent.fallbacks) if good else None
        return Notes(self.site, oddity, robots.truncated, pace_of(asked, self.site, longest))

    @property
    def _good_fetch(self) -> Fetch | None:
        """For a file that the user gave, one that stands in."""
        return self.record.last_good if self.record else Fetch("fetched", 0)

    def answer(
        self, url: str, on_page: Permissions | None = None, page: Page | None = None
    ) -> Answer:
        """`on_page` is all that the site says about use, if the page has been read."""
        basis, record = ("site_rule", None) if self.overruled else (self.basis, self.record)
        fetch = None
        if record:
            fetch = record.last_good if uses_copy(basis) else record.last_attempt
        if fetch and fetch.version and self.robots is NO_RULES:
            raise StoreError(f"the store has lost that robots.txt of {self.origin}")
        agent, snapshot = self.agent, Snapshot(self.origin, basis, record, self.robots)
        purposes = () if agent.foreign or self.overruled else self.project.purposes
        case = Case(
            url, agent.name, snapshot, agent.fallbacks, self.site, None, purposes, self.tdmrep
        )
        decision = case.decide()
        if on_page is None:
            said = Tally()
            for permissions in self.said_of(url):
                said.add_all(permissions)
            on_page = said.permissions()
        elif decision.allowed and not case.is_way_to_pages():
            decision = replace(decision, refusal=refusal(on_page, purposes))
        unasked = None if record else self.unasked
        return Answer(
            decision, agent, fetch, self.notes, on_page, page, purposes, self.tdmrep_fetch, unasked
        )

    def escapes(self, answer: Answer) -> list[Rule | Statement]:
        """What the groups for * forbid, and the agent is spared by having a group of its own."""
        url, verdict = answer.decision.url, answer.decision.verdict
        if not verdict or verdict.group is None:
            return []
        of_everyone = self.robots.check(url, "")
        if of_everyone.group is None or of_everyone.group == verdict.group:
            return []
        rule = None if of_everyone.allowed or verdict.rule else of_everyone.rule
        spoken_of = {use.name for use in uses_in(answer.permissions)}
        refusals = {
            use.statement.line: use.statement
            for use in uses_in(self.robots.permissions(url, ""))
            if not use.statement.allowed and use.name not in spoken_of
        }
        return [*([rule] if rule else []), *refusals.values()]


def overrules(site: SiteRule | None) -> bool:
    """Whether RFC9309_SITES decides, and robots.txt has no say."""
    return site is not None and (site.block or not site.obey)


def stored_file(store: Store, origin: str, fetch: Fetch | Decision | None) -> RobotsTxt | None:
    """The version that a fetch brought, if that was a file and it is still kept."""
    body = store.body(origin, fetch.version) if fetch is not None and fetch.version else None
    return None if body is None else RobotsTxt.parse(body)
