"""The one answer to "may this request go now?" when it is no, and how to sleep on it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from scrapy.utils.asyncio import CallLaterResult, call_later

from scrapy_rfc9309.crawl.fetching.cache import OriginState

# `resume`: the origin was given up, and its requests stay queued for the crawl's next run.
# `files`: its earlier pages still wait for their media files.
Reason = Literal["fetch", "outage", "resume", "pace", "pause", "files"]


@dataclass(frozen=True, slots=True)
class Wait:
    state: OriginState  # which stays in memory for as long as a request waits
    reason: Reason
    seconds: float = math.inf  # until it is worth asking again, unless the origin changes first
    patience: float = 0.0  # the wait should be over so soon that it is worth a download slot
    gap: float = 0.0  # of a paced origin
    until: float = 0.0  # the end of a pause or of a hold, as Unix time


class _Alarm:
    __slots__ = ("ring", "timer")

    def __init__(self, ring: Callable[[], None]) -> None:
        self.ring = ring
        self.timer: CallLaterResult | None = None


class Alarms:
    """Each alarm rings once: at its time, or as soon as its origin changes."""

    def __init__(self) -> None:
        self._by_origin: dict[str, dict[_Alarm, None]] = {}

    def set(self, origin: str, seconds: float, ring: Callable[[], None]) -> None:
        alarm = _Alarm(ring)
        self._by_origin.setdefault(origin, {})[alarm] = None
        if math.isfinite(seconds):
            alarm.timer = call_later(max(seconds, 0), self._ring_on_time, origin, alarm)

    def ring(self, origin: str) -> None:
        for alarm in self._by_origin.pop(origin, ()):
            if alarm.timer:
                alarm.timer.cancel()
            alarm.ring()

    def ring_all(self) -> None:
        for origin in list(self._by_origin):
            self.ring(origin)

    def _ring_on_time(self, origin: str, alarm: _Alarm) -> None:
        alarms = self._by_origin[origin]
        del alarms[alarm]
        if not alarms:
            del self._by_origin[origin]
        alarm.ring()
