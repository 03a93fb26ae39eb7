"""The one record of a request, from the queue to its end.

    QUEUED ──► ENTERING ──► CHECKING ──► PASSED ──► AT WIRE ──► SENDING ──► ANSWERED ──► ENDED
    in the     the earlier  our          the later  before its  just before  the middlewares
    scheduler  middlewares  middleware   ones       slot        the handler  see the answer

A request waits at QUEUED, CHECKING and AT WIRE. A page that has long to wait at CHECKING ends this
ticket and goes back to its queue. Once it has passed our middleware it does not, unless this run
of the crawl will not send it any more. LANDED is the one stage of a further ticket, for the URL to
which a browser was redirected.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, Literal

from scrapy_rfc9309.origins.snapshot import Case

# page      from the scheduler
# media     a file that an item's pipeline downloads
# direct    any other download that goes past the scheduler
# awaited   a download that a middleware makes for another request to the same site, such as a token
# own       a well-known file or a witness, which we ask for ourselves
Kind = Literal["page", "media", "direct", "awaited", "own"]


class Stage(IntEnum):
    QUEUED = auto()
    ENTERING = auto()
    CHECKING = auto()
    PASSED = auto()
    AT_WIRE = auto()
    SENDING = auto()
    ANSWERED = auto()
    LANDED = auto()  # a browser was redirected to this URL, so only the decision is left
    ENDED = auto()


@dataclass(slots=True, eq=False)
class Ticket:
    """What the rules know of a request. They never look into `request` itself."""

    kind: Kind
    stage: Stage
    request: Any

    url: str = ""
    agent: str = ""
    crawler: str = ""
    sent_as: str | None = None  # the URL on the wire, if the download handler respells it
    proxy: str | None = None
    is_exempt: bool = False  # from all but the user's own block or hold
    is_sitemap: bool = False  # by the spider's word
    is_cached: Callable[[], bool] | None = None  # whether the HTTP cache will answer it
    file_of: str | None = None  # for a media file, the origin of the page whose item waits for it
    can_keep: bool = False  # it belongs to a queue that outlives the crawl

    case: Case | None = None  # on what grounds it was let pass
    has_met_middlewares: bool = False  # so the first of them have had their say
    is_released: bool = False  # its origin is paced, and this gap's one request is this one
    sent_at: float = 0.0  # 0 unless it reached the download handler

    # These come with a retry, and tell of its earlier tries.
    retry_times: int = 0  # as Scrapy counts them, so with the free ones
    failed_at: float | None = None  # the last time
    was_charged: bool = False  # one of them has used up a retry
    method: str = "GET"

    has_failed: bool = False  # this try, on the wire
    is_try_free: bool = False  # the site was to blame for that, so it uses up no retry

    @property
    def is_awaited(self) -> bool:
        """Whether other requests wait for this one, so that it must not wait for them."""
        return self.kind in ("awaited", "own")

    @property
    def is_work(self) -> bool:
        """Whether the crawl is there to get it. Tokens or heartbeats would prolong every hold."""
        return self.kind in ("page", "media")
