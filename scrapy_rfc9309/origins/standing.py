"""Where an origin stands at one moment: all that is needed to decide on its URLs."""

from collections.abc import Sequence
from dataclasses import dataclass

from scrapy_rfc9309.origins.decision import Decision, decide
from scrapy_rfc9309.origins.policy import Basis
from scrapy_rfc9309.origins.record import Record
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.robots import RobotsTxt, Verdict

NO_RULES = RobotsTxt.parse(b"")


@dataclass(frozen=True, slots=True)
class Standing:
    origin: str
    basis: Basis = "stopped"
    record: Record | None = None
    last_good_file: RobotsTxt = NO_RULES

    @property
    def robots(self) -> RobotsTxt:
        """The rules in force."""
        return self.last_good_file if self.basis in ("fresh", "last_good") else NO_RULES

    def verdict(self, url: str, agent: str, fallback_agents: Sequence[str]) -> Verdict | None:
        """None if no file has a say, because the origin is stopped or a site rule decides."""
        if self.basis in ("stopped", "site_rule"):
            return None
        return self.robots.check(url, agent, fallback_agents)

    def decide(
        self, url: str, agent: str, fallback_agents: Sequence[str], site: SiteRule | None = None
    ) -> Decision:
        verdict = self.verdict(url, agent, fallback_agents)
        return decide(url, agent, self.origin, self.record, self.basis, verdict, site=site)
