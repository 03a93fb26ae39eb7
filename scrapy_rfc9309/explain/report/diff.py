"""The lines that one version of a file adds to another, and removes from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

_CONTEXT = 2
# Aligning costs lines times edits. Past this many, the file is shown as rewritten.
_MOST_EDITS = 20_000


@dataclass(frozen=True, slots=True)
class DiffLine:
    change: Literal["added", "removed", "same"]
    line: int  # in the older file if removed, else in the newer
    text: str

    @property
    def sign(self) -> str:
        return {"added": "+", "removed": "-", "same": " "}[self.change]


Hunk = list[DiffLine]


def diff(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    """Each run of changes, with a little of what stands around it."""
    lines = list(_every_line(old, new))
    changed = [index for index, line in enumerate(lines) if line.change != "same"]
    shown = {index + step for index in changed for step in range(-_CONTEXT, _CONTEXT + 1)}
    hunks: list[Hunk] = []
    for index, line in enumerate(lines):
        if index in shown:
            if not hunks or index - 1 not in shown:
                hunks.append([])
            hunks[-1].append(line)
    return hunks


def _every_line(old: Sequence[str], new: Sequence[str]) -> Iterator[DiffLine]:
    old_next = new_next = 0
    for old_at, new_at in (*_kept(old, new), (len(old), len(new))):
        yield from (DiffLine("removed", i + 1, old[i]) for i in range(old_next, old_at))
        yield from (DiffLine("added", i + 1, new[i]) for i in range(new_next, new_at))
        if new_at < len(new):
            yield DiffLine("same", new_at + 1, new[new_at])
        old_next, new_next = old_at + 1, new_at + 1


def _kept(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Where each unchanged line stands in either file."""
    from rapidfuzz.distance import Levenshtein  # difflib needs minutes for a large file

    # A line that only one file has is a change for certain, and would only mislead the alignment.
    codes = {text: code for code, text in enumerate({*old} & {*new})}
    in_old, in_new = ([i for i, text in enumerate(file) if text in codes] for file in (old, new))
    before, after = [codes[old[i]] for i in in_old], [codes[new[i]] for i in in_new]
    edits = Levenshtein.distance(before, after, score_cutoff=_MOST_EDITS)
    if edits <= _MOST_EDITS:
        for block in Levenshtein.editops(before, after, score_hint=edits).as_matching_blocks():
            yield from ((in_old[block.a + i], in_new[block.b + i]) for i in range(block.size))
