"""How an origin's pages answer: the part of its state machine that pauses, probes and gives up."""

from dataclasses import replace

from scrapy_rfc9309.origins import messages as m
from scrapy_rfc9309.origins.messages import Action, Wake
from scrapy_rfc9309.origins.pause import SERVED, Backoff, Pause, Reply
from scrapy_rfc9309.origins.record import MINUTE

# So many different pages must fail, with none served between them, to mean the whole site.
RUN = 10
# A site that has served pages may just have a section for members.
_DENIED_RUN_AFTER_SERVING = 50
_PROBES = 5
_VOUCHED_FOR = MINUTE


class Pages:
    __slots__ = (
        *("_agent", "_backoff", "_has_served", "_held_since", "_is_told", "_last", "_origin"),
        *("_run", "_vouched_until", "is_asking_home", "is_given_up", "refusal"),
        *("_home_asked_in", "_last_held"),
    )

    def __init__(self, origin: str, backoff: Backoff) -> None:
        self._origin, self._backoff = origin, backoff
        self.refusal: Pause | None = None  # as the fleet shares it
        self._run: tuple[str, ...] = ()  # the pages that have failed, or been denied, in a row
        self._last, self._agent = SERVED, ""
        self._vouched_until = self._last_held = 0.0
        self._home_asked_in: tuple[float, int] | None = None  # once a pause, however it is extended
        self._held_since: float | None = None
        self.is_asking_home = self.is_given_up = self._has_served = self._is_told = False

    def pause(self, now: float) -> Pause | None:
        """The refusal for which the origin is paused, or for which its next page is a probe."""
        refusal = self.refusal
        is_slowed = refusal and self._backoff.longest and refusal.slows(now, self._last_held)
        return refusal if is_slowed else None

    @property
    def is_serving(self) -> bool:
        """Whether one more served page would change nothing."""
        is_clear = self.refusal is None or self.refusal.state == "over"
        return self._has_served and self._last is SERVED and is_clear

    def holds_back(self, now: float) -> bool:
        return self.is_asking_home or (self.refusal is not None and self.pause(now) is not None)

    def is_vouched_for(self, now: float) -> bool:
        """Whether the home page has shown that the failing pages are only a broken section."""
        return now < self._vouched_until and self.pause(now) is None

    def is_in_doubt(self, now: float) -> bool:
        is_run = len(self._run) >= RUN and self._last.kind == "failing"
        return is_run and bool(self._backoff.longest) and not self.holds_back(now)

    def are_probes_in_doubt(self, now: float) -> bool:
        """Whether they may all have met a broken section of a site that serves again."""
        pause = self.pause(now)
        if not pause or self.is_asking_home or self._home_asked_in == (pause.since, pause.pauses):
            return False
        return pause.pauses >= _PROBES and not (pause.asks_to_slow_down and pause.section == "/")

    def answered(self, event: m.Answered, now: float) -> list[Action]:
        reply, kind, self._agent = event.reply, event.reply.kind, event.ask.agent
        url = self._origin if event.ask.is_awaited else event.ask.url  # any page may need a token
        if pause := self.pause(now):
            if event.sent_at < pause.until:
                longer = self._backoff.after_straggler(pause, reply, now)
                return self._share(longer) if longer else []
            if kind not in ("served", "denied"):
                return self._pause(self._backoff.after_probe(pause, url, reply, now))
            if event.ask.is_awaited:  # the page that waits for it is the probe
                return []
        if kind == "slower" and self._backoff.longest:
            return self._begin_pause(url, reply, now)
        if kind in ("slower", "lost"):
            return []

        self._has_served |= kind == "served"
        if kind != self._last.kind or kind == "served" or self.is_vouched_for(now):
            self._run = ()
        self._last = reply
        if kind != "served" and len(self._run) < _DENIED_RUN_AFTER_SERVING:
            self._run = (*dict.fromkeys((*self._run, event.ask.url)),)
        if pause or (kind == "served" and self.refusal and self.refusal.state != "over"):
            assert self.refusal
            return self._end(self.refusal.changed(now, state="over", until=0.0))
        is_run = len(self._run) >= (_DENIED_RUN_AFTER_SERVING if self._has_served else RUN)
        return self._deny(now) if is_run else []

    def ask_home(self, cause: m.Ask) -> list[Action]:
        self.is_asking_home = True
        return [m.GetHome(cause)]

    def home_answered(self, reply: Reply | None, now: float) -> list[Action]:
        is_in_doubt, self.is_asking_home = len(self._run) >= RUN, False
        if reply is None:
            return []
        if pause := self.pause(now):
            self._home_asked_in = pause.since, pause.pauses
        if reply.kind in ("served", "denied"):
            return self.vouch(now, ends_pause=bool(pause and now >= pause.until))
        if not pause:
            answer = reply if reply.kind == "slower" else self._last
            return self._begin_pause(self._origin, answer, now) if is_in_doubt else []
        after = self._backoff.after_straggler(pause, reply, now) or pause
        after = after if after.section == "/" else after.changed(after.at, section="/")
        return [] if after is pause else self._share(after)

    def vouch(self, now: float, *, ends_pause: bool = True) -> list[Action]:
        """The site serves, although pages fail."""
        self._run, self._vouched_until = (), now + _VOUCHED_FOR
        # A CDN may serve a page from its cache, while the site is still overloaded.
        if ends_pause and (pause := self.pause(now)) and not pause.asks_to_slow_down:
            return self._end(pause.changed(now, state="over", until=0.0))
        return []

    def take_over(self, theirs: Pause, now: float) -> list[Action]:
        ours = self.refusal
        if ours and theirs.at <= ours.at:
            return []
        if ours and now < ours.until and not theirs.until:
            return []  # the other worker had not heard of this pause yet
        if theirs.state == "over":
            return self._end(theirs, is_ours=False)
        until = min(theirs.until, now + self._backoff.longest)
        self.refusal = replace(theirs, until=max(until, ours.until if ours else 0.0))
        return [Wake()]

    def held(self, now: float) -> float:
        """Since when this crawl's requests have waited for the refusal to end."""
        return now if self._held_since is None else self._held_since

    def hold(self, agent: str, deadline: float, may_keep: bool, now: float) -> list[Action]:
        """A request waits for the pause or for the probe."""
        refusal, self._agent, self._held_since = self.refusal, agent, self.held(now)
        assert refusal
        self._last_held = now
        actions: list[Action] = [] if self._is_told else [self._tell(refusal)]
        if refusal.pauses > _PROBES and refusal.at >= deadline and not self.is_given_up:
            self.is_given_up = True
            actions += [m.GivenUp(refusal, may_keep and refusal.section == "/")]
            actions += self._share(refusal.changed(refusal.at, state="given_up"))
        return actions

    def close(self, now: float) -> list[Action]:
        """A site of few pages is denied before they can make a run."""
        return [] if self._has_served or self.pause(now) else self._deny(now)

    def _deny(self, now: float) -> list[Action]:
        if self._last.kind != "denied" or self._is_told:
            return []
        refusal = Pause(self._origin, "denied", self._last.words, now, now)
        return [self._tell(refusal), *self._share(refusal)]

    def _begin_pause(self, url: str, reply: Reply, now: float) -> list[Action]:
        self._held_since, self._is_told, self.is_given_up = now, False, False
        return self._pause(self._backoff.begin(self._origin, url, reply, now))

    def _pause(self, refusal: Pause) -> list[Action]:
        self._run = ()
        return [self._tell(refusal), *self._share(refusal)]

    def _end(self, over: Pause, *, is_ours: bool = True) -> list[Action]:
        actions: list[Action] = [self._tell(over)] if self._is_told else []
        self.refusal, self._held_since = over, None
        self._is_told = self.is_given_up = False
        return [*actions, *(self._share(over) if is_ours else [Wake()])]

    def _tell(self, refusal: Pause) -> Action:
        is_first, self._is_told = not self._is_told, True
        return m.Refusing(self._agent, refusal, is_first)

    def _share(self, refusal: Pause) -> list[Action]:
        self.refusal = refusal
        return [m.SharePause(refusal), Wake()]
