"""Which ends of a download are failures, and the words for them."""

from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, StopDownload
from scrapy.http import Response

from scrapy_rfc9309.crawl.fetching.trouble import is_cut_by_crawl, trouble_of
from scrapy_rfc9309.origins.wording import TROUBLES

_TOO_LARGE = "it is larger than DOWNLOAD_MAXSIZE"


def error_in_words(error: Exception, request: Request) -> str | None:
    """None if the project's own code chose to drop the request.

    The error's text is left out. It often holds the URL, or a proxy's with its key.
    """
    if isinstance(error, StopDownload):
        return None
    if isinstance(error, IgnoreRequest):
        # Two of Scrapy's middlewares raise it for a page that they could not get.
        if str(error) == "max redirections reached":
            return "it redirects more often than REDIRECT_MAX_TIMES"
        return _TOO_LARGE if "DOWNLOAD_MAXSIZE" in str(error) else None
    if is_cut_by_crawl(error) and "max size" in str(error):
        return _TOO_LARGE
    trouble = trouble_of(error, direct=not request.meta.get("proxy"))
    return TROUBLES.get(trouble) or f"the download raised {type(error).__name__}"


def is_placeholder(response: Response) -> bool:
    """After a failure: whether this holds no page, as opposed to one got by another route."""
    return not response.body.strip() and "cached" not in response.flags


def is_asked_for(status: int, request: Request, crawler: Crawler) -> bool:
    """Whether the spider handles this status, by the rules of Scrapy's HttpErrorMiddleware."""
    meta, settings = request.meta, crawler.settings
    is_redirect = 300 <= status < 400
    if is_redirect and (meta.get("dont_redirect") or not settings.getbool("REDIRECT_ENABLED")):
        return True
    if meta.get("handle_httpstatus_all"):
        return True
    if "handle_httpstatus_list" in meta:
        return status in meta["handle_httpstatus_list"]
    if settings.getbool("HTTPERROR_ALLOW_ALL"):
        return True
    by_setting: Any = settings.getlist("HTTPERROR_ALLOWED_CODES")
    return status in getattr(crawler.spider, "handle_httpstatus_list", by_setting)
