"""Retries and redirects that the duplicate filter drops, so that no download ends their pages."""

from collections import OrderedDict, deque

from scrapy import Request

from scrapy_rfc9309.crawl.recording.asked import Page, page_of

# Scrapy puts a redirect ahead of other requests, so its end is soon known.
_REMEMBERED = 1000


class SharedTargets:
    """Of many redirects to one URL only the first is followed, and the others share its end."""

    def __init__(self) -> None:
        self._dropped: deque[tuple[str, Request]] = deque(maxlen=_REMEMBERED)
        self._failed: OrderedDict[str, Page] = OrderedDict()  # by each URL on the way to it

    def failure_at(self, url: str) -> Page | None:
        return self._failed.get(url)

    def note_dropped(self, redirect: Request) -> None:
        self._dropped.append((page_of(redirect).url, redirect))

    def note_failure(self, page: Page, request: Request) -> list[Request]:
        """Returns the dropped redirects that would have ended there too."""
        urls = {page.url, *request.meta.get("redirect_urls", ())}
        self._failed.update(dict.fromkeys(urls, page))
        while len(self._failed) > _REMEMBERED:
            self._failed.popitem(last=False)
        sharing = [dropped for dropped in self._dropped if dropped[0] in urls]
        for dropped in sharing:
            self._dropped.remove(dropped)
        return [redirect for _, redirect in sharing]
