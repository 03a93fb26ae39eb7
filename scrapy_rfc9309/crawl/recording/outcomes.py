"""What became of each request that robots.txt let pass."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from scrapy import Request
from scrapy.http import Response

from scrapy_rfc9309.crawl.recording.run import RunRecorder
from scrapy_rfc9309.crawl.recording.skips import Skips
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.origins.messages import News
from scrapy_rfc9309.origins.snapshot import Case


class Ended(NamedTuple):
    """A request that has left the downloader for good, and that we did not skip."""

    request: Request
    # `page` came from the scheduler, `media` from an item's pipeline, `direct` from other code.
    kind: Literal["page", "media", "direct"]
    case: Case | None  # None if it was not checked
    outcome: Response | Exception  # as the last of the downloader middlewares left it
    tries: int


class Outcomes:
    def __init__(
        self,
        engine: Engine,
        config: Config,
        store: StoreLink,
        skips: Skips,
        run: RunRecorder,
        tell: Callable[[str, News], None],
    ) -> None:
        self._run = run

    def note(self, ended: Ended) -> None:
        if isinstance(ended.outcome, Response):
            self._run.note_response(ended.outcome, ended.request)

    def close(self) -> None:
        """Before the skips and the run are closed."""
