"""How long a request waits inside the downloader, where the close of a crawl has to wait for it."""

import math
from typing import NamedTuple

from scrapy_rfc9309.origins.messages import Wait
from scrapy_rfc9309.origins.ticket import Stage, Ticket

# While it stays, a page keeps the crawl from looking further ahead than its slots reach.
MOMENT = 0.5
_GRACE = 3.0
_LAST_FETCH = 30.0
_LONGEST_PAUSE_AT_A_CLOSE = 10.0


class Close(NamedTuple):
    began: float = math.inf
    # The crawl has finished or will be resumed, so what is not downloaded now is lost for good.
    is_patient: bool = False


def is_brief(wait: Wait) -> bool:
    """Whether it is for an answer that usually comes at once."""
    return wait.reason in ("fetch", "turn")


def stays_until(ticket: Ticket, wait: Wait, arrived: float, close: Close, now: float) -> float:
    """After that time a page goes back to its queue, and any other request is skipped."""
    if ticket.kind == "page" and ticket.stage is not Stage.LANDED:
        return 0.0 if wait.reason == "resume" else close.began
    if wait.reason == "fetch":
        return max(close.began, arrived) + (_LAST_FETCH if close.is_patient else _GRACE)
    if wait.reason not in ("pace", "turn", "pause"):
        return close.began
    # A site that still serves gets the time that its pace needs. One that has stopped does not.
    if close.is_patient and wait.ends <= now + _LONGEST_PAUSE_AT_A_CLOSE:
        return math.inf
    return close.began + _GRACE
