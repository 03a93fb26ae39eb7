"""One origin's turn, under a gap or for a probe. A fleet has one between its workers."""

from dataclasses import dataclass
from typing import Literal


@dataclass(slots=True)
class Turn:
    """It is claimed from the store, given to one request, and released when that was answered."""

    state: Literal["free", "claiming", "ours"] = "free"
    holder: object = None
    is_on_wire: bool = False
    gap: float = 0.0  # under which it was claimed
    last_ended: float = float("-inf")
    not_before: float = 0.0  # what the store said of other workers' turns

    def due(self, gap: float, now: float) -> float:
        """Worked out anew each time, so that a gap that was lowered counts at once."""
        if self.last_ended > now:  # the clock was set back
            return now
        if gap < self.gap and self.state != "ours":  # the store spoke of the longer gap
            return self.last_ended + gap
        return max(self.last_ended + gap, self.not_before)

    def free(self, ended: float | None) -> None:
        self.state, self.holder, self.is_on_wire = "free", None, False
        if ended is not None:
            self.last_ended = ended
