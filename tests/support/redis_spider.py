"""A `Worker`'s spider that takes its start URLs from Redis."""

from scrapy_redis.spiders import RedisSpider


class Fed(RedisSpider):
    name = "worker"

    def parse(self, response):
        pass

    def spider_idle(self, spider):
        spider.logger.info("Nothing left to do")
        super().spider_idle()
