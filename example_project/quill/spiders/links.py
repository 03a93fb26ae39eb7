from urllib.parse import urlsplit

import scrapy
from scrapy.http import HtmlResponse
from scrapy.linkextractors import LinkExtractor

from scrapy_rfc9309 import RobotsDisallowed, RobotsUnreachable, SiteRefusing, UsageRefused


class LinksSpider(scrapy.Spider):
    """Follows the links of one host: scrapy crawl links -a url=https://site.example/"""

    name = "links"
    links = LinkExtractor()

    def __init__(self, url="", **kwargs):
        super().__init__(**kwargs)
        if not urlsplit(url).hostname:
            raise ValueError("Say where to start: -a url=https://site.example/")
        self.url = url
        self.allowed_domains = [urlsplit(url).hostname.removeprefix("www.")]

    async def start(self):
        yield scrapy.Request(self.url, errback=self.failed)

    def parse(self, response):
        yield {"url": response.url}
        if isinstance(response, HtmlResponse):
            yield from response.follow_all(self.links.extract_links(response), errback=self.failed)

    def failed(self, failure):
        if failure.check(RobotsDisallowed):
            decision = failure.value.decision
            rule = decision.verdict.rule
            # !r, because the text is the site's and this is your terminal.
            print(f"skipped  {decision.url}  line {rule.line} {rule.text!r} ({decision.basis})")
        elif failure.check(RobotsUnreachable, SiteRefusing, UsageRefused):
            print(f"skipped  {failure.value.decision.url}  {failure.value}")
        else:
            self.logger.warning("%s failed: %r", failure.request, failure.value)
