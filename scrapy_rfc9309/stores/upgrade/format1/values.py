"""Format 1's values: JSON arrays, with one record for an origin whichever agent fetched."""

import json
from typing import Any, NamedTuple

from scrapy_rfc9309.origins.decision import Decision, Skip
from scrapy_rfc9309.origins.record import Fetch, Record
from scrapy_rfc9309.robots import Group, Rule, Verdict

_FETCH = (
    *("outcome", "at", "agent", "status", "error", "version", "size"),
    *("redirected_to", "max_age", "retry_after", "site_up"),
)
_DECISION = (
    *("url", "agent", "basis", "robots_url"),
    *("outcome", "status", "error", "fetched_at", "version"),
)

Text = str | bytes


class OldOrigin(NamedTuple):
    origin: str
    record: Text | None
    versions: Text | None
    requests: int
    skips: int
    bodies: dict[str, bytes]  # compressed, by version


def _fetch(fields: list[Any]) -> Fetch:
    return Fetch(**dict(zip(_FETCH, fields, strict=True)))


def load_record(origin: str, text: Text) -> Record:
    attempt, good, unchanged_since, outage_since, failures = json.loads(text)
    last_attempt = _fetch(attempt)
    last_good = last_attempt if last_attempt.good else good and _fetch(good)
    return Record(origin, last_attempt, last_good, unchanged_since, outage_since, failures)


def load_versions(text: Text | None) -> list[Fetch]:
    return list(map(_fetch, json.loads(text or "[]")))


def load_skip(text: Text) -> Skip:
    decision_fields, verdict_fields, cause, at, spider, referer = json.loads(text)
    verdict = None
    if verdict_fields is not None:
        allowed, reason, rule, group = verdict_fields
        verdict = Verdict(allowed, reason, rule and Rule(*rule), group and Group(*group))
    decision = Decision(verdict=verdict, **dict(zip(_DECISION, decision_fields, strict=True)))
    return Skip(decision, cause, at, spider, referer)
