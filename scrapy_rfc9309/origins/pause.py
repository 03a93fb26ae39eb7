"""Origins whose pages refuse the crawler: which answers count, and how long it then pauses."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from scrapy_rfc9309.origins.record import CLOCK_SKEW, HOUR
from scrapy_rfc9309.origins.urls import page_key

_FAILING = {502, 503, 504, 520, 521, 522, 523, 524}
_DENYING = {401, 402, 403}
_UNAVAILABLE_FOR_A_TIME = "HTTP 503 with Retry-After"
# A pause says nothing of the site any more once no request has waited for it this long.
_FORGIVEN_AFTER = HOUR


class Reply(NamedTuple):
    """How a page's download ended."""

    status: int | None  # None without a response
    retry_after: float | None = None
    challenge: str | None = None  # who sent it
    price: str | None = None  # of a 402

    @property
    def kind(self) -> Literal["served", "slower", "failing", "denied", "lost"]:
        status = self.status
        if status == 429 or (status == 503 and self.retry_after is not None):
            return "slower"
        if self.challenge or status in _FAILING:
            return "failing"
        return "lost" if status is None else "denied" if status in _DENYING else "served"

    @property
    def words(self) -> str:
        if self.status == 503 and self.retry_after is not None:
            return _UNAVAILABLE_FOR_A_TIME
        if self.challenge:
            return f"a challenge by {self.challenge} (HTTP {self.status})"
        return f"HTTP {self.status}" + (f", crawler-price {self.price}" if self.price else "")


SERVED, NO_REPLY = Reply(200), Reply(None)


@dataclass(frozen=True, slots=True)
class Pause:
    """`denied`: its pages all answer 401, 402 or 403. `over`: it serves again."""

    origin: str
    state: Literal["paused", "given_up", "denied", "over"]
    answer: str  # such as "HTTP 429" or "HTTP 402, crawler-price USD 0.01"
    since: float  # when the site began to refuse
    at: float  # the last change
    until: float = 0.0  # the end of the present pause
    pauses: int = 0  # how many came in a row
    asked_until: float = 0.0  # the end of the site's own Retry-After, which binds later runs too
    is_lifted: bool = False  # `site clear` has ended it, which overrules a Retry-After
    section: str = "/"  # how the paths of all its refused pages begin

    @property
    def status(self) -> int:
        return int(self.answer.partition("HTTP ")[2][:3])

    @property
    def asks_to_slow_down(self) -> bool:
        return self.status == 429 or self.answer == _UNAVAILABLE_FOR_A_TIME

    def slows(self, now: float, last_waited: float) -> bool:
        """Whether the origin is paused, or its next page is a probe."""
        is_recent = self.at - CLOCK_SKEW <= now < max(self.until, last_waited) + _FORGIVEN_AFTER
        return is_recent and self.state in ("paused", "given_up")

    def section_with(self, url: str) -> str:
        path = _path(url)
        if path.startswith(self.section):
            return self.section
        differing = (at for at, char in enumerate(path) if char != self.section[at])
        common = path[: next(differing, None)]
        return common[: max(common.rfind("/"), common.rfind("?")) + 1]

    def changed(self, now: float, **changes: object) -> "Pause":
        # The later change wins in the store, even if another worker's clock is ahead.
        at = self.at + 0.001 if now <= self.at < now + CLOCK_SKEW else now
        return replace(self, at=at, **changes)  # type: ignore[arg-type]


@dataclass(frozen=True, slots=True)
class Backoff:
    """`first` doubles with each failed probe. No pause lasts beyond `longest`; 0 means none."""

    first: float
    longest: float

    def begin(self, origin: str, url: str, reply: Reply, now: float) -> Pause:
        until = now + min(reply.retry_after or self.first, self.longest)
        return Pause(origin, "paused", reply.words, now, now, until, 1, section=_path(url))

    def after_probe(self, refusal: Pause, url: str, reply: Reply, now: float) -> Pause:
        doubled = 2 * max(refusal.until - refusal.at, 0) or self.first
        until = now + min(max(doubled, reply.retry_after or 0), self.longest)
        answer = reply.words if reply.status else refusal.answer
        pauses, section = refusal.pauses + 1, refusal.section_with(url)
        return refusal.changed(now, answer=answer, until=until, pauses=pauses, section=section)

    def after_straggler(self, refusal: Pause, reply: Reply, now: float) -> Pause | None:
        """A request that was already on its way shows nothing new, but for a longer Retry-After."""
        until = now + min(reply.retry_after or 0, self.longest)
        is_longer = reply.kind == "slower" and reply.retry_after and until > refusal.until
        return refusal.changed(now, until=until) if is_longer else None


def _path(url: str) -> str:
    return "/" + page_key(url).split("/", 3)[3]
