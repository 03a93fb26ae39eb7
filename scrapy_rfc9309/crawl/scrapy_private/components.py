"""Small things that Scrapy's other components, and scrapy-redis, offer no public way to."""

import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from queuelib.queue import LifoDiskQueue
from scrapy import Request

# `scrapy view` runs the code of `fetch`.
_ONE_SHOT_COMMANDS = {f"scrapy.commands.{name}" for name in ("shell", "fetch", "parse", "check")}


def keep_out_of_http_cache(request: Request) -> None:
    """For this response alone. `dont_cache` would pass to the retry and to follow-up requests."""
    request.meta["_dont_cache"] = True


def let_into_http_cache(request: Request) -> None:
    """Undoes `keep_out_of_http_cache`, for a request that is sent again as it is."""
    request.meta.pop("_dont_cache", None)


def asks_for_sitemap(request: Request) -> bool:
    """Whether a SitemapSpider will read the answer as a sitemap, whatever its URL."""
    return getattr(request.callback, "__name__", None) == "_parse_sitemap"


def first_in(priority_queue: Any) -> Request | None:
    """What a ScrapyPriorityQueue's `pop` will give, if its queues can tell.

    Its own `peek` prefers start requests, which `pop` does not.
    """
    with suppress(Exception):  # of a request that cannot be read, `pop` will tell
        kinds = priority_queue.queues, priority_queue._start_queues
        queues = {(priority, n): q for n in (0, 1) for priority, q in kinds[n].items() if q}
        if queues:
            queue = queues[min(queues)]
            file = queue.f if isinstance(queue, LifoDiskQueue) else None
            try:
                return queue.peek()  # type: ignore[no-any-return]
            finally:
                if file:  # or queuelib writes the next request over the end of this one
                    file.seek(0, os.SEEK_END)
    return None


def redis_codec(queue: Any) -> tuple[Callable[[Request], Any], Callable[[Any], Request]]:
    """How a queue of scrapy-redis writes and reads a request."""
    return queue._encode_request, queue._decode_request


def in_one_shot_command() -> bool:
    """Whether a command such as `scrapy shell` is running, where a person waits for a few pages.

    Scrapy sets no flag for them, and takes the command's name out of `sys.argv`.
    """
    main_frame = sys._current_frames().get(threading.main_thread().ident or 0)
    return any(
        frame.f_globals.get("__name__") in _ONE_SHOT_COMMANDS
        for frame, _ in traceback.walk_stack(main_frame)
    )
