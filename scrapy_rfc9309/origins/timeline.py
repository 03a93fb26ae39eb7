"""Which version of an origin's robots.txt was in force at a past time, and on what basis.

A record tells of the time since its last attempt. When the next fetch replaces it, what it told
is kept as spans, each with the version that decided.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

from scrapy_rfc9309.origins.policy import Basis, Policy, uses_copy
from scrapy_rfc9309.origins.record import MAX_ATTEMPT_GAP, Fetch, Record


class Span(NamedTuple):
    """A stretch of time with one basis, and the gap after it in which nothing was fetched."""

    start: float
    end: float
    gap_end: float  # equal to `end` if there was no gap
    basis: Basis
    keep_until: float = 0.0


@dataclass(slots=True)
class KeptVersion:
    fetch: Fetch  # the one that brought the change
    keep_until: float = 0.0
    spans: list[Span] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class InForce:
    """`record` holds the deciding fetch alone, so that `decide` can be given it with `basis`."""

    basis: Basis
    record: Record

    @property
    def fetch(self) -> Fetch:
        """The good result in use, or else the failure."""
        return self.record.last_attempt


@dataclass(frozen=True, slots=True)
class Unknown:
    """Why the store cannot know.

    before    the time lies before the oldest version that is kept
    gap       the copy had expired, and no crawl fetched it again until `until`
    not_kept  what was known has been deleted, or dates from store format 1, which did not note it
    """

    reason: Literal["before", "gap", "not_kept"]
    since: float | None  # the end of what is known before that time
    until: float | None  # the start of what is known after it


def in_force(
    record: Record, timeline: Sequence[KeptVersion], at: float, policy: Policy
) -> InForce | Unknown:
    """`policy` counts only if the record does not say under which one the crawl ran."""
    known = [(span, version.fetch) for version in timeline for span in version.spans]
    for span in spans_of(record, policy, float("inf")):
        good = record.last_good if uses_copy(span.basis) else None
        known.append((span, good or record.last_attempt))

    # Spans overlap only after a clock was set back. Then the later knowledge wins.
    for span, fetch in reversed(known):
        if span.start <= at < span.end:
            outage_since = None if fetch.good else fetch.at
            last_good = fetch if fetch.good else None
            then = Record(record.origin, fetch, last_good, fetch.at, outage_since)
            return InForce(span.basis, then)

    since = max((span.end for span, _ in known if span.end <= at), default=None)
    until = min((span.start for span, _ in known if span.start > at), default=None)
    if until is not None and until - at < 1:  # our logs and exports cut times to the second
        return in_force(record, timeline, until, policy)
    if any(span.end <= at < span.gap_end for span, _ in known):
        return Unknown("gap", since, until)
    oldest = min((version.fetch.at for version in timeline), default=record.last_attempt.at)
    return Unknown("before" if at < oldest else "not_kept", since, until)


def spans_of(record: Record, policy: Policy, until: float) -> Iterator[Span]:
    """What a record tells of the time from its last attempt to the next one, at `until`."""
    policy, attempt, good = policy.as_recorded(record), record.last_attempt, record.last_good
    end = min(until, attempt.at + MAX_ATTEMPT_GAP)
    if good and not record.outage_goes_on(attempt.at):
        end = min(until, policy.expiry(good))
    times = {attempt.at, end}
    if good:
        times.add(policy.expiry(good))
    phase: float | None = attempt.at
    while phase is not None:
        times.add(phase)
        phase = policy.next_phase(record, phase)
    for start, stop in pairwise(sorted(time for time in times if attempt.at <= time <= end)):
        yield Span(start, stop, until if stop == end else stop, policy.basis(record, start))
