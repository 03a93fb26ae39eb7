"""Deciding on a URL, from what is known of its origin at one moment."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from scrapy_rfc9309.origins.decision import Decision, decide
from scrapy_rfc9309.origins.policy import Basis, uses_copy
from scrapy_rfc9309.origins.record import Fetch, Record
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.robots import RobotsTxt, Verdict
from scrapy_rfc9309.usage.sitemaps import is_way_to_pages
from scrapy_rfc9309.usage.values import NOTHING_SAID, Permissions, Statement, refusal

if TYPE_CHECKING:
    from scrapy_rfc9309.usage.tdmrep import TdmRep

NO_RULES = RobotsTxt.parse(b"")


@dataclass(frozen=True, slots=True)
class Snapshot:
    origin: str
    basis: Basis = "stopped"
    record: Record | None = None
    last_good_file: RobotsTxt = NO_RULES

    @property
    def last_good(self) -> Fetch | None:
        return self.record.last_good if self.record else None

    @property
    def robots(self) -> RobotsTxt:
        """The rules in force."""
        return self.last_good_file if uses_copy(self.basis) else NO_RULES


@dataclass(slots=True)
class Case:
    """All that a decision rests on. It is cheap to make, and is worked out only as far as asked."""

    url: str
    agent: str
    snapshot: Snapshot
    fallback_agents: tuple[str, ...] = ()
    site: SiteRule | None = None
    sent_as: str | None = None  # the URL on the wire, if the download handler respells it
    purposes: tuple[str, ...] = ()
    tdmrep: "TdmRep | None" = None
    is_sitemap: bool = False  # by the spider's word
    _matched: Verdict | None = field(default=None, init=False)
    _said: Permissions | None = field(default=None, init=False)

    def take_over(self, earlier: "Case") -> "Case":
        """Spare the URL a second match against the same version of the rules."""
        if earlier.snapshot.robots is self.snapshot.robots and earlier.sent_as == self.sent_as:
            self._matched, self._said = earlier._matched, earlier._said
        return self

    def decide(self) -> Decision:
        known, verdict = self.snapshot, self._verdict()
        decision = decide(
            self.url, self.agent, known.origin, known.record, known.basis, verdict, site=self.site
        )
        refused = self._refusal() if verdict else None
        return decision if refused is None else replace(decision, refusal=refused)

    def is_allowed(self) -> bool:
        """The same as `decide().allowed`, at a fraction of the cost."""
        if verdict := self._verdict():
            return self._refusal() is None
        return verdict is None and self.decide().allowed

    def said_in_robots_txt(self) -> Permissions:
        if self._said is None:
            robots = self.snapshot.robots
            self._said = robots.permissions(self.url, self.agent, self.fallback_agents)
        return self._said

    def said_in_tdmrep(self) -> Permissions:
        return self.tdmrep.permissions(self.url) if self.tdmrep else NOTHING_SAID

    def is_way_to_pages(self) -> bool:
        """Whether the URL is robots.txt or a sitemap, whose fetch no statement about use stops."""
        return self.is_sitemap or is_way_to_pages(self.url, self.snapshot.robots)

    def _verdict(self) -> Verdict | None:
        if self.snapshot.basis in ("stopped", "site_rule"):
            return None
        if self._matched is None:
            check = self.snapshot.robots.check
            self._matched = check(self.url, self.agent, self.fallback_agents)
            if self.sent_as and self._matched:
                on_the_wire = check(self.sent_as, self.agent, self.fallback_agents)
                self._matched = self._matched if on_the_wire else on_the_wire
        return self._matched

    def _refusal(self) -> Statement | None:
        if not self.purposes:
            return None
        refused = refusal(self.said_in_robots_txt(), self.purposes)
        if refused is None:
            refused = refusal(self.said_in_tdmrep(), self.purposes)
        return None if refused is None or self.is_way_to_pages() else refused
