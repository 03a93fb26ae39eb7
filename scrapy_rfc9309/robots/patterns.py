"""Find the highest-ranking pattern that matches a path, without trying every one."""

from array import array
from bisect import bisect_right
from collections.abc import Sequence

from .paths import decode_query

# A wildcard pattern, as what follows its head, the prefix before its first star: the longest
# literal piece, the rank, the length of the head, and all the pieces if there are several.
_Wildcard = tuple[str, int, int, Sequence[str]]
_GramIndex = dict[str, list[tuple[str, _Wildcard]]]

# With more wildcard patterns than this, looking up the pieces of a path beats trying them.
_MAX_UNINDEXED = 256
_GRAM = 4


class Patterns:
    """Normalised patterns, each with a positive rank.

    Prefixes are sorted, and each is linked to its parent, the longest other prefix that it
    starts with. The longest prefix of a path is then the one that bisection finds, or one of
    its ancestors. A wildcard pattern hangs on its head.
    """

    __slots__ = ("_by_gram", "_parents", "_prefixes", "_ranks", "_wildcards")

    def __init__(self, ranks: dict[str, int]) -> None:
        """Takes over `ranks`, and leaves only the prefixes in it."""
        ranks[""] = 0
        hanging: dict[str, tuple[_Wildcard, ...]] = {}
        wildcards: list[tuple[str, _Wildcard]] = []
        for pattern in [pattern for pattern in ranks if "*" in pattern]:
            rank = ranks.pop(pattern)
            head, _, rest = pattern.rstrip("*").partition("*")
            if "*" in rest:
                pieces = tuple(filter(None, rest.split("*")))
                wildcards.append((head, (max(pieces, key=len), rank, len(head), pieces)))
            elif rest:
                wildcards.append((head, (rest, rank, len(head), ())))
            elif rank > ranks.get(head, 0):
                ranks[head] = rank
        self._by_gram = _index_by_gram(wildcards) if len(wildcards) > _MAX_UNINDEXED else None
        if not self._by_gram:
            for head, wildcard in wildcards:
                hanging[head] = (*hanging.get(head, ()), wildcard)
                ranks.setdefault(head, 0)
        self._link(ranks, hanging)

    def _link(self, rank_of: dict[str, int], hanging: dict[str, tuple[_Wildcard, ...]]) -> None:
        """Give each prefix its parent, and all that matches or may match wherever it does."""
        prefixes = sorted(rank_of)
        parents, ranks, wildcards = [0], [rank_of[""]], [hanging.get("", ())]
        for parent, prefix in enumerate(prefixes[1:]):  # the search starts at the one before
            while parent and prefix.removeprefix(prefixes[parent]) == prefix:
                parent = parents[parent]
            parents.append(parent)
            rank, inherited = rank_of[prefix], ranks[parent]
            ranks.append(rank if rank > inherited else inherited)
            if hanging:
                above = wildcards[parent]
                wildcards.append(hanging[prefix] + above if prefix in hanging else above)
        self._prefixes = tuple(prefixes)
        self._parents = tuple(parents)
        self._ranks = array("Q", ranks)
        self._wildcards = tuple(wildcards) if hanging else None

    def best(self, path: str) -> int:
        """The highest rank among the patterns that match; 0 if none does."""
        prefixes = self._prefixes
        at = bisect_right(prefixes, path) - 1
        while at and path.removeprefix(prefixes[at]) == path:  # twice as fast as startswith
            at = self._parents[at]
        best = self._ranks[at]
        candidates: Sequence[_Wildcard]
        if self._wildcards:
            candidates = self._wildcards[at]
        elif self._by_gram:
            candidates = _look_up(self._by_gram, path)
        else:
            return best
        for wildcard in candidates:
            if wildcard[0] in path:
                literal, rank, start, pieces = wildcard
                if rank > best and (
                    _in_order(pieces, path, start) if pieces else literal in path[start:]
                ):
                    best = rank
        return best


def query_patterns(ranks: dict[str, int]) -> Patterns:
    """The patterns with a query, for a second try on a path that went through `decode_query`.

    The table in RFC 9309, 2.2.2 has `:` and `/` in a query equal to their escapes.
    """
    by_rank = sorted((rank, pattern) for pattern, rank in ranks.items() if "?" in pattern)
    return Patterns({decode_query(pattern): rank for rank, pattern in by_rank})


def _index_by_gram(wildcards: list[tuple[str, _Wildcard]]) -> _GramIndex:
    """File each pattern under a few characters that every match holds, the least crowded."""
    by_gram: _GramIndex = {"": []}  # "" is for those with too few characters
    for head, wildcard in wildcards:
        grams = [gram for piece in (wildcard[0], head, *wildcard[3]) for gram in _grams(piece)]
        gram = min(grams, key=lambda gram: len(by_gram.get(gram, ())), default="")
        by_gram.setdefault(gram, []).append((head, wildcard))
    return by_gram


def _look_up(by_gram: _GramIndex, path: str) -> list[_Wildcard]:
    return [
        wildcard
        for gram in by_gram.keys() & ["", *_grams(path)]
        for head, wildcard in by_gram[gram]
        if path.startswith(head)
    ]


def _grams(text: str) -> list[str]:
    return [text[at : at + _GRAM] for at in range(len(text) - _GRAM + 1)]


def _in_order(pieces: Sequence[str], path: str, at: int) -> bool:
    """Taking each piece at its first place leaves most room for the rest: no backtracking."""
    for piece in pieces:
        at = path.find(piece, at)
        if at < 0:
            return False
        at += len(piece)
    return True
