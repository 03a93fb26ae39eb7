"""Noticing components that do not go with the settings."""

import logging

from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware as BuiltInMiddleware
from scrapy.settings import BaseSettings, default_settings
from scrapy.utils.misc import load_object

from scrapy_rfc9309.crawl.component_settings import is_enabled
from scrapy_rfc9309.crawl.queues.user_scheduler import is_scrapy_redis
from scrapy_rfc9309.crawl.settings import Config

logger = logging.getLogger("scrapy_rfc9309")

USAGE_MIDDLEWARE = "scrapy_rfc9309.UsageMiddleware"


def check_set_up(settings: BaseSettings, config: Config) -> None:
    has_built_in = is_enabled(settings, "DOWNLOADER_MIDDLEWARES", BuiltInMiddleware)
    if config.dry_run:
        if settings.getbool("ROBOTSTXT_OBEY") and not has_built_in:
            logger.warning(
                "This is a dry run, and DOWNLOADER_MIDDLEWARES switches Scrapy's own robots.txt "
                "middleware off. So nothing obeys robots.txt, although ROBOTSTXT_OBEY is on."
            )
    elif has_built_in:
        logger.warning(
            "Scrapy's own robots.txt middleware, or a subclass of it, is on as well. It fetches "
            "every file again and drops requests without a record. Take it out."
        )
    elif settings["ROBOTSTXT_PARSER"] != default_settings.ROBOTSTXT_PARSER:
        logger.info("ROBOTSTXT_PARSER has no effect: scrapy-rfc9309 uses its own parser")

    if not config.store and is_scrapy_redis(load_object(settings["SCHEDULER"])):
        logger.warning(
            "RFC9309_STORE is not set, so this worker's store is a local file. Workers on other "
            "machines do not see it, and each keeps a site's Crawl-delay and pauses only for "
            "itself. Set RFC9309_STORE to the fleet's Redis URL."
        )

    if config.reads_pages and not is_enabled(
        settings, "SPIDER_MIDDLEWARES", load_object(USAGE_MIDDLEWARE)
    ):
        raise ValueError(
            "RFC9309_PURPOSE and RFC9309_OBEY_NOFOLLOW need the add-on, or "
            f'SPIDER_MIDDLEWARES = {{"{USAGE_MIDDLEWARE}": 10}}'
        )
