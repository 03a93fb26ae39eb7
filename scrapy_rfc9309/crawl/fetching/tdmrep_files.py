"""Each origin's /.well-known/tdmrep.json, for crawls whose purpose is AI training."""

import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from scrapy import Request

from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.engine import Abandoned, Engine
from scrapy_rfc9309.crawl.fetching.client import Client
from scrapy_rfc9309.crawl.fetching.patience import Patience
from scrapy_rfc9309.crawl.fetching.places import FetchPlaces
from scrapy_rfc9309.crawl.loop import spawn
from scrapy_rfc9309.origins.wording import printable

if TYPE_CHECKING:
    from scrapy_rfc9309.usage.tdmrep import TdmRep

logger = logging.getLogger("scrapy_rfc9309")


class TdmRepFiles:
    """Calls `on_done` with an origin whose fetch has ended."""

    def __init__(
        self,
        engine: Engine,
        config: Config,
        client: Client,
        places: FetchPlaces,
        on_done: Callable[[str], None],
    ) -> None:
        self._engine = engine
        self._is_needed = "ai-train" in config.purpose
        self._ttl = config.policy.ttl
        self._client = client
        self._places = places
        self._on_done = on_done
        self._patience = Patience()
        self._files: dict[str, TdmRep] = {}
        self._expiries: dict[str, float] = {}
        self._started: dict[str, float] = {}

    def of(self, origin: str) -> "TdmRep | None":
        return self._files.get(origin)

    def is_due(self, origin: str) -> bool:
        return self._is_needed and self._expiries.get(origin, 0.0) <= time.monotonic()

    def start(self, origin: str, page: Request) -> float:
        """Returns for how long the fetch is worth a download slot."""
        now = time.monotonic()
        if origin not in self._started:
            self._started[origin] = now
            spawn(self._run(origin, page))
        elif now > self._started[origin] + self._patience.seconds:
            self._patience.note_waited_in_vain()
        return max(self._started[origin] + self._patience.seconds - now, 0.0)

    async def _run(self, origin: str, page: Request) -> None:
        expiry = float("inf")  # should the fetch raise, it is not tried for ever
        try:
            async with self._places.place(hurried=self._places.are_crowded):
                await self._fetch(origin, page)
            expiry = time.monotonic() + self._ttl
            self._patience.note_answer(time.monotonic() - self._started[origin])
        except Abandoned:
            expiry = 0.0
        finally:
            self._expiries[origin] = expiry
            del self._started[origin]
            self._on_done(origin)

    async def _fetch(self, origin: str, page: Request) -> None:
        from scrapy_rfc9309.usage.tdmrep import TDMREP_PATH, TdmRep

        # It passes our middleware as a page does, and so keeps to robots.txt and to the pace.
        answer = await self._client.get(origin + TDMREP_PATH, page, obeying=True)
        status = answer.response.status if answer.response is not None else None
        self._engine.stats.inc_value("robotstxt/usage/tdmrep_count")
        if answer.error or status is None or status == 429 or status >= 500:
            # An earlier copy stays in force.
            self._engine.stats.inc_value("robotstxt/usage/tdmrep_failed")
            logger.info(
                "%s%s was not read (%s), and the crawl goes on without it",
                origin,
                TDMREP_PATH,
                printable(answer.error or f"HTTP {status}"),
                extra={"spider": self._engine.crawler.spider},
            )
        elif 200 <= status < 300:
            self._files[origin] = TdmRep.parse(answer.body)
        else:
            self._files.pop(origin, None)
