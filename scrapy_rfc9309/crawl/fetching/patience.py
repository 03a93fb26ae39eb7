"""How long a request stays in its download slot for a running fetch.

Staying keeps the crawl's order, and keeps it from looking further ahead than its slots reach.
But the slot is lost to other sites meanwhile, so a request leaves once its fetch takes much longer
than this crawl's fetches usually do.
"""

LONGEST_PATIENCE = 1.0

_SHORTEST_PATIENCE = 0.05
_TIMES_THE_USUAL = 4
_WEIGHT_OF_LATEST = 0.2


class Patience:
    def __init__(self) -> None:
        self.seconds = LONGEST_PATIENCE

    def note_answer(self, took: float) -> None:
        if took < LONGEST_PATIENCE:
            self._move_towards(min(took * _TIMES_THE_USUAL, LONGEST_PATIENCE))

    def note_waited_in_vain(self) -> None:
        self._move_towards(0.0)

    def _move_towards(self, seconds: float) -> None:
        moved = self.seconds + (seconds - self.seconds) * _WEIGHT_OF_LATEST
        self.seconds = max(moved, _SHORTEST_PATIENCE)
