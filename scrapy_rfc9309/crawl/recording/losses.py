"""The pages that a run missed, as opposed to those that it was never allowed."""

from collections import Counter, OrderedDict
from hashlib import blake2b
from typing import NamedTuple

from scrapy import Request

from scrapy_rfc9309.origins.urls import without_credentials
from scrapy_rfc9309.runs import ORIGINS_KEPT, Loss, largest_losses

_KINDS_COUNTED = 2000
# An older loss stays counted, even if the crawl gets that page after all.
PAGES_REMEMBERED = 50_000


class Page(NamedTuple):
    """Tells requests apart. Many POSTs share one URL, and ask for different things."""

    url: str
    body_digest: str = ""

    @classmethod
    def of(cls, url: str, request: Request) -> "Page":
        digest = blake2b(request.body, digest_size=8).hexdigest() if request.body else ""
        return cls(without_credentials(url), digest)


class Missing(NamedTuple):
    """What is known of a page that has not come."""

    origin: str
    cause: str  # of the loss; empty for a 401, 402 or 403 that is not part of a ban
    detail: str
    requested_url: str | None  # the URL whose redirects led to it
    run: str
    recorded_as: str | None = None  # the agent of its `failed` record, if it has one


class Losses:
    """Counts each page once however often it is lost, and not at all if it comes later."""

    def __init__(self, run: str) -> None:
        self._run = run
        self.missing: OrderedDict[Page, Missing] = OrderedDict()  # the latest
        self.failed = 0  # this run's `failed` records that still hold
        self._by_cause: Counter[str] = Counter()
        self._by_kind: Counter[tuple[str, str, str]] = Counter()
        self._missing_at: Counter[str] = Counter()  # by URL

    def take_over(
        self, missed: dict[str, int], largest: list[Loss], missing: dict[Page, Missing]
    ) -> None:
        """What the earlier parts of a resumed job lost."""
        self._by_cause.update(missed)
        for loss in largest:
            self._by_kind[loss.origin, loss.cause, loss.detail] += loss.count
        self.missing.update(missing)
        self._missing_at.update(page.url for page in missing)

    def add(self, loss: Loss) -> None:
        """Pages that are not followed one by one. A negative count takes some back."""
        self._by_cause[loss.cause] += loss.count
        self._by_kind[loss.origin, loss.cause, loss.detail] += loss.count
        if len(self._by_kind) > _KINDS_COUNTED:
            self._by_kind = Counter(dict(self._by_kind.most_common(_KINDS_COUNTED // 2)))

    def add_page(self, page: Page, missing: Missing) -> None:
        before = self._forget(page)
        # Where two URLs redirect to one that fails, two pages are lost.
        if before and missing.requested_url in (None, before.requested_url):
            self._count(before, -1)
        self._count(missing, 1)
        self.missing[page] = missing
        self._missing_at[page.url] += 1
        if len(self.missing) > PAGES_REMEMBERED:
            self._forget(next(iter(self.missing)))

    def count_as_denied(self, page: Page) -> None:
        """Its 401, 402 or 403 has turned out to be part of a ban."""
        if missing := self.missing.get(page):
            self.add_page(page, missing._replace(cause="denied"))

    def recover(self, page: Page) -> Missing | None:
        """The page has come. Returns how it was lost, if it was."""
        missing = self._forget(page)
        if missing:
            self._count(missing, -1)
        return missing

    def is_any_missing_at(self, url: str) -> bool:
        return url in self._missing_at

    def so_far(self) -> tuple[dict[str, int], tuple[Loss, ...]]:
        """The numbers by cause, and the largest losses."""
        # A Counter's `+` leaves out what has dropped to zero.
        return dict(+self._by_cause), tuple(largest_losses(+self._by_kind, ORIGINS_KEPT))

    def _count(self, missing: Missing, step: int) -> None:
        if missing.cause:
            self.add(Loss(missing.origin, missing.cause, step, missing.detail))
        if missing.recorded_as is not None and missing.run == self._run:
            self.failed += step

    def _forget(self, page: Page) -> Missing | None:
        missing = self.missing.pop(page, None)
        if missing:
            self._missing_at[page.url] -= 1
            if not self._missing_at[page.url]:
                del self._missing_at[page.url]
        return missing
