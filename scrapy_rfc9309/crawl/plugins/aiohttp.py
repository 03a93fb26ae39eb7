"""The URL that a download handler really sends, where it is not the request's own."""

from contextlib import suppress

from scrapy import Request
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object


class WireSpelling:
    """aiohttp decodes some escapes before it sends a URL: `/a%3Db` goes out as `/a=b`."""

    def __init__(self, settings: BaseSettings) -> None:
        self._prefixes = tuple(f"{s}:" for s in ("http", "https") if _uses_aiohttp(settings, s))
        if self._prefixes:
            from yarl import URL  # it comes with aiohttp

            self._parse = URL

    def of(self, request: Request) -> str | None:
        """The other spelling, on the same origin, or None if there is none."""
        url = request.url
        if not url.startswith(self._prefixes) or request.meta.get("verbatim_url"):
            return None
        try:
            sent = str(self._parse(url))
        except ValueError:  # the download will fail too
            return None
        return None if sent == url else sent


def _uses_aiohttp(settings: BaseSettings, scheme: str) -> bool:
    for path in (
        settings.getwithbase("DOWNLOAD_HANDLERS").get(scheme),
        settings.get(f"ZYTE_API_FALLBACK_{scheme.upper()}_HANDLER"),
    ):
        with suppress(Exception):  # Scrapy reports a handler that does not load
            if path and any(
                c.__name__ == "AiohttpDownloadHandler" for c in load_object(path).__mro__
            ):
                return True
    return False
