"""When the project's own code or machine keeps a file from us: who it was, and what mends it."""

import logging
from traceback import extract_tb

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
    def replaced(cls, middleware: str, method: str) -> "ProjectFault":
        fault = cls.in_middleware(middleware, method, "replaced the request")
        fault.remedy = f"keep the request's meta if it is for a fetch service, or {fault.remedy}"
        return fault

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
    def in_downloader(cls, error: Exception, words: str) -> "ProjectFault":
        remedy = "check DOWNLOAD_HANDLERS, DOWNLOADER_MIDDLEWARES and the request's meta"
        fault = cls("Scrapy's downloader", f"raised {words}", remedy)
        fault.__cause__ = error
        return fault

    @classmethod
    def short_of_files(cls) -> "ProjectFault":
        return cls("this process", "can open no more files", "raise the limit: ulimit -n 4096")


class FaultLog:
    """One ERROR and one WARNING for each component, which would otherwise repeat for every site."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._told: set[str] = set()
        self._warned: set[str] = set()

    def warn_of_doubt(self, url: str, fault: ProjectFault) -> None:
        if fault.component in self._warned:
            return
        self._warned.add(fault.component)
        logger.warning(
            "Cannot tell whether the site sent this answer for %s: %s. Where no unexpired copy is "
            "at hand, this crawl takes such a site to have no rules, and stores nothing. If the "
            "middleware does not pass on what sites send, %s",
            printable(url),
            printable(str(fault)),
            fault.remedy,
            extra={"spider": self._crawler.spider},
        )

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
