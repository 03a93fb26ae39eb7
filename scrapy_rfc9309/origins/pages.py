"""An origin's pages over time. The throttle times them; this tells, shares and gives up.

    SERVING ──► "too fast" ──► SLOWED ──► the gap has shrunk to nothing ──► SERVING
       │ failures in a row
       ▼
    PROBING ──► the pause grows long, or a Retry-After ──► PAUSED ──► deadline ──► GIVEN UP
       └──────────────── a page or a witness is served: SERVING ────────────────────┘

Only PAUSED and GIVEN UP concern the user and the other workers of a fleet.
"""

from enum import Enum, auto

from scrapy_rfc9309.origins import messages as m
from scrapy_rfc9309.origins.holding import Activity
from scrapy_rfc9309.origins.messages import Action, Wake
from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import HOUR
from scrapy_rfc9309.origins.reply import SERVED, Reply
from scrapy_rfc9309.origins.throttle import Backoff, Throttle, Witness
from scrapy_rfc9309.origins.ticket import Ticket

_PROBES_BEFORE_GIVING_UP = 5
# Failures say nothing of the site any more once no request has waited for it this long.
_FORGIVEN_AFTER = HOUR


class State(Enum):
    SERVING = auto()
    SLOWED = auto()
    PROBING = auto()
    PAUSED = auto()
    GIVEN_UP = auto()


class Pages:
    __slots__ = (
        "_agent",
        "_backoff",
        "_held_since",
        "_is_given_up",
        "_is_told",
        "_last_held",
        "_origin",
        "is_asking_witness",
        "pause",
        "throttle",
    )

    def __init__(self, origin: str, backoff: Backoff, activity: Activity) -> None:
        self._origin, self._backoff = origin, backoff
        self.throttle = Throttle(backoff, activity)
        self.pause: Pause | None = None  # as the fleet shares it, until the site serves again
        self.is_asking_witness = False
        self._agent = ""
        self._held_since: float | None = None
        self._last_held = 0.0
        self._is_given_up = self._is_told = False

    @property
    def state(self) -> State:
        if self.pause:
            return State.GIVEN_UP if self._is_given_up else State.PAUSED
        if self.throttle.is_probing or self.is_asking_witness:
            return State.PROBING
        return State.SLOWED if self.throttle.gap.seconds else State.SERVING

    @property
    def is_failing(self) -> bool:
        """Whether it is PROBING, PAUSED or GIVEN UP, in all of which one request goes at a time."""
        return self.pause is not None or self.throttle.is_probing or self.is_asking_witness

    @property
    def paused_until(self) -> float:
        return max(self.throttle.paused_until, self.throttle.asked_until)

    @property
    def answer(self) -> str:
        return self.pause.answer if self.pause else self.throttle.last_failure.words

    def answered(self, ticket: Ticket, reply: Reply, now: float) -> list[Action]:
        if not self._backoff.longest:
            return []
        if reply is SERVED or not reply.is_failure(self._backoff.retried_statuses):
            # A token that is served says nothing of the page that waits for it.
            return [] if ticket.kind == "awaited" else self.served(now, self._as_witness(ticket))

        throttle, self._agent = self.throttle, ticket.agent
        actions: list[Action] = []
        last_concern = max(throttle.reacted_at, self.paused_until, self._last_held)
        if throttle.failures and now > last_concern + _FORGIVEN_AFTER:
            throttle.end_pause()
            self._forget_pause()
        ticket.has_failed, ticket.is_try_free = True, throttle.is_free(ticket, reply)
        if throttle.failed(ticket, reply, now):
            self.is_asking_witness = self.is_asking_witness or throttle.wants_witness
            if reply.says_too_fast or throttle.is_probing:
                actions.append(m.Throttled(reply.words, throttle.gap.rate))
        return [*actions, *self._share_if_long(now), Wake()]

    def _as_witness(self, ticket: Ticket) -> Witness | None:
        if ticket.method != "GET" or ticket.url.removesuffix("/") == self._origin:
            return None
        return Witness(ticket.url, ticket.request)

    def served(self, now: float, witness: Witness | None = None) -> list[Action]:
        was_failing = self.is_failing
        self.throttle.served(now, witness)
        return self._resume(now) if was_failing else []

    def witness_answered(self, reply: Reply | None, now: float) -> list[Action]:
        """`reply` is None if the witness could not be asked for."""
        self.is_asking_witness = False
        self.throttle.witness_answered(reply, now)
        if reply is None:
            return [Wake()]
        return [*self._share_if_long(now), Wake()] if self.throttle.failures else self._resume(now)

    def _share_if_long(self, now: float) -> list[Action]:
        throttle, before = self.throttle, self.pause
        if not (before or throttle.is_long_pause or throttle.asked_until > now):
            return []
        if before and (before.until, before.pauses) == (self.paused_until, throttle.failures):
            return []
        answer = throttle.last_failure.words if throttle.last_failure is not SERVED else self.answer
        begun = before or Pause(self._origin, "paused", answer, now, 0.0)
        self.pause = begun.changed(
            now,
            answer=answer,
            until=self.paused_until,
            pauses=throttle.failures,
            asked_until=throttle.asked_until,
        )
        return [self._tell(self.pause), m.SharePause(self.pause)]

    def _resume(self, now: float) -> list[Action]:
        self._held_since = None
        if self.pause is None or now < self.throttle.asked_until:
            return [Wake()]
        over = self.pause.changed(now, state="over", until=0.0, asked_until=0.0)
        return [*self._end(over), m.SharePause(over), Wake()]

    def _end(self, over: Pause) -> list[Action]:
        actions: list[Action] = [self._tell(over)] if self._is_told else []
        self._forget_pause()
        return actions

    def _forget_pause(self) -> None:
        self.pause, self._held_since = None, None
        self._is_told = self._is_given_up = False

    def take_over(self, theirs: Pause, crawl_began: float, now: float) -> list[Action]:
        """What another crawl on the store has met, or what the user has lifted."""
        ours, throttle = self.pause, self.throttle
        if theirs.state == "denied" or not self._backoff.longest or (ours and theirs.at <= ours.at):
            return []
        if theirs.state == "over":
            if theirs.is_lifted and theirs.at > throttle.reacted_at:
                throttle.asked_until = 0.0
            elif ours is None or now < throttle.asked_until:
                return self._restore_retry_after(theirs, now)
            throttle.end_pause()
            return [*self._end(theirs), Wake()]

        if theirs.at >= crawl_began:
            throttle.join_pause(theirs.pauses, theirs.until, theirs.asked_until, now)
        elif theirs.asked_until > now:  # of an earlier run's pause, only the site's own wish counts
            throttle.join_pause(1, 0.0, theirs.asked_until, now)
        else:
            return []
        self.pause = theirs
        return [*self._restore_retry_after(theirs, now), Wake()]

    def _restore_retry_after(self, theirs: Pause, now: float) -> list[Action]:
        """The store keeps the latest pause, whose worker may not know of a longer Retry-After."""
        asked_until = self.throttle.asked_until
        if asked_until <= max(theirs.asked_until, now):
            return []
        state = "paused" if theirs.state == "over" else theirs.state
        self.pause = theirs.changed(
            now, state=state, until=self.paused_until, asked_until=asked_until, is_lifted=False
        )
        return [m.SharePause(self.pause)]

    def held_since(self, now: float) -> float:
        """Since when this crawl's requests have waited for the site to serve again."""
        return now if self._held_since is None else self._held_since

    def hold(self, agent: str, deadline: float, may_keep: bool, now: float) -> list[Action]:
        """A request waits for a pause, or for the probe that ends it."""
        self._agent, self._held_since, self._last_held = agent, self.held_since(now), now
        throttle = self.throttle
        actions: list[Action] = [self._tell(self.pause)] if self.pause and not self._is_told else []
        if self._is_given_up or throttle.failures <= _PROBES_BEFORE_GIVING_UP or now < deadline:
            return actions
        if throttle.witnessed_at < deadline:  # a witness has the last word
            self.is_asking_witness = True
            return actions
        self._is_given_up = True
        begun = self.pause or Pause(self._origin, "paused", self.answer, self.held_since(now), 0.0)
        self.pause = begun.changed(
            now, state="given_up", until=self.paused_until, pauses=throttle.failures
        )
        if not self._is_told:
            actions.append(self._tell(self.pause))
        return [*actions, m.GivenUp(self.pause, may_keep), m.SharePause(self.pause), Wake()]

    def _tell(self, pause: Pause) -> Action:
        is_first, self._is_told = not self._is_told, True
        return m.Refusing(self._agent, pause, is_first)
