"""A download handler that a server can tell from the usual one."""

from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler


class MarkingHandler(HTTP11DownloadHandler):
    async def download_request(self, request):
        request.headers["X-Handler"] = "marking"
        return await super().download_request(request)
