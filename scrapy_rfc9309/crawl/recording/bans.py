"""When 401s, 402s and 403s are a ban. The WARNING and the run's verdict both come from here.

An origin bans the crawl if it denies ten pages in a row. Fewer are just pages for members or
missing files, and no loss.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from scrapy_rfc9309.crawl.recording.asked import Page
from scrapy_rfc9309.crawl.recording.losses import Losses
from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.origins.messages import News, Refusing
from scrapy_rfc9309.origins.pause import Pause

_DENIALS_IN_A_ROW = 10
_ORIGINS_WATCHED = 2000


@dataclass(slots=True)
class _Streak:
    """An origin's denials since it last answered otherwise."""

    since: float
    agent: str = ""
    answer: str = ""
    pages: set[Page] = field(default_factory=set)  # until they are known to be a ban
    ban: Pause | None = None


class Bans:
    def __init__(
        self,
        store: StoreLink,
        losses: Losses,
        tell: Callable[[str, News], None],
        is_dry_run: bool,
    ) -> None:
        self._store, self._losses, self._tell = store, losses, tell
        self._is_dry_run = is_dry_run
        self._streaks: dict[str, _Streak] = {}  # the one that was added to last comes last
        self._stored: dict[str, Pause] = {}  # what earlier runs left on record, by origin
        self._last_to_answer: str | None = None

    async def open(self) -> None:
        """A ban or a pause that an earlier run met is over when this one is served.

        One with a Retry-After that still runs is taken over, and ended, by the origin's throttle.
        """
        pauses: list[Pause] = await self._store.ask(lambda store: store.pauses(0), [])
        for pause in pauses:
            if pause.state != "over" and pause.asked_until <= time.time():
                self._stored[pause.origin] = pause

    def note_denial(self, origin: str, page: Page, agent: str, answer: str) -> None:
        self._last_to_answer = None
        streak = self._streaks.pop(origin, None) or _Streak(time.time())
        self._streaks[origin] = streak
        streak.agent, streak.answer = agent, answer
        if streak.ban:
            self._losses.count_as_denied(page)
            return
        streak.pages.add(page)
        if len(streak.pages) >= _DENIALS_IN_A_ROW:
            self._declare(origin, streak)
        if len(self._streaks) > _ORIGINS_WATCHED:
            del self._streaks[next(iter(self._streaks))]

    def note_answer(self, origin: str) -> None:
        """The origin has served a page, or said that there is none."""
        if origin == self._last_to_answer:
            return
        self._last_to_answer = origin
        streak, stored = self._streaks.pop(origin, None), self._stored.pop(origin, None)
        if streak and streak.ban:
            over = _ended(streak.ban)
            self._tell(origin, Refusing(streak.agent, over, False))
            self._record(over)
        elif stored:
            self._record(_ended(stored))

    def _declare(self, origin: str, streak: _Streak) -> None:
        streak.ban = Pause(origin, "denied", streak.answer, streak.since, time.time())
        for page in streak.pages:
            self._losses.count_as_denied(page)
        streak.pages.clear()
        self._tell(origin, Refusing(streak.agent, streak.ban, True))
        self._record(streak.ban)

    def _record(self, pause: Pause) -> None:
        if not self._is_dry_run:
            self._store.add_pause(pause)


def _ended(ban: Pause) -> Pause:
    # The later `at` wins in the store, and the clock of the ban's writer may be ahead.
    return replace(ban, state="over", at=max(time.time(), ban.at + 0.001))
