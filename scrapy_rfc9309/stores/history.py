"""One crawler's record of an origin with its versions, and which of those are worth keeping."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from scrapy_rfc9309.origins.policy import Policy, uses_copy
from scrapy_rfc9309.origins.record import MINUTE, Fetch, Record, as_it_counts, record_after
from scrapy_rfc9309.origins.timeline import KeptVersion, Span, spans_of
from scrapy_rfc9309.stores import retention

_DEFAULT_POLICY = Policy()

# Fields that a later release wrote, by the kind of value and the time of its fetch.
UnknownFields = dict[tuple[str, float], dict[str, Any]]


@dataclass(slots=True)
class History:
    """As read from a store, changed by new fetches, and written back."""

    record: Record | None = None
    versions: list[KeptVersion] = field(default_factory=list)
    unknown: UnknownFields = field(default_factory=dict)
    bodies: dict[str, bytes] = field(default_factory=dict)  # to be added, compressed, by version
    dropped: set[str] = field(default_factory=set)  # versions whose bodies are to be deleted

    def is_news(self, fetch: Fetch, now: float) -> bool:
        return self.record is None or self.record.is_older_than(fetch, now)

    def add(self, origin: str, fetch: Fetch, keep_until: float, *, gaps: bool = True) -> None:
        """Without `gaps`, other fetches may lie between the last one and this."""
        before = self.record
        fetch = as_it_counts(before, fetch)
        if before:
            self.keep_current(keep_until)
            self._add_spans(spans_of(before, _DEFAULT_POLICY, fetch.at), gaps)
        if before is None or fetch.differs_from(before.last_attempt):
            self.versions.append(KeptVersion(fetch, keep_until))
        self.record = record_after(origin, before, fetch)

    def keep_current(self, until: float) -> None:
        for version in self._current():
            version.keep_until = max(version.keep_until, until)

    def _current(self) -> list[KeptVersion]:
        """The last good version, which can decide throughout an outage, and the newest."""
        good = next((version for version in reversed(self.versions) if version.fetch.good), None)
        return [good, self.versions[-1]] if good else self.versions[-1:]

    def _add_spans(self, spans: Iterable[Span], gaps: bool) -> None:
        current = self._current()
        for span in spans if current else ():
            version = current[0 if uses_copy(span.basis) else -1]
            start, end, gap_end, basis, _ = span
            if gap_end - end < min(MINUTE, (end - start) / 10):
                end = gap_end  # a running crawl fetches again just after the copy has expired
            last = version.spans[-1] if version.spans else None
            if last and (last.end, last.basis) == (start, basis):
                start = version.spans.pop().start
            version.spans.append(
                Span(start, end, gap_end if gaps else end, basis, version.keep_until)
            )

    def drop_expired(self, now: float) -> None:
        if self.record is None or (len(self.versions) == 1 and not self.versions[0].spans):
            return
        current = set(map(id, self._current()))
        past = [v for v in self.versions if id(v) not in current and v.keep_until >= now]
        if (room := retention.MAX_VERSIONS - len(current)) < len(past):
            retention.warn_of_too_many_versions(self.record.origin)
            past = sorted(past, key=lambda version: version.keep_until)[-room:]
        kept = current | set(map(id, past))

        files = self.files()
        self.versions = [version for version in self.versions if id(version) in kept]
        self.dropped = files - self.files()
        for name in self.dropped:
            self.bodies.pop(name, None)
        for version in self.versions:
            version.spans = [span for span in version.spans if span.keep_until >= now]

    def files(self) -> set[str]:
        return {version.fetch.version for version in self.versions if version.fetch.version}
