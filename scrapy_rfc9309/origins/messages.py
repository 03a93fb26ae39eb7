"""What an origin's state machine is asked and told, and what it says in return."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from scrapy_rfc9309.origins.decision import Cause, Decision
from scrapy_rfc9309.origins.files import File, GetFile
from scrapy_rfc9309.origins.pause import Pause, Reply
from scrapy_rfc9309.origins.record import Record
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.snapshot import Case, Snapshot
from scrapy_rfc9309.robots import CrawlDelay

if TYPE_CHECKING:
    from scrapy_rfc9309.origins.machine import Origin


@dataclass(slots=True)
class Ask:
    """A request, as the machine sees it."""

    origin: "Origin"
    request: Any  # which the machine only tells apart from others, and hands back
    url: str
    agent: str
    crawler: str
    sent_as: str | None = None  # the URL on the wire, if the download handler respells it
    proxy: str | None = None
    is_exempt: bool = False  # from all but the user's own block or hold
    is_own: bool = False  # a well-known file or the home page, which we ask for ourselves
    is_sitemap: bool = False  # by the spider's word
    is_awaited: bool = False  # by a middleware, for another request
    is_cached: Callable[[], bool] | None = None  # whether the HTTP cache will answer it
    is_queued: bool = False  # it is still in a scheduler
    is_direct: bool = False  # it waits outside the scheduler, ahead of the origin's pages
    file_of: str | None = None  # the origin of the page whose item waits for it
    is_unseen: bool = False  # it has not met the downloader middlewares yet
    can_keep: bool = False  # in a queue that outlives the crawl
    already_downloaded: bool = False  # a browser was redirected to it, so only the decision is left
    is_sending: bool = False  # it has passed the middlewares, and the next step is the wire
    has_waited: bool = False  # there, so that its decision may have expired


# The three answers to `Origin.status`.


class Go(NamedTuple):
    case: Case | None  # None if nothing was decided, as for an exempt request
    takes_turn: bool = False


class Deny(NamedTuple):
    cause: Cause
    case: Case
    decision: Decision


# `turn`: the store is being asked for it. `hold`: the user's. `files`: the origin's earlier pages
# wait for media files. `resume`: it was given up, and its requests are kept for the next run.
Reason = Literal["fetch", "outage", "resume", "pace", "turn", "pause", "hold", "files"]


class Wait(NamedTuple):
    reason: Reason
    until: float  # when to ask again, unless a Wake comes first. It is never infinite.
    ends: float = 0.0  # the end of a pause or a hold, or an outage's deadline
    gap: float = 0.0
    file: File[Any] | None = None  # the one that is being fetched or is unreachable
    refusal: Pause | None = None


Status = Go | Deny | Wait


# Events.


class NextInLine(NamedTuple):
    """The request has to wait, and is the first of those that do."""

    ask: Ask


class TurnTaken(NamedTuple):
    ask: Ask


class TurnUnused(NamedTuple):
    """The turn's request is slow to come, or has gone another way."""

    is_spent: bool  # the site may have been asked all the same, as through a fetch service


class TurnClaimed(NamedTuple):
    is_granted: bool
    seconds: float  # until the turn begins, or until it is worth claiming again


class Answered(NamedTuple):
    ask: Ask
    reply: Reply
    sent_at: float


class Recovered(NamedTuple):
    """A page failed on the wire, and a middleware has got it by another route."""


class FileArrived(NamedTuple):
    get: GetFile
    record: Record | None = None  # None if the attempt was abandoned
    content: Any = None  # None if it is the one that is known
    as_of: float | None = None  # when no fetch was due; None while the attempt goes on
    is_fetched: bool = False  # by this process


class HomeAnswered(NamedTuple):
    reply: Reply | None  # None if it could not be asked for, as during an outage of robots.txt


class PauseShared(NamedTuple):
    refusal: Pause


class SiteChanged(NamedTuple):
    site: SiteRule | None


class ShareUsedUp(NamedTuple):
    is_used_up: bool


class Closing(NamedTuple):
    pass


Event = (
    NextInLine
    | TurnTaken
    | TurnUnused
    | TurnClaimed
    | Answered
    | Recovered
    | FileArrived
    | HomeAnswered
    | PauseShared
    | SiteChanged
    | ShareUsedUp
    | Closing
)


# Actions, with GetFile.


class GetHome(NamedTuple):
    cause: Ask


class ClaimTurn(NamedTuple):
    gap: float


class ReleaseTurn(NamedTuple):
    after: float
    gap: float


class SharePause(NamedTuple):
    refusal: Pause


class Wake(NamedTuple):
    """Have the origin's waiting requests ask again."""


# What the user is told.


class RulesRead(NamedTuple):
    agent: str
    before: Snapshot | None  # None if this process knew nothing of the origin
    after: Snapshot
    replaced: Snapshot | None  # what a fetch of this process has superseded


class Slowed(NamedTuple):
    line: CrawlDelay
    gap: float


class Holding(NamedTuple):
    record: Record
    deadline: float


class GivenUp(NamedTuple):
    why: Record | Pause
    may_keep: bool  # whether requests that can be kept for a resume are


class Refusing(NamedTuple):
    """The origin has begun to refuse, has been paused again, or serves again."""

    agent: str
    refusal: Pause
    is_first: bool  # since it last served


News = RulesRead | Slowed | Holding | GivenUp | Refusing
Action = GetFile | GetHome | ClaimTurn | ReleaseTurn | SharePause | Wake | News
