"""An origin's turn, as a lease that the workers of a fleet hand on.

Its owner is "WORKER GAP" while a page is downloaded, and "WORKER GAP rest" for one gap afterwards.
So each worker can put its own gap in the place of that one, and can take over a turn that rests.
That comes before the last holder's next claim, which is what makes the workers take turns.
"""

from dataclasses import replace

from scrapy_rfc9309.stores.protocol import Lease, Store

# How long before the end of a gap the next turn can be taken over.
_AHEAD = 1.0
_SHORTEST_POLL, _LONGEST_POLL, _PROBE_POLL = 0.02, 5.0, 0.25


def turn_lease(origin: str, worker: str, gap: float, outlives_holder: float) -> Lease:
    return Lease(f"turn:{origin}", f"{worker} {gap}", gap + outlives_holder)


def resting(turn: Lease, seconds: float) -> Lease:
    return Lease(turn.name, f"{turn.owner} rest", seconds, replaces=turn.owner)


def claim(store: Store, turn: Lease) -> tuple[bool, float]:
    """Whether it is granted, and the seconds until it begins or is worth claiming again."""
    if not store.lease(turn):
        return True, 0.0
    worker, our_gap = turn.owner.split()
    owner, left = store.lease_holder(turn.name) or (worker, 0.0)
    holder, *rest = owner.split()  # a lease that format 2 left names only the worker
    gap, is_resting = float(our_gap), rest[1:] == ["rest"]
    left -= max(float(rest[0]) - gap, 0.0) if rest else 0.0
    if holder == worker and not is_resting:
        left = 0.0  # it has not been given back yet, and this worker keeps its own gap
    if left <= (_AHEAD if is_resting else 0.0):
        left = max(left, 0.0)
        if not store.lease(replace(turn, seconds=turn.seconds + left, replaces=owner)):
            return True, left
    if is_resting and left > _AHEAD:
        return False, left - _AHEAD / 2
    return False, max(min(gap / 4 or _PROBE_POLL, _LONGEST_POLL), _SHORTEST_POLL)
