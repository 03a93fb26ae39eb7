"""What became of each request that robots.txt let pass."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from scrapy import Request, signals
from scrapy.http import Response

from scrapy_rfc9309.crawl.fetching.headers import reply_of
from scrapy_rfc9309.crawl.gate.agents import Agents
from scrapy_rfc9309.crawl.recording.bans import Bans
from scrapy_rfc9309.crawl.recording.failures import error_in_words, is_asked_for
from scrapy_rfc9309.crawl.recording.losses import Missing, Page
from scrapy_rfc9309.crawl.recording.run import RunRecorder
from scrapy_rfc9309.crawl.recording.skips import Skips, requested_url_of
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.origins.decision import Decision, decide
from scrapy_rfc9309.origins.messages import News
from scrapy_rfc9309.origins.snapshot import Case
from scrapy_rfc9309.origins.urls import origin_of

_NOT_MODIFIED = 304
_NO_SUCH_PAGE = (404, 410)
_DENIALS = (401, 402, 403)


class Ended(NamedTuple):
    """A request that has left the downloader for good, and that we did not skip."""

    request: Request
    # `page` came from the scheduler, `media` from an item's pipeline, `direct` from other code.
    kind: Literal["page", "media", "direct"]
    case: Case | None  # None if it was not checked
    outcome: Response | Exception  # as the last of the downloader middlewares left it
    tries: int

    @property
    def url(self) -> str:
        return self.case.url if self.case else self.request.url

    @property
    def origin(self) -> str | None:
        """None for a URL that robots.txt does not govern."""
        if self.case:
            return self.case.snapshot.origin
        with suppress(ValueError):
            return origin_of(self.request.url)
        return None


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
        self._engine, self._skips, self._run, self._losses = engine, skips, run, run.losses
        self._agents = Agents(engine.crawler)
        self._bans = Bans(store, run, tell, config.dry_run)
        engine.crawler.signals.connect(self._bans.open, signals.spider_opened)

    def note(self, ended: Ended) -> None:
        outcome = ended.outcome
        if not isinstance(outcome, Response):
            words = error_in_words(outcome, ended.request)
            if words and ended.kind != "direct":
                self._note_missing(ended, "failed", words, is_recorded=True)
        elif outcome.status == 200:
            self._note_answer(ended, is_page=True)
        elif ended.kind != "direct":  # the code that awaits one of those sees how it ends
            self._note_status(ended, outcome)

    def close(self) -> None:
        """Before the skips and the run are closed."""
        self._bans.close()

    def _note_status(self, ended: Ended, response: Response) -> None:
        status, reply = response.status, reply_of(response)
        if not reply.challenge and (200 <= status < 300 or status == _NOT_MODIFIED):
            self._note_answer(ended, is_page=True)
            return
        # Media pipelines ask for every status, only to drop the file themselves.
        crawler = self._engine.crawler
        is_handled = ended.kind == "page" and is_asked_for(status, ended.request, crawler)
        is_for_now = reply.challenge or reply.retry_after is not None
        if status in _DENIALS and not is_for_now and ended.origin:
            page = self._note_missing(ended, "", reply.words, is_recorded=not is_handled)
            self._bans.note_denial(ended.origin, page, self._agent(ended), reply.words)
        elif is_handled or status in _NO_SUCH_PAGE:
            self._note_answer(ended, is_page=is_handled)
        else:
            words = reply.words if reply.status == status else f"HTTP {status}"
            self._note_missing(ended, "failed", words, is_recorded=True)

    def _note_answer(self, ended: Ended, *, is_page: bool) -> None:
        origin = ended.origin
        if is_page:
            self._run.note_page(origin)
        if origin and ended.kind != "direct":
            self._bans.note_answer(origin)
        if self._losses.missing:
            self._recover(Page.of(ended.url, ended.request))
            for url in ended.request.meta.get("redirect_urls", ()):
                self._recover(Page.of(url, ended.request))

    def _note_missing(self, ended: Ended, cause: str, words: str, *, is_recorded: bool) -> Page:
        request, origin = ended.request, ended.origin
        page, recorded_as = Page.of(ended.url, request), None
        if origin and is_recorded:
            recorded_as = self._agent(ended)
            decision = ended.case.decide() if ended.case else _unchecked(page, origin, recorded_as)
            self._skips.add_failure(request, replace(decision, answer=words), ended.tries)
        where = origin or f"{page.url.partition(':')[0]}:"
        missing = Missing(where, cause, words, requested_url_of(request), self._run.id, recorded_as)
        self._losses.add_page(page, missing)
        return page

    def _recover(self, page: Page) -> None:
        missing = self._losses.recover(page)
        if missing is None or missing.recorded_as is None:
            return
        if not self._losses.is_any_missing_at(page.url):  # the store has one record for a URL
            decision = _unchecked(page, missing.origin, missing.recorded_as)
            failure = replace(decision, answer=missing.detail)
            self._skips.withdraw_failure(failure, missing.requested_url)

    def _agent(self, ended: Ended) -> str:
        return ended.case.agent if ended.case else self._agents.of(ended.request)


def _unchecked(page: Page, origin: str, agent: str) -> Decision:
    """A record needs a decision, even where robots.txt had no say."""
    return decide(page.url, agent, origin, None, "stopped", None)
