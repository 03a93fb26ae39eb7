"""Phrases that the terminal and the pages share."""

from dataclasses import replace
from datetime import datetime

from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.origins.policy import Policy
from scrapy_rfc9309.origins.record import Fetch, Record
from scrapy_rfc9309.origins.wording import duration, failure
from scrapy_rfc9309.robots import SIZE_LIMIT, Verdict

CUT = "The file is longer than 500 KiB. Lines past that limit do not count."
OUTCOMES = {"fetched": "Fetched", "missing": "Not found", "unreachable": "Unreachable"}
CAUSES = {
    "disallowed": "Forbidden by robots.txt",
    "unreachable": "robots.txt was unreachable",
    "closed": "The crawl closed while the request was waiting",
}


def local_time(timestamp: float, pattern: str = "%Y-%m-%d %H:%M %Z") -> str:
    return datetime.fromtimestamp(timestamp).astimezone().strftime(pattern)


def time_and_age(timestamp: float, now: float) -> str:
    return f"{local_time(timestamp)} ({duration(now - timestamp)} ago)"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(octets: int | None) -> str:
    if octets is None:
        return ""
    if octets > SIZE_LIMIT:
        return "over 500 KiB"
    return f"{octets:,} B" if octets < 1024 else f"{octets / 1024:.1f} KiB"


def fetch_status(fetch: Fetch) -> str:
    outcome = OUTCOMES[fetch.outcome]
    return outcome if fetch.outcome == "fetched" else f"{outcome} ({failure(fetch)})"


def verdict_word(verdict: Verdict | None) -> str:
    if verdict is None:
        return "stopped"
    return "allowed" if verdict.allowed else "disallowed"


def rule_text(skip: Skip) -> str:
    """The rule that caused the skip, or "" if it had another cause."""
    verdict = skip.decision.verdict
    if skip.cause == "disallowed" and verdict is not None and verdict.rule:
        return verdict.rule.text
    return ""


def outage(policy: Policy, record: Record, now: float) -> str | None:
    """The phase of the origin's outage, if it has one, and what happens next."""
    if record.outage_since is None:
        return None
    since = f"Unreachable since {local_time(record.outage_since)}."
    basis = policy.basis(record, now)
    if basis == "fresh":
        until = local_time(policy.next_attempt(record, now))
        return f"{since} The last good result is fresh, and serves until {until}."
    if not record.outage_goes_on(now):
        last = local_time(record.last_attempt.at)
        return f"{since} Not tried since {last}, so the next crawl starts afresh."
    phase = {
        "stopped": "Stopped: no requests go out.",
        "last_good": "Requests follow the last good result.",
        "no_rules": "No rules apply: all requests go out.",
    }
    return f"{since} {phase[basis]} {_next_phase(policy, record, now)}"


def _next_phase(policy: Policy, record: Record, now: float) -> str:
    while change := policy.next_phase(record, now):
        if policy.asks_whether_site_is_up(record, change):
            then = "no rules apply while the home page answers; else it is stopped"
        else:
            still_failing = replace(record, last_attempt=replace(record.last_attempt, at=change))
            basis = policy.basis(still_failing, change)
            if basis == "stopped":
                now = change
                continue
            then = "no rules apply" if basis == "no_rules" else "the last good result takes over"
        return f"If it still fails on {local_time(change)}, {then}."
    return "Crawls keep trying robots.txt and the home page."
