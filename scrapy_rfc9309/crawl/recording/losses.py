"""The pages that a run missed, as opposed to those that it was never allowed."""

from collections import Counter, OrderedDict
from typing import NamedTuple

from scrapy_rfc9309.crawl.recording.asked import Page
from scrapy_rfc9309.runs import ORIGINS_KEPT, Loss, largest_losses

_KINDS_COUNTED = 2000
# An older loss stays counted, even if the crawl gets that page after all.
PAGES_REMEMBERED = 50_000


class Missing(NamedTuple):
    """What is known of a page that has not come."""

    origin: str
    cause: str  # of the loss; empty for a 401, 402 or 403 that is not part of a ban
    detail: str
    is_file: bool  # of a media pipeline
    run: str
    recorded_as: str | None = None  # the agent of its `failed` record, if it has one


class Losses:
    """Counts each page once however often it is lost, and not at all if it comes later."""

    def __init__(self, run: str) -> None:
        self._run = run
        self.missing: OrderedDict[Page, Missing] = OrderedDict()  # the latest
        self.failed = 0  # this run's `failed` records that still hold
        self.files = 0  # how many of the losses are media files
        self._by_cause: Counter[str] = Counter()
        self._by_kind: Counter[tuple[str, str, str]] = Counter()
        self._missing_at: dict[str, set[Page]] = {}  # by URL, and by requested URL

    def take_over(
        self, missed: dict[str, int], files: int, largest: list[Loss], missing: dict[Page, Missing]
    ) -> None:
        """What the earlier parts of a resumed job lost."""
        self._by_cause.update(missed)
        self.files += files
        for loss in largest:
            self._by_kind[loss.origin, loss.cause, loss.detail] += loss.count
        for page, how in missing.items():
            self._remember(page, how)

    def add(self, loss: Loss) -> None:
        """Pages that are not followed one by one. A negative count takes some back."""
        self._by_cause[loss.cause] += loss.count
        self._by_kind[loss.origin, loss.cause, loss.detail] += loss.count
        if len(self._by_kind) > _KINDS_COUNTED:
            self._by_kind = Counter(dict(self._by_kind.most_common(_KINDS_COUNTED // 2)))

    def add_page(self, page: Page, missing: Missing) -> None:
        if before := self._forget(page):
            self._count(before, -1)
        self._count(missing, 1)
        self._remember(page, missing)
        if len(self.missing) > PAGES_REMEMBERED:
            self._forget(next(iter(self.missing)))

    def count_as_denied(self, page: Page) -> None:
        """Its 401, 402 or 403 has turned out to be part of a ban."""
        if missing := self.missing.get(page):
            self.add_page(page, missing._replace(cause="denied"))

    def recover(self, url: str, body_digest: str) -> dict[Page, Missing]:
        """The page at this URL has come. Returns the losses that this makes good."""
        pages = [page for page in self._missing_at.get(url, ()) if page.body_digest == body_digest]
        recovered = {page: self.missing[page] for page in pages}
        for page, missing in recovered.items():
            self._forget(page)
            self._count(missing, -1)
        return recovered

    def is_any_missing_like(self, page: Page) -> bool:
        """Whether one is that differs only in its body."""
        others = self._missing_at.get(page.requested_url or page.url, ())
        return any(page == other._replace(body_digest=page.body_digest) for other in others)

    def so_far(self) -> tuple[dict[str, int], tuple[Loss, ...]]:
        """The numbers by cause, and the largest losses."""
        # A Counter's `+` leaves out what has dropped to zero.
        return dict(+self._by_cause), tuple(largest_losses(+self._by_kind, ORIGINS_KEPT))

    def _count(self, missing: Missing, step: int) -> None:
        if missing.cause:
            self.add(Loss(missing.origin, missing.cause, step, missing.detail))
            self.files += step * missing.is_file
        if missing.recorded_as is not None and missing.run == self._run:
            self.failed += step

    def _remember(self, page: Page, missing: Missing) -> None:
        self.missing[page] = missing
        for url in _urls_of(page):
            self._missing_at.setdefault(url, set()).add(page)

    def _forget(self, page: Page) -> Missing | None:
        missing = self.missing.pop(page, None)
        if missing:
            for url in _urls_of(page):
                self._missing_at[url].remove(page)
                if not self._missing_at[url]:
                    del self._missing_at[url]
        return missing


def _urls_of(page: Page) -> set[str]:
    return {page.url, page.requested_url or page.url}
