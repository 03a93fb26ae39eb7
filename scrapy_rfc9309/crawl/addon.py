"""The add-on, which puts our middleware in the place of Scrapy's own."""

from typing import Any

from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware as BuiltInMiddleware
from scrapy.pqueues import DownloaderAwarePriorityQueue
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, Settings
from scrapy.utils.misc import load_object
from scrapy.utils.python import global_object_name

from scrapy_rfc9309.crawl.component_settings import entries
from scrapy_rfc9309.crawl.gate.middleware import RobotsTxtMiddleware
from scrapy_rfc9309.crawl.queues.priority_queue import OriginPriorityQueue
from scrapy_rfc9309.crawl.queues.start import StartMiddleware
from scrapy_rfc9309.crawl.settings import is_dry_run, obeys_nofollow
from scrapy_rfc9309.crawl.settings_check import USAGE_MIDDLEWARE
from scrapy_rfc9309.crawl.usage.middleware import UsageMiddleware


class Addon:
    def update_settings(self, settings: Settings) -> None:
        middlewares = settings["DOWNLOADER_MIDDLEWARES"]
        listed = list(entries(middlewares))
        ours = [at for _, cls, at in listed if issubclass(cls, RobotsTxtMiddleware)]
        if ours and all(at is None for at in ours):
            return  # switched off by hand, so Scrapy's own stays in charge
        built_in = {key: at for key, cls, at in listed if cls is BuiltInMiddleware}
        position = next((at for at in built_in.values() if at is not None), 100)
        if is_dry_run(settings):
            # Just before Scrapy's own or a subclass of it, to see the requests that they drop.
            theirs = [at for _, cls, at in listed if issubclass(cls, BuiltInMiddleware)]
            position = min([position, *(at for at in theirs if at is not None)]) - 1
        else:
            for key in {*built_in, global_object_name(BuiltInMiddleware)}:
                _put(middlewares, key, None)
            if settings.getbool("ROBOTSTXT_OBEY"):
                _set_priority_queue(settings)
                _put(settings["SPIDER_MIDDLEWARES"], global_object_name(StartMiddleware), 5)
        if not ours:
            _put(middlewares, "scrapy_rfc9309.RobotsTxtMiddleware", position)
        if settings.get("RFC9309_PURPOSE") or obeys_nofollow(settings):
            _add_usage_middleware(settings["SPIDER_MIDDLEWARES"])


def _add_usage_middleware(middlewares: BaseSettings) -> None:
    if not any(issubclass(cls, UsageMiddleware) for _, cls, _ in entries(middlewares)):
        _put(middlewares, USAGE_MIDDLEWARE, 10)  # last in line, to see what others add as well


def _set_priority_queue(settings: Settings) -> None:
    name = "SCHEDULER_PRIORITY_QUEUE"
    is_left_alone = settings.getpriority(name) == SETTINGS_PRIORITIES["default"]
    if is_left_alone and load_object(settings[name]) is DownloaderAwarePriorityQueue:
        # As a default, so that it gives way to whatever is set later.
        settings.set(name, global_object_name(OriginPriorityQueue), "default")


def _put(components: BaseSettings, key: Any, position: int | None) -> None:
    components.set(key, position, components.getpriority(key) or SETTINGS_PRIORITIES["addon"])
