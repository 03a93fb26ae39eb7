"""The gap between a crawl's requests to an origin, and the pages a day that it leaves."""

from dataclasses import dataclass

from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.wording import quoted
from scrapy_rfc9309.robots import CrawlDelay


@dataclass(frozen=True, slots=True)
class Pace:
    asked: CrawlDelay | None  # by the site
    gap: float  # what crawls keep
    setting: str  # what makes them differ

    @property
    def pages_a_day(self) -> int | None:
        return _pages_a_day(self.gap)

    @property
    def brief(self) -> str:
        return f"{self.gap:g} s, {self.pages_a_day:,} a day" if self.pages_a_day is not None else ""

    @property
    def effect(self) -> str:
        """To follow the site's line, if there is one."""
        told = [f"asks for {_gap(self.asked.seconds)}."] if self.asked else []
        if self.asked is None or self.asked.seconds != self.gap:
            told.append(f"Under {self.setting}, crawls leave {_gap(self.gap)}.")
        return " ".join(told)

    def __str__(self) -> str:
        line = f"line {self.asked.line} {quoted(self.asked.text)} " if self.asked else ""
        return line + self.effect


def pace_of(asked: CrawlDelay | None, site: SiteRule | None, longest: float) -> Pace | None:
    """`longest` is the most that the settings let a site ask for."""
    pace = _by_settings(asked, site, longest)
    if site and site.min_delay > (pace.gap if pace else 0):
        return Pace(asked, site.min_delay, "the store's rule")
    return pace


def _by_settings(asked: CrawlDelay | None, site: SiteRule | None, longest: float) -> Pace | None:
    if site and site.delay is not None:
        return Pace(asked, site.delay, "RFC9309_SITES")
    if asked is None:
        return None
    setting = "RFC9309_MAX_CRAWL_DELAY" if longest else "the project's settings"
    return Pace(asked, min(asked.seconds, longest), setting)


def _pages_a_day(gap: float) -> int | None:
    return int(DAY / gap) if gap >= 1e-6 else None


def _gap(seconds: float) -> str:
    pages = _pages_a_day(seconds)
    if pages is None:
        return "no gap between requests"
    return f"{seconds:g} s between requests: at most {pages:,} pages a day"
