"""Deciding on a copy of robots.txt, stored or just fetched, the way a crawl does."""

from dataclasses import dataclass

from scrapy_rfc9309.explain.agents import Agent
from scrapy_rfc9309.origins.decision import Decision, decide
from scrapy_rfc9309.origins.policy import Basis, Policy
from scrapy_rfc9309.origins.record import Record
from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.stores.protocol import Store, StoreError

NO_RULES = RobotsTxt.parse(b"")


@dataclass(frozen=True, slots=True)
class Copy:
    record: Record
    robots: RobotsTxt  # of the last good result; empty if that is no file, or there is none

    def decide(self, url: str, agent: Agent, basis: Basis) -> Decision:
        verdict = None
        if basis != "stopped":
            verdict = agent.check(NO_RULES if basis == "no_rules" else self.robots, url)
        return decide(url, agent.name, self.record.origin, self.record, basis, verdict)


def basis_shown(policy: Policy, record: Record, now: float) -> Basis:
    """The basis now in an outage, and otherwise at the last attempt.

    The policy also says `stopped` when a fetch is merely due, and that is no outage.
    """
    return policy.basis(record, now if record.outage_goes_on(now) else record.last_attempt.at)


def stored_file(store: Store, origin: str, version: str | None) -> RobotsTxt | None:
    """One version of the file, if there was a file and it is still kept."""
    body = store.body(origin, version) if version else None
    return None if body is None else RobotsTxt.parse(body)


def good_version(record: Record) -> str | None:
    return record.last_good.version if record.last_good else None


def stored_copy(store: Store, record: Record) -> Copy:
    version = good_version(record)
    robots = stored_file(store, record.origin, version)
    if version and robots is None:
        raise StoreError(f"{store.name} has lost the file of {record.origin}: refresh it")
    return Copy(record, robots or NO_RULES)


def newest_record(store: Store, origin: str) -> Record | None:
    return max(store.records(origin), key=lambda record: record.last_attempt.at, default=None)
