"""Schedulers such as users write."""

import pickle
from collections import deque
from pathlib import Path

from scrapy import Request
from scrapy.utils.request import request_from_dict


class EachUrlOnce:
    """Ignores `dont_filter`, and has only the three methods that Scrapy asks for."""

    def __init__(self):
        self.queue, self.offered = deque(), []

    def enqueue_request(self, request):
        is_new = request.url not in self.offered
        self.offered.append(request.url)
        if is_new:
            self.queue.append(request)
        return is_new

    def next_request(self):
        return self.queue.popleft() if self.queue else None

    def has_pending_requests(self):
        return bool(self.queue)


class Saving(EachUrlOnce):
    """Filters duplicates as Scrapy's does, and saves its queue in the working folder."""

    file = Path("saved.pickle")

    def open(self, spider):
        self.spider = spider
        if self.file.exists():
            saved, self.offered = pickle.loads(self.file.read_bytes())
            self.queue.extend(request_from_dict(one, spider=spider) for one in saved)

    def enqueue_request(self, request):
        if request.dont_filter:
            self.queue.append(request)
        return request.dont_filter or super().enqueue_request(request)

    def close(self, reason):
        saved = [request.to_dict(spider=self.spider) for request in self.queue]
        self.file.write_bytes(pickle.dumps((saved, self.offered)))


class Frontier:
    """Forgets what it hands out, as scrapy-frontera does. What it is given stays in memory."""

    def __init__(self):
        self.given, self.taken = [], []

    def open(self, spider):
        self.urls = deque(spider.frontier_urls)
        spider.frontier = self

    def enqueue_request(self, request):
        self.given.append(request)
        return True

    def next_request(self):
        if self.given:
            return self.given.pop()
        if not self.urls:
            return None
        self.taken.append(self.urls.popleft())
        return Request(self.taken[-1])

    def has_pending_requests(self):
        return bool(self.given or self.urls)
