"""Downloader middlewares such as users write."""

import asyncio

from scrapy import Request


class WithCrawler:
    """A middleware or pipeline that needs its crawler."""

    def __init__(self, crawler):
        self.crawler = crawler

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler)


class TokenForEachPage(WithCrawler):
    """Downloads a token from the site of each request, before it lets that request go."""

    async def process_request(self, request):
        # With Scrapy's own middleware too, robots.txt cannot wait for a page of its site.
        if request.url.startswith("http") and not request.url.endswith(("/token", "/robots.txt")):
            origin = "/".join(request.url.split("/")[:3])
            request.headers["X-Token"] = (await self.token(origin)).body

    async def token(self, origin):
        return await self.crawler.engine.download_async(Request(origin + "/token"))


class OneToken(TokenForEachPage):
    """All of a site's requests wait for the same download."""

    def __init__(self, crawler):
        super().__init__(crawler)
        self.downloads = {}

    async def token(self, origin):
        if origin not in self.downloads:
            self.downloads[origin] = asyncio.ensure_future(super().token(origin))
        return await asyncio.shield(self.downloads[origin])
