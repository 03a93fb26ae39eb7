"""How soon one origin may be asked for its next page. Times are on any one clock."""

from dataclasses import dataclass

from scrapy_rfc9309.origins.record import HOUR

# An origin that was left alone for this long after a pause starts afresh.
_FORGIVEN_AFTER = HOUR


@dataclass(frozen=True, slots=True)
class Backoff:
    """The pauses after a 429: `first` doubles each time, and none lasts beyond `longest`."""

    first: float
    longest: float


@dataclass(slots=True)
class Pace:
    """The gap after an origin's last page, and the pause that it has asked for."""

    next_turn: float = 0.0
    paused_until: float = 0.0
    strikes: int = 0  # pauses that no success has made up for yet

    def gap_left(self, now: float) -> float:
        return max(self.next_turn - now, 0.0)

    def pause_left(self, now: float) -> float:
        return max(self.paused_until - now, 0.0)

    def postpone_turn(self, now: float, seconds: float) -> None:
        self.next_turn = now + seconds

    def pause(self, now: float, seconds: float) -> bool:
        """Returns whether that begins a pause. One that is running is never cut short."""
        begins = seconds > 0 and not self.pause_left(now)
        self.paused_until = max(self.paused_until, now + seconds)
        return begins

    def slow_down(self, now: float, retry_after: float | None, backoff: Backoff) -> bool:
        """Take in a "too many requests", and return whether it begins a pause."""
        if self.pause_left(now) and retry_after is None:
            return False  # that request was already on its way, and shows nothing new
        doubled: float = backoff.first * 2 ** min(self.strikes, 64)
        begins = self.pause(
            now, min(doubled if retry_after is None else retry_after, backoff.longest)
        )
        if begins and doubled < backoff.longest:
            self.strikes += 1
        return begins

    def succeed(self, now: float) -> None:
        """Each page that is served after a pause halves the next one."""
        if self.strikes and not self.pause_left(now):
            self.strikes -= 1

    def is_waiting(self, now: float) -> bool:
        return max(self.next_turn, self.paused_until) > now

    def can_be_forgotten(self, now: float) -> bool:
        if self.strikes and now < self.paused_until + _FORGIVEN_AFTER:
            return False
        return not self.is_waiting(now)
