"""What became of each request that robots.txt let pass."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from scrapy import Request, signals
from scrapy.http import Response

from scrapy_rfc9309.crawl.concurrency import own_faults
from scrapy_rfc9309.crawl.fetching.headers import reply_of
from scrapy_rfc9309.crawl.gate.agents import Agents
from scrapy_rfc9309.crawl.recording.asked import Page, earlier_reply, is_follow_up, page_of
from scrapy_rfc9309.crawl.recording.bans import Bans
from scrapy_rfc9309.crawl.recording.duplicates import SharedTargets
from scrapy_rfc9309.crawl.recording.failures import error_in_words, is_asked_for, is_placeholder
from scrapy_rfc9309.crawl.recording.losses import Missing
from scrapy_rfc9309.crawl.recording.run import RunRecorder
from scrapy_rfc9309.crawl.recording.skips import Skips
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.origins.decision import Decision, decide
from scrapy_rfc9309.origins.messages import News
from scrapy_rfc9309.origins.reply import SERVED, Reply
from scrapy_rfc9309.origins.snapshot import Case
from scrapy_rfc9309.origins.ticket import Kind
from scrapy_rfc9309.origins.urls import without_credentials

_NOT_MODIFIED = 304
_NO_SUCH_PAGE = (404, 410)
_DENIALS = (401, 402, 403)
_BACK_TO_ITSELF = "it redirects back to itself, which the duplicate filter dropped"
_WORK = ("page", "media")  # the code that awaits any other download sees how it ends


class Ended(NamedTuple):
    """A page's last request, which we did not skip."""

    request: Request
    kind: Kind
    case: Case | None  # None if the page's own URL was not checked in this pass
    # As the last of the downloader middlewares left it. None if nothing came of it.
    outcome: Response | Exception | None
    reply: Reply | None  # the site's last, before any middleware saw it

    @property
    def origin(self) -> str | None:
        """None for a URL that robots.txt does not govern."""
        return self.case.snapshot.origin if self.case else self.page.origin

    @property
    def page(self) -> Page:
        page = page_of(self.request)
        # A download handler may have followed redirects itself.
        return page._replace(url=without_credentials(self.case.url)) if self.case else page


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
        self._bans = Bans(store, run.losses, tell, config.dry_run)
        self._shared_targets = SharedTargets()
        engine.crawler.signals.connect(self._bans.open, signals.spider_opened)

    def note_scheduled(self) -> None:
        self._run.has_scheduled_pages = True

    def note(self, ended: Ended) -> None:
        """The site's last answer counts, unless a middleware has really got the page."""
        outcome, reply = ended.outcome, ended.reply
        has_failed = reply is not None and reply is not SERVED
        if isinstance(outcome, Response) and not (has_failed and is_placeholder(outcome)):
            self._note_response(ended, outcome)
        elif isinstance(outcome, Exception) and (words := error_in_words(outcome, ended.request)):
            self._note_failure(ended, words)
        elif reply and has_failed:
            # What the spider asked to handle is no failure, if it gets to see it.
            is_seen = isinstance(outcome, Response) and outcome.status == reply.status
            self._note_reply(ended, reply, is_seen=is_seen)

    def note_dropped(self, request: Request) -> None:
        """The scheduler has dropped it as a duplicate."""
        if not is_follow_up(request):
            return
        with own_faults():
            dropped = Ended(request, "page", None, None, earlier_reply(request))
            if dropped.reply:
                self.note(dropped)
            elif request.url in request.meta.get("redirect_urls", ()):
                self._note_failure(dropped, _BACK_TO_ITSELF)
            elif dropped.page.requested_url:
                self._note_dropped_redirect(dropped)

    def _note_dropped_redirect(self, dropped: Ended) -> None:
        target = self._shared_targets.failure_at(dropped.page.url)
        missing = self._losses.missing.get(target) if target else None
        if missing is None:
            self._shared_targets.note_dropped(dropped.request)
            return
        is_denial, is_recorded = missing.cause in ("", "denied"), missing.recorded_as is not None
        self._note_missing(dropped, missing.detail, is_denial, is_recorded)

    def _note_response(self, ended: Ended, response: Response) -> None:
        status = response.status
        reply = SERVED if status == 200 else reply_of(response)
        if not reply.challenge and (200 <= status < 300 or status == _NOT_MODIFIED):
            self._note_answer(ended, is_page=True)
        else:
            self._note_reply(ended, reply._replace(status=status), is_seen=True)

    def _note_reply(self, ended: Ended, reply: Reply, *, is_seen: bool) -> None:
        status, is_handled = reply.status, False
        # Media pipelines ask for every status, only to drop the file themselves.
        if status and is_seen and ended.kind == "page":
            is_handled = is_asked_for(status, ended.request, self._engine.crawler)
        is_for_now = reply.challenge or reply.retry_after is not None
        if status in _DENIALS and not is_for_now and ended.origin:
            self._note_failure(ended, reply.words, is_denial=True, is_recorded=not is_handled)
        elif is_handled or status in _NO_SUCH_PAGE:
            self._note_answer(ended, is_page=is_handled)
        else:
            self._note_failure(ended, reply.words)

    def _note_answer(self, ended: Ended, *, is_page: bool) -> None:
        origin = ended.origin
        if is_page:
            self._run.note_served(ended.kind, origin)
        if origin and ended.kind in _WORK:
            self._bans.note_answer(origin)
        if self._losses.missing and (is_page or ended.kind in _WORK):
            page = ended.page
            hops = map(without_credentials, ended.request.meta.get("redirect_urls", ()))
            for url in {page.url, page.requested_url or page.url, *hops}:
                self._recover(url, page.body_digest)

    def _note_failure(
        self, ended: Ended, words: str, *, is_denial: bool = False, is_recorded: bool = True
    ) -> None:
        if ended.kind not in _WORK:
            return
        self._note_missing(ended, words, is_denial, is_recorded)
        for redirect in self._shared_targets.note_failure(ended.page, ended.request):
            dropped = Ended(redirect, "page", None, None, None)
            self._note_missing(dropped, words, is_denial, is_recorded)

    def _note_missing(self, ended: Ended, words: str, is_denial: bool, is_recorded: bool) -> None:
        request, origin, page, agent = ended.request, ended.origin, ended.page, self._agent(ended)
        recorded_as = None
        if origin and is_recorded:
            recorded_as = agent
            decision = ended.case.decide() if ended.case else _unchecked(page, origin, agent)
            tries = request.meta.get("retry_times", 0) + 1
            self._skips.add_failure(request, replace(decision, answer=words), tries)
        where, cause = origin or f"{page.url.partition(':')[0]}:", "" if is_denial else "failed"
        missing = Missing(where, cause, words, ended.kind == "media", self._run.id, recorded_as)
        self._losses.add_page(page, missing)
        if origin and is_denial:
            self._bans.note_denial(origin, page, agent, words)

    def _recover(self, url: str, body_digest: str) -> None:
        for page, missing in self._losses.recover(url, body_digest).items():
            # The store has one record for all the bodies that are sent to a URL.
            if missing.recorded_as is not None and not self._losses.is_any_missing_like(page):
                decision = _unchecked(page, missing.origin, missing.recorded_as)
                failure = replace(decision, answer=missing.detail)
                self._skips.withdraw_failure(failure, page.requested_url)

    def _agent(self, ended: Ended) -> str:
        return ended.case.agent if ended.case else self._agents.of(ended.request)


def _unchecked(page: Page, origin: str, agent: str) -> Decision:
    """A record needs a decision, even where robots.txt had no say."""
    return decide(page.url, agent, origin, None, "stopped", None)
