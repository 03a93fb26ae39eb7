"""Whether a crawl that has run out of work has finished, or was lost to a site."""

from collections.abc import Iterable

from scrapy_rfc9309.origins.decision import Decision
from scrapy_rfc9309.origins.messages import Deny, Wait

UNREACHABLE, REFUSING = "robotstxt_unreachable", "site_refusing"


class CloseReason:
    def __init__(self) -> None:
        self._reasons: set[str] = set()
        self._has_dead_link = False
        self._forbidden_start: Decision | None = None
        self._has_response = False

    def note_response(self) -> None:
        self._has_response = True

    def note_denied(self, deny: Deny, *, is_start_request: bool) -> None:
        if deny.cause == "refusing":
            self._reasons.add(REFUSING)
        elif deny.cause == "unreachable" and deny.case.snapshot.last_good:
            self._reasons.add(UNREACHABLE)
        elif deny.cause == "unreachable":
            self._has_dead_link = True
        elif deny.cause == "disallowed" and is_start_request and self._forbidden_start is None:
            self._forbidden_start = deny.decision

    def loss(self, waits: Iterable[Wait], *, has_pages: bool) -> str | None:
        """The close reason, if a site has lost the crawl. `waits` are those of the queues."""
        reasons = set(self._reasons)
        for wait in waits:
            if wait.reason == "resume":
                reasons.add(UNREACHABLE if wait.file else REFUSING)
        if self._has_dead_link and not has_pages:  # otherwise it was one dead link among many
            reasons.add(UNREACHABLE)
        return next((reason for reason in (UNREACHABLE, REFUSING) if reason in reasons), None)

    @property
    def forbidden_start(self) -> Decision | None:
        """The first start request that robots.txt forbade, if the crawl got nothing else."""
        return None if self._has_response else self._forbidden_start
