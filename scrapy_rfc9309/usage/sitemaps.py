"""Telling robots.txt and sitemaps from pages. They are only ways to pages."""

import re
from weakref import WeakKeyDictionary

from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.robots.paths import END, path_of

SITEMAP_ROOTS = ("urlset", "sitemapindex")

_SITEMAP_ENDING = re.compile(r"\.xml(?:\.gz)?\$?$")
_paths: WeakKeyDictionary[RobotsTxt, frozenset[str]] = WeakKeyDictionary()


def is_way_to_pages(url: str, robots: RobotsTxt) -> bool:
    """Whether the URL is robots.txt, is on one of its Sitemap lines, or is named like a sitemap."""
    if robots not in _paths:
        # Some sites give their home page as a sitemap, and it is a page all the same.
        listed = frozenset(map(path_of, ("/robots.txt", *robots.sitemaps)))
        _paths[robots] = listed - {"/" + END}
    path = path_of(url)
    name = path.partition("?")[0].lower()
    return path in _paths[robots] or ("sitemap" in name and bool(_SITEMAP_ENDING.search(name)))
