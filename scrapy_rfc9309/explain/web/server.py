"""The routes of `serve`. Only a POST fetches anything."""

# Much of twisted.web has no annotations.
# mypy: disable-error-code="no-untyped-call"

import asyncio
import json
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from twisted.internet.error import CannotListenError
from twisted.web.resource import Resource
from twisted.web.server import NOT_DONE_YET, Request, Site

from scrapy_rfc9309.explain.errors import Problem, one_line
from scrapy_rfc9309.explain.inputs import origins_of
from scrapy_rfc9309.explain.live import Live, installed_reactor
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.overview import Filter
from scrapy_rfc9309.explain.report.reading import Reading
from scrapy_rfc9309.explain.web import guard, pages, tester
from scrapy_rfc9309.origins.wording import site_grounds
from scrapy_rfc9309.stores.protocol import StoreError

_HEADERS = {
    "Content-Security-Policy": f"{pages.CONTENT_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True, slots=True)
class Reply:
    body: str
    status: int = 200
    media_type: str = "text/html"
    location: str | None = None


async def serve(project: Project, live: Live, port: int, announce: Callable[[str], None]) -> None:
    """Serve until the reactor stops."""
    site = Site(_Routes(project, live), requestFactory=guard.SmallRequest)
    site.protocol = guard.RoomyChannel  # type: ignore[assignment, method-assign]
    try:
        listener = installed_reactor().listenTCP(port, site, interface="127.0.0.1")
    except CannotListenError as error:
        raise Problem(f"cannot listen on port {port}: {error.socketError}; try --port") from None
    announce(f"http://127.0.0.1:{listener.getHost().port}")
    await asyncio.Event().wait()


def _argument(request: Request, name: str) -> str:
    assert request.args is not None
    value: bytes = request.args.get(name.encode(), [b""])[0]
    return value.decode(errors="replace")


class _Routes(Resource):
    isLeaf = True

    def __init__(self, project: Project, live: Live) -> None:
        super().__init__()
        self._project, self._live = project, live
        self._answering: set[asyncio.Task[None]] = set()
        self._news: dict[str, str] = {}  # of a "Fetch again", for the one page that follows it
        self._routes: dict[bytes, tuple[str, Callable[[Request], Awaitable[Reply]]]] = {
            b"/": ("GET", self._report),
            b"/runs": ("GET", self._runs),
            b"/origin": ("GET", self._origin),
            b"/tester": ("GET", self._tester),
            b"/refresh": ("POST", self._refresh),
            b"/tester/check": ("POST", self._check),
            b"/tester/fetch": ("POST", self._fetch),
        }

    def render(self, request: Request) -> int:
        task = asyncio.create_task(self._answer(request))
        self._answering.add(task)
        task.add_done_callback(self._answering.discard)
        return NOT_DONE_YET

    async def _answer(self, request: Request) -> None:
        reply = await self._reply(request)
        if request.channel is None:  # the browser has moved on
            return
        body = reply.body.encode()
        headers = _HEADERS | {"Content-Type": f"{reply.media_type}; charset=utf-8"}
        headers |= {"Content-Length": str(len(body))}
        if reply.location:
            headers["Location"] = reply.location
        request.setResponseCode(reply.status)
        for name, value in headers.items():
            request.setHeader(name, value)
        request.write(body)
        request.finish()

    async def _reply(self, request: Request) -> Reply:
        if refusal := guard.refusal(request):
            return Reply(refusal, 403, "text/plain")
        if request.path not in self._routes:
            return _failure(request, Problem("there is no such page"), 404)
        method, route = self._routes[request.path]
        if request.method.replace(b"HEAD", b"GET") != method.encode():
            request.setHeader("Allow", method)
            return _failure(request, Problem(f"this address takes only {method}"), 405)
        try:
            self._project.reread_sites()
            return await route(request)
        except Problem as problem:
            return _failure(request, problem, 400)
        except Exception as error:
            return _failure(request, error, 503 if isinstance(error, StoreError) else 500)

    # Pages are made in threads, so that a large store does not stall the tester or a fetch.

    async def _report(self, request: Request) -> Reply:
        outcome = _argument(request, "outcome") or None
        if outcome not in (None, *words.STATUSES):
            raise Problem(f"the outcome is one of {', '.join(words.STATUSES)}")
        wanted = Filter(_argument(request, "filter"), outcome, bool(_argument(request, "all")))
        with_charts = not _argument(request, "update")  # an open page keeps those that it has
        arguments = self._project, wanted, _argument(request, "sort"), time.time(), with_charts
        return Reply(await asyncio.to_thread(pages.live_report, *arguments))

    async def _runs(self, request: Request) -> Reply:
        return Reply(await asyncio.to_thread(pages.live_runs, self._project, time.time()))

    async def _origin(self, request: Request) -> Reply:
        news = self._news.pop(_argument(request, "refreshed"), "")
        arguments = _origin_named(request), _crawler_named(request), news, time.time()
        return Reply(await asyncio.to_thread(pages.live_origin, self._project, *arguments))

    async def _refresh(self, request: Request) -> Reply:
        origin, crawler = _origin_named(request), _crawler_named(request)
        if (site := self._project.site_rule(origin, as_crawled=True)) and site.block:
            raise Problem(f"{origin} was not asked: {site_grounds(site)}")
        with self._project.store() as store:
            agents = self._project.agents_to_refresh(store.records(origin))
            if crawler is not None:
                agents = {crawler: agents.get(crawler, crawler)}
            results = [await self._live.refresh(store, origin, agent) for agent in agents.values()]
        (record, changed), token = results[-1], secrets.token_hex(8)
        news = {True: "changed", False: "unchanged", None: "first"}[changed]
        self._news[token] = news if record.last_attempt.good else "failed"
        location = f"{pages.origin_path(origin, record.crawler)}&refreshed={token}"
        return Reply("", 303, location=location)

    async def _tester(self, request: Request) -> Reply:
        return Reply(pages.render("tester.html", own_agent=self._project.own_agent))

    async def _check(self, request: Request) -> Reply:
        assert request.content is not None
        names = "target", "agent", "site", "outcome", "failure"
        fields = {name: _argument(request, name) for name in names}
        was_cut = bool(_argument(request, "cut"))
        question = tester.Question(request.content.read(), was_cut=was_cut, **fields)
        return Reply(await asyncio.to_thread(tester.result, self._project, question))

    async def _fetch(self, request: Request) -> Reply:
        agent, origin = self._project.agent(), _origin_named(request)
        record, body, from_page = await self._live.fetch(origin, agent.name)
        reading = Reading.just_fetched(self._project, agent, record, body)
        typed = _argument(request, "url")
        found = tester.fetched(reading, record.last_attempt, body, typed, from_page=from_page)
        return Reply(json.dumps(found), media_type="application/json")


def _origin_named(request: Request) -> str:
    return origins_of(_argument(request, "url"))[0]


def _crawler_named(request: Request) -> str | None:
    """An empty name is a crawler too: that of all agents that name none."""
    return _argument(request, "crawler") if b"crawler" in (request.args or ()) else None


def _failure(request: Request, error: Exception, status: int) -> Reply:
    if request.path.startswith(b"/tester/"):
        return Reply(one_line(error), status, "text/plain")
    return Reply(pages.render("problem.html", message=one_line(error)), status)
