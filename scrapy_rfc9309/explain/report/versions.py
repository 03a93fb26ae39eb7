"""An origin's versions, each with what it changed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

from scrapy_rfc9309.explain.report.copies import stored_file
from scrapy_rfc9309.explain.report.words import counted
from scrapy_rfc9309.origins.record import Fetch
from scrapy_rfc9309.stores.protocol import Store

# Aligning takes quadratic time or worse, so longer files are compared as sets of lines.
MAX_ALIGNED_LINES = 1000
_CONTEXT = 2


@dataclass(frozen=True, slots=True)
class DiffLine:
    change: Literal["added", "removed", "same"]
    line: int  # in the older file if removed, else in the newer
    text: str

    @property
    def sign(self) -> str:
        return {"added": "+", "removed": "-", "same": " "}[self.change]


Hunk = list[DiffLine]


@dataclass(frozen=True, slots=True)
class Version:
    fetch: Fetch
    hunks: list[Hunk]  # against the good version before it
    first: bool  # there is no good version before it

    @property
    def summary(self) -> str:
        if not self.fetch.good:
            return ""
        if self.first:
            return "oldest result on record"
        changes = [line.change for hunk in self.hunks for line in hunk]
        if not changes:
            return "no line added or removed"
        added, removed = changes.count("added"), changes.count("removed")
        return f"{counted(added, 'line')} added, {removed:,} removed"


def versions_of(store: Store, origin: str) -> Iterator[Version]:
    """Oldest first."""
    before: Sequence[str] | None = None
    for fetch in store.versions(origin):
        if not fetch.good:
            yield Version(fetch, [], first=False)
            continue
        robots = stored_file(store, origin, fetch.version)
        lines = robots.lines if robots else ()
        yield Version(fetch, _diff(before or (), lines), first=before is None)
        before = lines


def _diff(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    if max(len(old), len(new)) > MAX_ALIGNED_LINES:
        in_old, in_new = set(old), set(new)
        removed = [DiffLine("removed", n, t) for n, t in enumerate(old, 1) if t not in in_new]
        added = [DiffLine("added", n, t) for n, t in enumerate(new, 1) if t not in in_old]
        return [hunk for hunk in (removed, added) if hunk]
    hunks = []
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        hunk: Hunk = []
        for tag, old_start, old_end, start, end in group:
            if tag == "equal":
                hunk += (DiffLine("same", i + 1, new[i]) for i in range(start, end))
            else:
                hunk += (DiffLine("removed", i + 1, old[i]) for i in range(old_start, old_end))
                hunk += (DiffLine("added", i + 1, new[i]) for i in range(start, end))
        hunks.append(hunk)
    return hunks
