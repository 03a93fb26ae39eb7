"""A request for a site's file that travels the way of one of its pages."""

from base64 import b64encode
from copy import copy
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from scrapy import Request
from scrapy.http.request import NO_CALLBACK
from scrapy.settings import BaseSettings

from scrapy_rfc9309.crawl.fetching.handler_options import ZyteApi
from scrapy_rfc9309.origins.urls import origin_of

OWN_META = {
    "allow_offsite": True,
    "autothrottle_dont_adjust_delay": True,
    "dont_cache": True,  # the HTTP cache would pin a 503 for good
    "dont_merge_cookies": True,
    "dont_redirect": True,
    "dont_retry": True,
    "download_fail_on_dataloss": False,
    "download_maxsize": 0,  # it would throw the body away, and we keep its beginning
    "download_warnsize": 0,
}
_LOGIN_META = ("http_user", "http_pass", "http_auth_domain")


class Borrower:
    def __init__(self, settings: BaseSettings, meta_keys: tuple[str, ...]) -> None:
        self._zyte_api = ZyteApi(settings, meta_keys)
        self._meta_keys = [key for key in meta_keys if key not in (*ZyteApi.KEYS, *_LOGIN_META)]

    def request(self, url: str, page: Request, *, at_home: bool) -> Request:
        """`url` is escaped already. It is `at_home` if it is on the page's own origin."""
        keys, headers = ["bindaddress", "download_handler", *self._meta_keys], [b"User-Agent"]
        if "_scheme_proxy" not in page.meta:  # one from the environment is chosen anew by URL
            keys += ["proxy", "proxy_headers", "_auth_proxy"]
            headers += [b"Proxy-Authorization"]
        if at_home:
            keys += _LOGIN_META
            headers += [b"Host"]

        meta = {key: _unshared(page.meta[key]) for key in keys if key in page.meta}
        meta |= self._zyte_api.meta_for_file(page.meta) | OWN_META
        # A slot ignores priority, so in the pages' slot a fetch would queue behind them all.
        meta["download_slot"] = f"robots.txt of {origin_of(url)}"
        meta["verbatim_url"] = True  # which spares it a second escaping
        request = Request(url, NO_CALLBACK, meta=meta, dont_filter=True, priority=1000)
        del request.meta["verbatim_url"]  # a middleware may give it another URL
        for name in headers:
            if name in page.headers:
                request.headers[name] = page.headers.getlist(name)
        if at_home and (login := _basic_login(page)):
            request.headers[b"Authorization"] = login
        return request


def plain_copy(request: Request, **changes: Any) -> Request:
    """`Request.replace` fails for a subclass whose constructor takes other arguments."""
    return Request(**{name: getattr(request, name) for name in Request.attributes} | changes)


def moved(page: Request, url: str) -> Request:
    """The request as a browser went on with it to `url`. A login stays with its own origin."""
    request = plain_copy(page, url=url)
    if origin_of(url) != origin_of(page.url):
        request.headers.pop(b"Authorization", None)
        request.headers.pop(b"Host", None)
        for key in _LOGIN_META:
            request.meta.pop(key, None)
    return request


def _basic_login(page: Request) -> bytes | None:
    if given := page.headers.get(b"Authorization"):
        # Other schemes may be signed for the page's URL, and would turn a 200 into a 403.
        return given if given.lower().startswith(b"basic ") else None
    if "@" in page.url and (parts := urlsplit(page.url)).username:
        return b"Basic " + b64encode(unquote_to_bytes(f"{parts.username}:{parts.password or ''}"))
    return None


def _unshared(value: Any) -> Any:
    # Plug-ins write to their dicts.
    return copy(value) if isinstance(value, dict) else value
