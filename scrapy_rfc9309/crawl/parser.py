"""The matcher alone, for Scrapy's ROBOTSTXT_PARSER setting."""

from scrapy.crawler import Crawler
from scrapy.robotstxt import RobotParser
from scrapy.utils.python import to_unicode

from scrapy_rfc9309.robots import RobotsTxt


class Rfc9309RobotParser(RobotParser):
    def __init__(self, robots: RobotsTxt) -> None:
        self.robots = robots

    @classmethod
    def from_crawler(cls, crawler: Crawler | None, robotstxt_body: bytes) -> "Rfc9309RobotParser":
        return cls(RobotsTxt.parse(robotstxt_body))

    def allowed(self, url: str | bytes, user_agent: str | bytes) -> bool:
        return self.robots.check(_text(url), _text(user_agent)).allowed

    def crawl_delay(self, user_agent: str | bytes) -> float | None:
        delay = self.robots.crawl_delay(_text(user_agent))
        return delay.seconds if delay else None

    def sitemaps(self) -> list[str]:
        return list(self.robots.sitemaps)


def _text(value: str | bytes) -> str:
    return to_unicode(value, errors="surrogateescape")
