"""robots.txt for Scrapy, by RFC 9309, with the line behind every decision."""

from importlib import import_module
from typing import TYPE_CHECKING

from scrapy_rfc9309.origins.decision import Decision
from scrapy_rfc9309.robots import (
    CrawlDelay,
    Finding,
    Group,
    Oddity,
    OtherRecord,
    RobotsTxt,
    Rule,
    Verdict,
)
from scrapy_rfc9309.usage.values import Permissions, Statement

if TYPE_CHECKING:
    from scrapy_rfc9309.crawl.addon import Addon
    from scrapy_rfc9309.crawl.decisions import decision_of, permissions_of
    from scrapy_rfc9309.crawl.exceptions import (
        RobotsDisallowed,
        RobotsUnreachable,
        SiteBlocked,
        SiteRefusing,
        UsageRefused,
    )
    from scrapy_rfc9309.crawl.gate.middleware import RobotsTxtMiddleware
    from scrapy_rfc9309.crawl.parser import Rfc9309RobotParser
    from scrapy_rfc9309.crawl.signals import (
        origin_resumed,
        origin_stopped,
        request_skipped,
        robots_changed,
    )
    from scrapy_rfc9309.crawl.testing import make_decision
    from scrapy_rfc9309.crawl.usage.middleware import UsageMiddleware

__all__ = [
    "Addon",
    "CrawlDelay",
    "Decision",
    "Finding",
    "Group",
    "Oddity",
    "OtherRecord",
    "Permissions",
    "Rfc9309RobotParser",
    "RobotsDisallowed",
    "RobotsTxt",
    "RobotsTxtMiddleware",
    "RobotsUnreachable",
    "Rule",
    "SiteBlocked",
    "SiteRefusing",
    "Statement",
    "UsageMiddleware",
    "UsageRefused",
    "Verdict",
    "decision_of",
    "make_decision",
    "origin_resumed",
    "origin_stopped",
    "permissions_of",
    "request_skipped",
    "robots_changed",
]

# Loaded on first use, so that reading a file does not import Scrapy.
_CRAWL_MODULES = {
    "Addon": "addon",
    "Rfc9309RobotParser": "parser",
    "RobotsDisallowed": "exceptions",
    "RobotsTxtMiddleware": "gate.middleware",
    "RobotsUnreachable": "exceptions",
    "SiteBlocked": "exceptions",
    "SiteRefusing": "exceptions",
    "UsageRefused": "exceptions",
    "UsageMiddleware": "usage.middleware",
    "decision_of": "decisions",
    "make_decision": "testing",
    "origin_resumed": "signals",
    "origin_stopped": "signals",
    "permissions_of": "decisions",
    "robots_changed": "signals",
    "request_skipped": "signals",
}


def __getattr__(name: str) -> object:
    if name not in _CRAWL_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.crawl.{_CRAWL_MODULES[name]}"), name)
