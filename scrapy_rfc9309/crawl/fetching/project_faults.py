"""When the project's own code or machine keeps a file from us: who it was, and what mends it."""

import logging
from traceback import extract_tb

from pydispatch.dispatcher import getAllReceivers, liveReceivers
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest

from scrapy_rfc9309.crawl.fetching.trouble import describe
from scrapy_rfc9309.origins.wording import printable

logger = logging.getLogger("scrapy_rfc9309")

_SKIP_LINE = 'if request.meta.get("is_robotstxt_request"): return'


class ProjectFault(Exception):
    """It is no outage of the site, and is never stored."""

    def __init__(self, component: str, what_it_did: str, remedy: str) -> None:
        super().__init__(f"{component} {what_it_did}")
        self.component, self.remedy = component, remedy

    @classmethod
    def in_middleware(cls, middleware: str, method: str, what_it_did: str) -> "ProjectFault":
        line = f"{_SKIP_LINE} response" if method == "process_response" else _SKIP_LINE
        return cls(middleware, what_it_did, f"begin its {method}() with: {line}")

    @classmethod
    def raised(cls, middleware: str, method: str, error: Exception) -> "ProjectFault":
        if isinstance(error, IgnoreRequest):
            what_it_did = "dropped the request"
        else:
            place = extract_tb(error.__traceback__)[-1]
            what_it_did = f"raised {describe(error, None)} ({place.filename}:{place.lineno})"
        fault = cls.in_middleware(middleware, method, what_it_did)
        fault.__cause__ = error
        return fault

    @classmethod
    def cut_off(cls, crawler: Crawler) -> "ProjectFault":
        """Scrapy does not say which handler has raised StopDownload, so all are named."""
        names = {
            f"{handler.__module__}.{getattr(handler, '__qualname__', type(handler).__name__)}"
            for signal in (signals.headers_received, signals.bytes_received)
            for handler in liveReceivers(getAllReceivers(crawler.signals.sender, signal))
        }
        theirs = sorted(name for name in names if not name.startswith("scrapy_rfc9309."))
        component = f"the signal handler {' or '.join(theirs)}".strip()
        return cls(component, "cut the file off", f"begin the handler with: {_SKIP_LINE}")

    @classmethod
    def in_downloader(cls, error: Exception, words: str) -> "ProjectFault":
        remedy = "check DOWNLOAD_HANDLERS, DOWNLOADER_MIDDLEWARES and the request's meta"
        fault = cls("Scrapy's downloader", f"raised {words}", remedy)
        fault.__cause__ = error
        return fault

    @classmethod
    def short_of_files(cls) -> "ProjectFault":
        return cls("this process", "can open no more files", "raise the limit: ulimit -n 4096")


class FaultLog:
    """One ERROR for each component, which would otherwise repeat for every site."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._told: set[str] = set()

    def tell(self, url: str, fault: ProjectFault) -> None:
        if fault.component in self._told:
            return
        self._told.add(fault.component)
        logger.error(
            "Cannot get %s, because %s. The site is not to blame, but where this leaves us "
            "without a site's robots.txt, its requests fail. To mend it, %s",
            printable(url),
            printable(str(fault)),
            fault.remedy,
            extra={"spider": self._crawler.spider},
        )
