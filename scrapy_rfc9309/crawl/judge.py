"""What robots.txt, the site's statements and the user's rules say of a request."""

import time

from scrapy import Request

from scrapy_rfc9309.crawl.agents import Agents
from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.fetching.tdmrep_files import TdmRepFiles
from scrapy_rfc9309.crawl.fetching.updater import Updater
from scrapy_rfc9309.crawl.sites_file import SiteRules
from scrapy_rfc9309.crawl.visit import Visit
from scrapy_rfc9309.crawl.wire import WireSpelling
from scrapy_rfc9309.origins.snapshot import Case, Snapshot
from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.robots import CrawlDelay, product_token


class Judge:
    """Only says. The middleware enforces that, and a dry run records it."""

    def __init__(
        self,
        config: Config,
        sites: SiteRules,
        agents: Agents,
        wire: WireSpelling,
        updater: Updater,
        tdmrep_files: TdmRepFiles,
    ) -> None:
        self._config = config
        self._sites = sites if sites else None
        self._agents = agents
        self._wire = wire
        self._updater = updater
        self._tdmrep_files = tdmrep_files

    def visit(self, request: Request) -> Visit | None:
        """None for a request that is not ours to check. Raises ValueError for a hopeless URL."""
        is_exempt = request.meta.get("dont_obey_robotstxt")
        if (is_exempt and self._sites is None) or not (origin := origin_of(request.url)):
            return None
        site = None if self._sites is None else self._sites.rule_for(origin)
        if is_exempt and not (site and site.block):
            return None
        agent = self._agents.of(request)
        return Visit(request, agent, self._updater.state_of(origin, product_token(agent)), site)

    def case(self, visit: Visit, snapshot: Snapshot | None = None) -> Case:
        """`snapshot` takes the place of what is known now."""
        request, config = visit.request, self._config
        if not visit.needs_robots_txt:
            snapshot = Snapshot(visit.origin, "site_rule")
        case = Case(
            request.url,
            visit.agent,
            snapshot or visit.state.snapshot,
            config.fallback_agents,
            visit.site,
            self._wire.of(request),
        )
        if config.purpose and visit.needs_robots_txt and not visit.is_our_own:
            case.purposes, case.tdmrep = config.purpose, self._tdmrep_files.of(visit.origin)
        return case

    async def case_in_replay(self, visit: Visit) -> Case:
        """In a replay a stored copy of any age decides, and without one there are no rules."""
        if visit.state.snapshot.record is None:
            await self._updater.load(visit.state, visit.request)
        record, file = visit.state.snapshot.record, visit.state.snapshot.last_good_file
        if record is None or record.last_good is None:
            return self.case(visit, Snapshot(visit.origin, "no_rules", record))
        is_fresh = self._config.policy.basis(record, time.time()) == "fresh"
        return self.case(
            visit, Snapshot(visit.origin, "fresh" if is_fresh else "last_good", record, file)
        )

    def gap(self, visit: Visit) -> tuple[float, CrawlDelay | None]:
        """The seconds to leave between the origin's pages, and the line that asks for them."""
        config = self._config
        if visit.site and visit.site.delay is not None:
            return visit.site.delay, None
        if not (config.obey_crawl_delay and visit.needs_robots_txt):
            return 0.0, None
        line = visit.state.snapshot.robots.pace(visit.agent, config.fallback_agents)
        return (min(line.seconds, config.max_crawl_delay), line) if line else (0.0, None)
