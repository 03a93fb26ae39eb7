"""The answers for a URL: by a given file, or by what its site sends."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.agents import Agent
from scrapy_rfc9309.explain.checking.known import Known, KnownFiles
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report.reading import Answer, Page, Reading, overrules
from scrapy_rfc9309.origins.snapshot import NO_RULES
from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.usage.values import Permissions

if TYPE_CHECKING:
    from scrapy.http import Response

    from scrapy_rfc9309.explain.checking.sites import Sites

_MOST_REDIRECTS = 5
_EMPTY = RobotsTxt.parse(b"")


class Agents:
    """The `named` agents and the `known` crawlers; with neither, the origin's `own`."""

    def __init__(
        self, named: Sequence[Agent], known: Sequence[Agent], own: Callable[[str], Agent]
    ) -> None:
        self._named, self._known, self._own = named, known, own

    def at(self, origin: str) -> list[tuple[Agent, Agent]]:
        """Each agent, after the one that asks for it. A site may ban a false Googlebot."""
        first = self._named[0] if self._named else self._own(origin)
        pairs = [(agent, agent) for agent in self._named]
        return pairs + [(first, crawler) for crawler in self._known] or [(first, first)]


class FileChecker:
    def __init__(self, project: Project, agents: Agents, robots: RobotsTxt) -> None:
        self._project, self._agents, self._robots = project, agents, robots
        self._readings: dict[Agent, Reading] = {}

    def answers(self, url: str) -> list[Answer]:
        agents = [agent for _, agent in self._agents.at(inputs.origin_in(url))]
        for agent in agents:
            if agent not in self._readings:
                self._readings[agent] = Reading(self._project, agent, self._robots)
        return [self._readings[agent].answer(url) for agent in agents]


class LiveChecker:
    def __init__(self, project: Project, agents: Agents, sites: "Sites", *, pages: bool) -> None:
        self._project, self._agents, self._sites, self._pages = project, agents, sites, pages
        self._files = KnownFiles()
        self._coming: dict[str, asyncio.Task[Known]] = {}

    def close(self) -> None:
        self._files.close()

    async def answers(self, url: str) -> list[Answer]:
        answers, pages = [], {}
        for asker, agent in self._agents.at(inputs.origin_in(url)):
            reading, _ = await self._reading(url, asker, agent)
            if self._pages and asker not in pages:
                pages[asker] = await self._page(url, asker)
            (page, response), said = pages.get(asker, (None, None)), None
            if page and response:
                there, _ = await self._reading(page.url, asker, agent)
                said = _said_with(response, there, page.url)
            answers.append(reading.answer(url, said, page))
        return answers

    async def _reading(self, url: str, asker: Agent, agent: Agent) -> tuple[Reading, Known | None]:
        """The files that `asker` is sent, as `agent` reads them."""
        project, origin = self._project, inputs.origin_in(url)
        site = project.site_rule(origin)
        # Our exceptions are not other crawlers', but a blocked site is sent nothing.
        if site and agent.foreign and not site.block:
            site = None
        if overrules(site):
            return Reading(project, agent, origin=origin, site=site), None
        known = await self._known(origin, asker)
        if (agent, site) not in known.readings:
            found = known.snapshot
            # To a reading, NO_RULES beside a version means that the file is lost.
            robots = _EMPTY if found.last_good_file is NO_RULES else found.last_good_file
            known.readings[agent, site] = Reading(
                *(project, agent, robots, origin, found.record, found.basis, site),
                *(known.tdmrep, known.tdmrep_fetch, known.unasked),
            )
        return known.readings[agent, site], known

    async def _known(self, origin: str, asker: Agent) -> Known:
        key = f"{origin} {asker.name}"
        if known := self._files.get(key):
            return known
        if key not in self._coming:  # a redirect may lead to an origin that is being asked
            self._coming[key] = asyncio.create_task(self._fetch(key, origin, asker))
        return await self._coming[key]

    async def _fetch(self, key: str, origin: str, asker: Agent) -> Known:
        known = await self._sites.files(origin, asker.name)
        del self._coming[key]
        return known if known.unasked else self._files.add(key, known)

    async def _page(self, url: str, agent: Agent) -> "tuple[Page, Response | None]":
        """The page at the end of the URL's redirects, and its response if that can be read."""
        for _ in range(_MOST_REDIRECTS + 1):
            reading, known = await self._reading(url, agent, agent)
            if not (answer := reading.answer(url)).decision.allowed:
                return Page(url, None, f"not fetched, as it is {answer.word}"), None
            page, found = await self._sites.page(url, agent.name, known)
            if not isinstance(found, str):
                return page, found
            url = found
        return Page(url, None, "not fetched, as there were too many redirects"), None


def _said_with(response: "Response", reading: Reading, url: str) -> Permissions:
    from scrapy_rfc9309.crawl.decisions import as_html
    from scrapy_rfc9309.usage.page import page_permissions

    robots, tdmrep = reading.said_of(url)
    return page_permissions(
        robots=robots,
        tdmrep=tdmrep,
        headers=response.headers,
        page=as_html(response),
        agent=reading.agent.name,
        now=time.time(),
    )
