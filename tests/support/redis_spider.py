"""A `Worker`'s spider that takes its start URLs from Redis."""

from scrapy_redis.spiders import RedisSpider


class Fed(RedisSpider):
    name = "worker"

    def parse(self, response):
        pass
