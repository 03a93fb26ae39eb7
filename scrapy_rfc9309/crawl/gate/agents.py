"""Which agent a request is checked as."""

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Headers
from scrapy.settings import BaseSettings
from scrapy.utils.python import to_unicode


def default_agent(settings: BaseSettings, spider: object = None) -> str:
    """The agent of a request that brings no User-Agent header of its own."""
    agent = (
        settings["ROBOTSTXT_USER_AGENT"]
        or Headers(settings.getdict("DEFAULT_REQUEST_HEADERS")).get("User-Agent")
        or getattr(spider, "user_agent", settings["USER_AGENT"])
    )
    return to_unicode(agent or "", errors="replace")


class Agents:
    """Foresees the header that the middlewares after ours will give a request."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._header_counts = not crawler.settings["ROBOTSTXT_USER_AGENT"]
        self._default: str | None = None

    def of(self, request: Request) -> str:
        if self._header_counts and b"User-Agent" in request.headers:
            return (request.headers[b"User-Agent"] or b"").decode(errors="replace")
        if self._default is None:
            self._default = default_agent(self._crawler.settings, self._crawler.spider)
        return self._default
