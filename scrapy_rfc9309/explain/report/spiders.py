"""What the spiders' latest runs say of an origin.

Results are kept by crawler, while settings and runs belong to spiders. A run names both.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import cast

from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.sites import StoredSites, strictness
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.runs import Loss, WorkerRun, latest_runs
from scrapy_rfc9309.stores.protocol import Key, Store


@dataclass(frozen=True, slots=True)
class CrawlerSite:
    """An origin's site rules for one crawler."""

    rule: SiteRule | None  # that holds for all spiders that go by its name
    exceptions: dict[SiteRule, list[str]] = field(default_factory=dict)  # with their spiders


@dataclass(frozen=True, slots=True)
class Rate:
    pages_a_second: float
    spider: str


class Spiders:
    def __init__(self, project: Project, store: Store, now: float) -> None:
        self._project, self._sites = project, StoredSites(store, project.spider)
        self._starts: defaultdict[str, dict[str, float]] = defaultdict(dict)  # by crawler, spider
        self._running: list[WorkerRun] = []
        self._rates: dict[Key, Rate] = {}
        self._failed: defaultdict[Key, defaultdict[str, list[Loss]]]
        self._failed = defaultdict(lambda: defaultdict(list))
        runs = latest_runs(store.runs(), now, lambda worker: worker.crawler)
        for run in reversed(runs):  # so that the newest run's rate stays
            crawler = run.last.crawler
            self._starts[crawler][run.spider] = run.started
            self._running += [worker for worker in run.those("running") if not worker.dry_run]
            for origin, rate in run.rates.items():
                self._rates[origin, crawler] = Rate(rate, run.spider)
            for loss in run.losses:
                if loss.cause == "failed":
                    self._failed[loss.origin, crawler][run.spider].append(loss)
        self._without_runs = self._sites.settings.keys() - {run.spider for run in runs}

    def rate(self, origin: str, crawler: str) -> Rate | None:
        """What the site accepted of all the workers of a run together, if it refused more."""
        return self._rates.get((origin, crawler))

    def failed(self, origin: str, crawler: str) -> dict[str, list[Loss]]:
        """By spider, largest first: the pages that were requested and got no usable answer."""
        return dict(self._failed.get((origin, crawler), {}))

    def run_since(self, timestamp: float) -> bool:
        """Whether a crawl that was running then is still running."""
        return any(worker.started <= timestamp for worker in self._running)

    def site(self, origin: str, crawler: str, *, was_asked: bool) -> CrawlerSite:
        """`was_asked`: the crawler has fetched the origin's robots.txt."""
        orders, by_spider = self._sites.orders, self._rules_by_spider(origin, crawler)
        spiders = defaultdict(list)
        for spider, rule in sorted(by_spider.items()):
            spiders[orders.tighten(origin, rule)].append(spider)
        without_entry = orders.tighten(origin, None)
        if not was_asked and len(spiders) > 1:
            spiders.pop(without_entry, None)  # those would have asked, so they do not go there
        if len(spiders) <= 1:
            return CrawlerSite(next(iter(spiders), without_entry))
        rules = list(spiders)
        all_agree = len({strictness(rule)[:3] for rule in rules}) == 1  # but for notes or spelling
        if all_agree or not was_asked:
            return CrawlerSite(max(rules, key=strictness))
        exceptions = {rule: spiders[rule] for rule in rules if rule and rule != without_entry}
        return CrawlerSite(without_entry, exceptions)

    def _rules_by_spider(self, origin: str, crawler: str) -> dict[str, SiteRule | None]:
        recorded, own = self._sites.by_spider(origin), self._in_settings(origin, crawler)
        if not (recorded or own):
            return {}
        # A crawler that no run names, such as a single request's own agent, may be any spider's.
        starts = self._starts.get(crawler) or dict.fromkeys(self._sites.settings, 0.0)
        starts = dict.fromkeys(self._without_runs, 0.0) | starts
        if spider := self._project.spider:
            starts = {spider: starts.get(spider, 0.0)}
        if own is None:
            return {spider: recorded.get(spider) for spider in starts}
        # The settings may be newer than a spider's run. But a spider that has run without the
        # entry, after another had it, overrides them.
        having = [name for name, rule in recorded.items() if rule.entry == own.entry]
        since = min((self._sites.settings[name].since for name in having), default=float("inf"))
        rules = {
            name: recorded.get(name) if started > since and name not in having else own
            for name, started in starts.items()
        }
        return rules or {"": own}

    def _in_settings(self, origin: str, crawler: str) -> SiteRule | None:
        """The entry in the settings at hand. They say nothing of another project's crawler."""
        project = self._project
        rule = project.site_rule(origin)
        by_store = None if project.exists else self._sites.used_by_runs(origin)
        if rule == self._sites.orders.tighten(origin, by_store):
            return None
        return rule if crawler not in self._starts or project.crawls_as(crawler) else None


_read_once = lru_cache(maxsize=1)(Spiders)


def spiders_of(project: Project, store: Store, now: float) -> Spiders:
    """The runs are read once for all the origins of a report."""
    return _read_once(project, cast(Hashable, store), now)
