"""One robots.txt file: read it, choose the group, match, read its statements about use, lint.

No I/O and no Scrapy.
"""

from .agents import product_token
from .file import RobotsTxt
from .source import SIZE_LIMIT
from .status import outcome_of
from .values import CrawlDelay, Finding, Group, Oddity, OtherRecord, Rule, Verdict

__all__ = [
    "SIZE_LIMIT",
    "CrawlDelay",
    "Finding",
    "Group",
    "Oddity",
    "OtherRecord",
    "RobotsTxt",
    "Rule",
    "Verdict",
    "outcome_of",
    "product_token",
]
