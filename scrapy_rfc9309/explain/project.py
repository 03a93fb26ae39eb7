"""Where the agent, the store and the policy come from: flags, the Scrapy project, defaults."""

import math
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, cached_property, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from scrapy_rfc9309.explain.agents import Agent, as_known, bare_name
from scrapy_rfc9309.explain.errors import Problem, one_line
from scrapy_rfc9309.explain.inputs import trimmed
from scrapy_rfc9309.explain.sites import StoredSites
from scrapy_rfc9309.origins.policy import Policy
from scrapy_rfc9309.origins.record import Record
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.robots import product_token
from scrapy_rfc9309.stores import open_store
from scrapy_rfc9309.stores.protocol import NoStore, Store, StoreError

if TYPE_CHECKING:
    from scrapy import Spider
    from scrapy.settings import Settings

    from scrapy_rfc9309.crawl.settings import Config
    from scrapy_rfc9309.crawl.site_rules.setting import SiteRules


class Project:
    """Outside a project this imports no Scrapy, which is most of a command's starting time."""

    def __init__(
        self,
        store: str | None = None,
        overrides: Mapping[str, str] | None = None,
        spider: str | None = None,
        *,
        spider_must_exist: bool = True,
    ) -> None:
        self.store_flag, self.spider = store, spider
        self._overrides, self._spider_must_exist = overrides or {}, spider_must_exist
        here = Path.cwd()
        self.exists = "SCRAPY_SETTINGS_MODULE" in os.environ or any(
            (folder / "scrapy.cfg").exists() for folder in (here, *here.parents)
        )
        self._has_settings = self.exists or bool(overrides or (spider and spider_must_exist))
        self._last_stored_sites: StoredSites | None = None
        self._has_warned = False

    @cached_property
    def settings(self) -> "Settings":
        """The project's, under the spider's `custom_settings`, under those from -s."""
        settings = self._settings_without_spider.copy()
        if self._spider_class:
            self._spider_class.update_settings(settings)
        return settings

    @cached_property
    def _settings_without_spider(self) -> "Settings":
        from scrapy.utils.project import get_project_settings

        try:
            settings = get_project_settings()
        except Exception as error:
            raise Problem(f"cannot load the project's settings: {one_line(error)}") from error
        settings.setdict(dict(self._overrides), "cmdline")
        return settings

    @cached_property
    def _spider_class(self) -> "type[Spider] | None":
        if self.spider is None:
            return None
        from scrapy.spiderloader import get_spider_loader

        try:
            loader = get_spider_loader(self._settings_without_spider)
        except Exception as error:
            raise Problem(f"cannot load the project's spiders: {one_line(error)}") from error
        if self.spider in loader.list():
            return loader.load(self.spider)
        if self._spider_must_exist:
            raise Problem(f"there is no spider {self.spider} here: `scrapy list` names them")
        return None

    @cached_property
    def config(self) -> "Config":
        from scrapy_rfc9309.crawl.settings import Config

        try:
            return Config.from_settings(self.settings)
        except ValueError as error:
            raise Problem(str(error)) from error

    @property
    def policy(self) -> Policy:
        return self.config.policy if self._has_settings else Policy()

    @property
    def longest_delay(self) -> float:
        """The most that a site's Crawl-delay counts for, as far as there are settings to say."""
        if not self._has_settings:
            return math.inf
        return self.config.max_crawl_delay if self.config.obey_crawl_delay else 0

    @property
    def purposes(self) -> tuple[str, ...]:
        return self.config.purpose if self._has_settings else ()

    @cached_property
    def fetched_file(self) -> Path | None:
        """RFC9309_FETCHED_FILE, if it is there. A crawl may have run in the project's folder."""
        path = self.config.fetched_file if self._has_settings else None
        if path is None:
            return None
        here = Path.cwd()
        roots = [folder for folder in here.parents if (folder / "scrapy.cfg").exists()]
        places = (folder / path for folder in (here, *roots[:1]))
        return next((place for place in places if place.exists()), None)

    @cached_property
    def _site_rules(self) -> "SiteRules | None":
        if not self._has_settings:
            return None
        from scrapy_rfc9309.crawl.site_rules.setting import SiteRules

        try:
            return SiteRules(self.config.sites)
        except ValueError as error:
            raise Problem(str(error)) from error

    @cached_property
    def _stored_sites(self) -> StoredSites | None:
        """As in a crawl, a store that fails lifts no rule."""
        with self.doing_without_store(), self.store() as store:
            self._last_stored_sites = StoredSites(store, self.spider)
            self._has_warned = False
        return self._last_stored_sites

    @contextmanager
    def doing_without_store(self) -> Iterator[None]:
        """Go on if there is no store. If there is one that fails, say so once for each outage."""
        try:
            yield
        except (Problem, NoStore):
            pass
        except StoreError as error:
            if not self._has_warned:
                self._has_warned = True
                lead = "The store's current site rules, pauses and gaps are not known"
                print(f"{lead}: {one_line(error)}", file=sys.stderr)

    def reread_sites(self) -> None:
        vars(self).pop("_stored_sites", None)
        if self._site_rules:
            self._site_rules.reread()

    def site_rule(self, origin: str, *, as_crawled: bool = False) -> SiteRule | None:
        """By the settings and the store's own rules.

        Outside a project, or `as_crawled`, the settings of the latest runs fill the gaps.
        """
        rule = self._site_rules.rule_for(origin) if self._site_rules else None
        if (stored := self._stored_sites) is None:
            return rule
        if rule is None and (as_crawled or not self.exists):
            rule = stored.used_by_runs(origin)
        return stored.orders.tighten(origin, rule)

    def blocks(self, origin: str) -> bool:
        site = self.site_rule(origin)
        return site is not None and site.block

    @cached_property
    def own_agent(self) -> str | None:
        """The agent that the project's settings choose, unless they leave it to Scrapy."""
        if not self._has_settings:
            return None
        from scrapy.settings import default_settings

        from scrapy_rfc9309.crawl.gate.agents import default_agent

        agent = default_agent(self.settings, self._spider_class)
        return None if agent == default_settings.USER_AGENT else agent

    def agent(self, record: Record | None = None) -> Agent:
        """The agent to use when the user names none."""
        on_record = record.last_attempt.agent if record else None
        return self.crawling_as(self.own_agent or on_record or _scrapys_agent())

    def crawling_as(self, name: str) -> Agent:
        """An agent of this project's crawls, to which its fallbacks apply."""
        return Agent(name, self.config.fallback_agents if self._has_settings else ())

    def agent_named(self, name: str) -> Agent:
        name = trimmed(bare_name(trimmed(name)))
        return self.crawling_as(name) if self.crawls_as(name) else as_known(name)

    def crawls_as(self, name: str) -> bool:
        return self._has_settings and product_token(name) == product_token(self.agent().name)

    def record_among(self, records: list[Record], agent: str | None = None) -> Record | None:
        """That of the agent's crawler, or by default the project's. Failing that, the newest."""
        wanted = self.own_agent if agent is None else agent
        crawler = None if wanted is None else product_token(wanted)
        return max(records, key=lambda r: (r.crawler == crawler, r.last_attempt.at), default=None)

    @contextmanager
    def agent_by_origin(self, *, must_exist: bool) -> Iterator[Callable[[str], Agent]]:
        """The way to each origin's agent, for commands that also work without a store."""
        with ExitStack() as stack:
            store = None
            if self.store_flag or (self._has_settings and not self.own_agent):
                # Without the flag, the project may just not have crawled yet.
                with suppress(*(() if self.store_flag and must_exist else (Problem, StoreError))):
                    store = stack.enter_context(self.store())

            @lru_cache(maxsize=1024)
            def agent_at(origin: str) -> Agent:
                records = store.records(origin) if store and not self.own_agent else []
                return self.agent(self.record_among(records))

            yield agent_at

    def skipped_among(self, texts: Collection[str]) -> set[str]:
        """Those that are URLs with a skip on record. Without a store, none are."""
        found = set()
        if texts:
            with suppress(Problem, StoreError), self.store() as store:
                for text in texts:
                    with suppress(ValueError):  # no usable URL
                        if origin_of(text) and store.skips_of(text):
                            found.add(text)
        return found

    def agents_to_refresh(self, records: list[Record]) -> dict[str, str]:
        """By crawler: each agent on record, and the project's own as it is now spelt."""
        agents = {record.crawler: record.last_attempt.agent for record in records}
        if self.own_agent or not agents:
            agents[product_token(self.agent().name)] = self.agent().name
        return agents

    @contextmanager
    def store(self, *, create: bool = False) -> Iterator[Store]:
        store = open_store(self._store_url(create), create=create)
        if store is None:
            raise Problem("a memory:// store keeps nothing after a crawl; name one with --store")
        with closing(store):
            yield store

    def refuse_doubtful_store(self) -> None:
        if self.store_flag or not self.exists or self.config.store:
            return
        from scrapy_rfc9309.crawl.store.location import doubt_about_default

        if doubt := doubt_about_default():
            raise Problem(f"name the store with --store, or set RFC9309_STORE: {doubt}")

    def _store_url(self, create: bool) -> str:
        if flag := self.store_flag:
            return flag if "://" in flag else f"sqlite:///{flag}"
        if self._has_settings and self.config.store:
            return self.config.store
        from scrapy_rfc9309.crawl.store.location import default_store_path

        # Crawls outside a project have a store too, but a mistaken folder should not create one.
        if not self._has_settings and not default_store_path().exists():
            raise Problem("this is no Scrapy project: run it inside one, or give --store")
        return f"sqlite:///{default_store_path(create=create)}"


@cache
def _scrapys_agent() -> str:
    return f"Scrapy/{version('Scrapy')} (+https://scrapy.org)"
