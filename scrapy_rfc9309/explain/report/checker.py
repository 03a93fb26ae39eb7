"""Answers for many URLs and crawlers, with as few fetches as will do."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.agents import Agent
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report.reading import Answer, Page, Reading
from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.usage.tdmrep import TDMREP_PATH, TdmRep

if TYPE_CHECKING:
    from scrapy_rfc9309.explain.live import Download, Live

_ORIGINS_AT_ONCE = 16
_MOST_REDIRECTS = 5


class Checker:
    """Checks for the `named` agents and the `known` crawlers; with neither, for the project's."""

    def __init__(
        self,
        project: Project,
        urls: Sequence[str],
        named: Sequence[Agent],
        known: Sequence[Agent],
        advance: Callable[[int], None],
    ) -> None:
        self._project, self._named, self._known, self._advance = project, named, known, advance
        self._urls = defaultdict(list)
        for url in urls:
            self._urls[inputs.origin_in(url)].append(url)
        self._own_agents = project.agents_for(self._urls)
        self.answers: dict[str, list[Answer]] = {url: [] for url in urls}

    def against(self, robots: RobotsTxt) -> None:
        for origin, urls in self._urls.items():
            for agent in [*self._named, *self._known] or [self._own_agents[origin]]:
                reading = Reading(self._project, agent, robots)
                for url in urls:
                    self.answers[url].append(reading.answer(url))
            self._advance(len(urls))

    async def against_live_files(self, live: "Live", *, pages: bool) -> None:
        import asyncio

        waiting = iter(self._urls)

        async def work() -> None:
            for origin in waiting:
                await self._check_origin(_Visit(self._project, live), origin, pages)

        await asyncio.gather(*(work() for _ in range(_ORIGINS_AT_ONCE)))

    async def _check_origin(self, visit: "_Visit", origin: str, pages: bool) -> None:
        own = self._own_agents[origin]
        # Each agent asks for itself. A site may ban a false Googlebot, so we ask for the known.
        askers: dict[Agent, list[Agent]] = {agent: [agent] for agent in self._named}
        if self._known or not askers:
            askers.setdefault(next(iter(askers), own), []).extend(self._known or [own])
        for url in self._urls[origin]:
            found = {}
            for asker, agents in askers.items():
                page, download = await visit.page(url, asker) if pages else (None, None)
                for agent in agents:
                    reading, said = await visit.reading(url, asker, agent), None
                    if page and download:
                        there = await visit.reading(page.url, asker, agent)
                        said = download.permissions(*there.said_of(page.url), agent.name)
                    found[agent] = replace(reading.answer(url, said), page=page)
            self.answers[url] = [found[agent] for agent in [*self._named, *self._known] or [own]]
            self._advance(1)


class _Visit:
    """The requests for one origin's URLs. They obey robots.txt and its pace, as a crawl does."""

    def __init__(self, project: Project, live: "Live") -> None:
        self._project, self._live = project, live
        self._fetched: dict[tuple[str, Agent], Reading] = {}
        self._readings: dict[tuple[str, Agent, Agent], Reading] = {}
        self._last_page: dict[str, float] = {}

    async def reading(self, url: str, asker: Agent, agent: Agent) -> Reading:
        """The file that `asker` is sent, as `agent` reads it."""
        project, origin = self._project, inputs.origin_in(url)
        if (origin, asker, agent) not in self._readings:
            # Our exceptions are not other crawlers', but a blocked site is sent nothing.
            site = (
                project.site_rule(origin) if project.blocks(origin) or not agent.foreign else None
            )
            reading = Reading(project, agent, origin=origin, site=site)
            if not reading.overruled:
                if (origin, asker) not in self._fetched:
                    result = await self._live.fetch(origin, asker.name)
                    self._fetched[origin, asker] = Reading.just_fetched(project, asker, *result)
                reading = replace(self._fetched[origin, asker], agent=agent, site=site)
            self._readings[origin, asker, agent] = reading
            if agent == asker and "ai-train" in project.purposes and not reading.overruled:
                _, download = await self.page(origin + TDMREP_PATH, agent)
                if download and download.response:
                    tdmrep = TdmRep.parse(download.response.body)
                    self._readings[origin, asker, agent] = replace(reading, tdmrep=tdmrep)
        return self._readings[origin, asker, agent]

    async def page(self, url: str, agent: Agent) -> "tuple[Page, Download | None]":
        """The page at the end of the URL's redirects, and its download if that brought one."""
        import asyncio

        for _ in range(_MOST_REDIRECTS + 1):
            answer, origin = (
                (await self.reading(url, agent, agent)).answer(url),
                inputs.origin_in(url),
            )
            if not answer.decision.allowed:
                return Page(url, None, f"not fetched, as it is {answer.word}"), None
            if (pace := answer.notes.pace) and origin in self._last_page:
                gap = pace.gap if answer.notes.site else min(pace.gap, self._live.longest_delay)
                await asyncio.sleep(self._last_page[origin] + gap - time.monotonic())
            download = await self._live.page(url, agent.name)
            self._last_page[origin] = time.monotonic()
            if download.points_to is None:
                page = Page(url, download.status, download.problem)
                return page, None if download.problem else download
            url = download.points_to
        return Page(url, None, "not fetched, as there were too many redirects"), None
