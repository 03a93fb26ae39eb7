"""What the spider asked for, kept while middlewares put other requests in the place of its own.

A rewritten URL often holds an API key, so records name the page by the spider's URL. Such a request
comes back through the scheduler, perhaps to another worker, so this has to travel in its meta.
"""

from contextlib import suppress
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import urlsplit

from scrapy import Request

from scrapy_rfc9309.origins.reply import Reply
from scrapy_rfc9309.origins.urls import origin_of, without_credentials

_ASKED_KEY = "_rfc9309_asked"


class Page(NamedTuple):
    """Tells the spider's requests apart."""

    url: str  # the spider's, or the one to which the site redirected that
    body_digest: str = ""  # many POSTs share one URL, and ask for different things
    requested_url: str | None = None  # the URL whose redirects led to `url`

    @property
    def origin(self) -> str | None:
        """None for a URL that robots.txt does not govern."""
        with suppress(ValueError):
            return origin_of(self.url)
        return None


def page_of(request: Request, url: str | None = None) -> Page:
    """`url` is the one that the request had, if a middleware may have changed it in place."""
    url = url or request.url
    carried = request.meta.get(_ASKED_KEY)
    if carried and carried["url"] == url:  # and not copied with the meta to another request
        return Page(*carried["page"])
    first = next(iter(request.meta.get("redirect_urls", ())), None)
    return Page(without_credentials(url), _digest(request), first and without_credentials(first))


def is_follow_up(request: Request) -> bool:
    """Whether a middleware made it: a redirect, a retry or a rewritten request."""
    carried = request.meta.get(_ASKED_KEY)
    return carried is not None and carried["url"] == request.url


def is_rewritten(request: Request) -> bool:
    return is_follow_up(request) and page_of(request).url != without_credentials(request.url)


def earlier_reply(request: Request) -> Reply | None:
    """How the site answered the try that this request follows up."""
    reply = is_follow_up(request) and request.meta[_ASKED_KEY]["reply"]
    return Reply(*reply) if reply else None


def carry(page: Page, request: Request, reply: Reply | None = None) -> None:
    """Note that `request` stands for `page`. Plain values, which every queue can serialise."""
    request.meta[_ASKED_KEY] = {
        "url": request.url,
        "page": list(page),
        "reply": reply and list(reply),
    }


def is_redirect(request: Request, following: Request) -> bool:
    hops_before = len(request.meta.get("redirect_urls", ()))
    return following is not request and len(following.meta.get("redirect_urls", ())) > hops_before


def carry_over_redirect(page: Page, request: Request, following: Request) -> None:
    url = without_additions(without_credentials(following.url), request)
    carry(Page(url, _digest(following), page.requested_url or page.url), following)


def forget_page(request: Request) -> None:
    request.meta.pop(_ASKED_KEY, None)


def keep_for_errback(request: Request) -> None:
    """The request has ended, but an errback may send it again with its rewritten URL."""
    page = page_of(request)
    forget_page(request)
    if page != page_of(request):
        carry(page, request)


def without_additions(url: str, request: Request) -> str:
    """Drop the parameters that a middleware added to `request`, which redirects and links echo."""
    if not is_rewritten(request):
        return url
    added = set(_parameters(request.url)) - set(_parameters(page_of(request).url))
    kept = [parameter for parameter in _parameters(url) if parameter not in added]
    return urlsplit(url)._replace(query="&".join(kept)).geturl()


def _parameters(url: str) -> list[str]:
    return urlsplit(url).query.split("&")


def _digest(request: Request) -> str:
    return blake2b(request.body, digest_size=8).hexdigest() if request.body else ""
