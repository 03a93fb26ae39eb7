"""An outage in words: its phase, and what happens next."""

from dataclasses import replace

from scrapy_rfc9309.explain.report.words import local_time
from scrapy_rfc9309.origins.policy import Policy
from scrapy_rfc9309.origins.record import Record

_PHASES = {
    "stopped": "Stopped: no requests go out. "
    "Crawls keep retrying, and resume when robots.txt answers.",
    "last_good": "Crawls go on by the last good result, and keep retrying robots.txt.",
    "no_rules": "Crawls go on without rules, and keep retrying robots.txt.",
}


def outage_in_words(policy: Policy, record: Record, now: float) -> str | None:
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
    return f"{since} {_PHASES[basis]} {_next_phase(policy, record, now)}"


def _next_phase(policy: Policy, record: Record, now: float) -> str:
    while change := policy.next_phase(record, now):
        lead = f"If it still fails on {local_time(change)}"
        if policy.asks_whether_site_is_up(record, change):
            return f"{lead}, they go on without rules, but only if the home page works."
        still_failing = replace(record, last_attempt=replace(record.last_attempt, at=change))
        basis = policy.basis(still_failing, change)
        if basis != "stopped":
            how = "without rules" if basis == "no_rules" else "by the last good result"
            return f"{lead}, they go on {how}."
        now = change
    return "Until then they crawl without rules whenever the home page works."
