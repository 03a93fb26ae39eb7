"""What an origin's state machine is asked and told, and what it says in return."""

from typing import Any, Literal, NamedTuple

from scrapy_rfc9309.origins.decision import Cause, Decision
from scrapy_rfc9309.origins.files import File, GetFile
from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import Record
from scrapy_rfc9309.origins.reply import Reply
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.snapshot import Case, Snapshot
from scrapy_rfc9309.origins.ticket import Ticket
from scrapy_rfc9309.robots import CrawlDelay

# The three answers to `Origin.status`.


class Go(NamedTuple):
    case: Case | None  # None if nothing was decided, as for an exempt request
    is_paced: bool = False  # then the machine must be told, with Released, if the request goes


class Deny(NamedTuple):
    cause: Cause
    case: Case
    decision: Decision


# fetch    a well-known file is on its way
# outage   robots.txt is unreachable
# resume   the origin was given up, and its requests are kept for the next run
# pace     a delay, or the gap that the throttle has found
# turn     the store is being asked for the turn
# pause    its pages fail
# hold     the user holds the site
# files    the origin's earlier pages wait for their media files
Reason = Literal["fetch", "outage", "resume", "pace", "turn", "pause", "hold", "files"]


class Wait(NamedTuple):
    reason: Reason
    until: float  # when to ask again, unless a Wake comes first. It is never infinite.
    ends: float = 0.0  # the end of a pause or a hold, or an outage's deadline
    gap: float = 0.0
    file: File[Any] | None = None  # the one that is being fetched or is unreachable
    answer: str | None = None  # what the site's pages answered, if that is why it waits


Status = Go | Deny | Wait


# Events.


class NextInLine(NamedTuple):
    """The request has to wait, and is the first of those that do."""

    ticket: Ticket


class Released(NamedTuple):
    """The request goes on, after a Go that was paced."""

    ticket: Ticket


class Left(NamedTuple):
    """A request that was released has ended without reaching the download handler."""

    ticket: Ticket
    may_have_asked: bool  # a middleware may have downloaded it by itself


class LeaseChecked(NamedTuple):
    """It comes several times a second while the turn's lease is ours."""

    is_crawl_busy: bool


class TurnClaimed(NamedTuple):
    is_granted: bool
    seconds: float  # until the turn begins, or until it is worth claiming again


class Answered(NamedTuple):
    ticket: Ticket
    reply: Reply | None  # None if the download failed for a reason that is not the site's


class Recovered(NamedTuple):
    """A page failed on the wire, and a middleware has got it by another route."""


class FileArrived(NamedTuple):
    get: GetFile
    record: Record | None = None  # None if the attempt was abandoned
    content: Any = None  # None if it is the one that is known
    as_of: float | None = None  # when no fetch was due; None while the attempt goes on
    is_fetched: bool = False  # by this process


class WitnessAnswered(NamedTuple):
    reply: Reply | None  # None if it could not be asked for, as during an outage of robots.txt


class PauseShared(NamedTuple):
    pause: Pause


class SiteChanged(NamedTuple):
    site: SiteRule | None


class ShareUsedUp(NamedTuple):
    is_used_up: bool


class Closing(NamedTuple):
    pass


Event = (
    NextInLine
    | Released
    | Left
    | LeaseChecked
    | TurnClaimed
    | Answered
    | Recovered
    | FileArrived
    | WitnessAnswered
    | PauseShared
    | SiteChanged
    | ShareUsedUp
    | Closing
)


# Actions, with GetFile.


class GetWitness(NamedTuple):
    url: str
    like: Any  # the request on which it is modelled


class ClaimTurn(NamedTuple):
    delay: float


class ReleaseTurn(NamedTuple):
    after: float
    delay: float


class SharePause(NamedTuple):
    pause: Pause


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


class Throttled(NamedTuple):
    """A failure has widened the gap, or has begun a pause."""

    answer: str
    rate: float | None  # the pages a second that the site accepts, once that is known


class Holding(NamedTuple):
    record: Record
    deadline: float


class GivenUp(NamedTuple):
    why: Record | Pause
    may_keep: bool  # whether requests that can be kept for a resume are


class Refusing(NamedTuple):
    """The origin has begun to refuse, has been paused again, or serves again."""

    agent: str
    pause: Pause
    is_first: bool  # since it last served


News = RulesRead | Slowed | Throttled | Holding | GivenUp | Refusing
Action = GetFile | GetWitness | ClaimTurn | ReleaseTurn | SharePause | Wake | News
