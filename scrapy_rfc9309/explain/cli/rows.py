"""Values as `--json` prints them. The keys are public."""

from typing import Any

from scrapy_rfc9309.explain.report.copies import basis_shown
from scrapy_rfc9309.explain.report.words import outage
from scrapy_rfc9309.origins.policy import Policy
from scrapy_rfc9309.origins.record import Fetch, Record
from scrapy_rfc9309.origins.urls import robots_url
from scrapy_rfc9309.origins.wording import iso_time

Json = dict[str, Any]


def fetch_row(fetch: Fetch) -> Json:
    return {
        "outcome": fetch.outcome,
        "status": fetch.status,
        "error": fetch.error,
        "fetched_at": iso_time(fetch.at),
        "version": fetch.version,
        "size": fetch.size,
        "redirected_to": fetch.redirected_to,
    }


def record_row(policy: Policy, record: Record, now: float) -> Json:
    since = record.outage_since
    return {
        "origin": record.origin,
        "robots_url": robots_url(record.origin),
        **fetch_row(record.last_attempt),
        "basis": basis_shown(policy, record, now),
        "fetch_due": policy.next_attempt(record, now) <= now,
        "outage_since": None if since is None else iso_time(since),
        "outage": outage(policy, record, now),
    }
