"""What other packages' download handlers must be told, so that a file comes back as it is."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from scrapy import Request
from scrapy.http import Response
from scrapy.settings import BaseSettings

from scrapy_rfc9309.robots import SIZE_LIMIT

# The Zyte API parameters that say how to reach a site. The rest say what to do with one page.
_ZYTE_ROUTE = {"geolocation", "ipType", "session", "sessionContext", "sessionContextParameters"}
_CURL_PAGE_ARGS = {"allow_redirects", "data", "files", "json", "method", "multipart", "params"}
_CURL_LOGIN_ARGS = {"auth", "cookies", "headers"}
_GET_BYTES = """async (limit) => {
    const response = await fetch(location.href, {cache: "force-cache"});
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return Array.from(new Uint8Array(await response.arrayBuffer()).slice(0, limit));
}"""


class ZyteApi:
    """Asks for a plain body. A product or a screenshot would cost more, and hold no rules."""

    KEYS = ("zyte_api", "zyte_api_automap")

    def __init__(self, settings: BaseSettings, borrowed_keys: tuple[str, ...]) -> None:
        self._raw, self._automap = (key in borrowed_keys for key in self.KEYS)
        self._transparent = settings.getbool("ZYTE_API_TRANSPARENT_MODE")
        self._raw_defaults = settings.getdict("ZYTE_API_DEFAULT_PARAMS")
        self._automap_defaults = settings.getdict("ZYTE_API_AUTOMAP_PARAMS")

    def meta_for_file(self, page_meta: Mapping[str, Any]) -> dict[str, Any]:
        raw = page_meta.get("zyte_api", False)
        if self._raw and raw not in (False, None):
            params = self._raw_defaults | (raw if isinstance(raw, dict) else {})
        elif self._automap and (self._transparent or "zyte_api_automap" in page_meta):
            automap = page_meta.get("zyte_api_automap", True)
            if automap is False:
                return {"zyte_api_automap": False}
            params = self._automap_defaults | (automap if isinstance(automap, dict) else {})
        else:
            return {}
        route = {key: params[key] for key in _ZYTE_ROUTE if params.get(key)}
        # None takes a default away.
        return {"zyte_api_automap": dict.fromkeys(self._automap_defaults) | route}


def prepare_for_curl(request: Request, *, with_login: bool) -> None:
    """scrapy-impersonate reads no `download_timeout`, and its arguments were meant for a page."""
    unwanted = _CURL_PAGE_ARGS if with_login else _CURL_PAGE_ARGS | _CURL_LOGIN_ARGS
    args = request.meta.get("impersonate_args", {})
    request.meta["impersonate_args"] = {
        **{name: value for name, value in args.items() if name not in unwanted},
        "timeout": request.meta["download_timeout"],
    }


class BrowserVisit:
    """Watches scrapy-playwright open a file, to get the site's answer and not a view of it."""

    def __init__(self, request: Request) -> None:
        from scrapy_playwright.page import PageMethod

        self.body: bytes | None = None  # stays None for a file that the browser saves to disk
        self._last: Response | None = None
        self._last_in_browser: Any = None
        meta = request.meta
        meta["playwright_include_page"] = False  # nobody would close it
        # The project's own methods wait for things that only a page has.
        meta["playwright_page_methods"] = [PageMethod(self._take_body)]
        meta["playwright_page_goto_kwargs"] = {"timeout": meta["download_timeout"] * 1000}
        meta["playwright_page_event_handlers"] = {"response": self._note}

    def _note(self, response: Any) -> None:
        if response.request.is_navigation_request():
            self._last = Response(response.url, status=response.status, headers=response.headers)
            self._last_in_browser = response

    async def _take_body(self, page: Any) -> None:
        with suppress(Exception):  # the browser keeps no body of a redirect or a download
            self.body = await self._last_in_browser.body()
        if self.body is None or self.body.isascii() or not self._last_in_browser.ok:
            return
        # Where the site names no charset, Chromium hands out its guess at the text: é as Ã©.
        if "charset" not in self._last_in_browser.headers.get("content-type", "").lower():
            self.body = bytes(await page.evaluate(_GET_BYTES, SIZE_LIMIT + 1))

    def response_behind(self, error: Exception) -> Response | None:
        """A browser fails on an answer without a body, and on a redirect too many."""
        if self._last is None or self._last.status == 200:
            return None
        if 300 <= self._last.status < 400:
            return Response(self._last.url, status=302) if "TOO_MANY" in str(error) else None
        return self._last
