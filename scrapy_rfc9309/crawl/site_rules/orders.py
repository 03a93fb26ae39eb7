"""A crawl's exchange of site rules with the store: it obeys the orders, and tells its settings."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace

from scrapy_rfc9309.crawl.site_rules.setting import SiteRules
from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.origins.site_orders import SiteOrder, SiteOrders, SiteSettings, standing_orders
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.wording import printable, quoted

logger = logging.getLogger("scrapy_rfc9309")


class CrawlSites:
    """RFC9309_SITES, tightened by the store's orders."""

    def __init__(self, settings: SiteRules, store: StoreLink, changed: Callable[[], None]) -> None:
        self._settings, self._store, self._changed = settings, store, changed
        self._known: dict[str, SiteOrder] = {}  # by name, the cleared ones too
        self._standing: list[SiteOrder] = []
        self._orders = SiteOrders()
        self._is_syncing = False
        self._since = time.time() - DAY  # so that we see an order's end, whatever the clocks say
        self._tell_at = 0.0

    def rule_for(self, origin: str) -> SiteRule | None:
        return self._orders.tighten(origin, self._settings.rule_for(origin))

    def reread_settings(self) -> None:
        if self._settings.reread():
            self._tell_at = 0.0
            self._changed()

    async def sync(self, spider: str | None) -> None:
        """Without a spider, as in `scrapy shell`, the settings are not told."""
        if self._is_syncing:
            return
        self._is_syncing = True
        try:
            found = await self._store.ask(lambda store: store.site_orders(self._since), None)
            if found is not None:
                self._take_in(found)
            self._obey(standing_orders(self._known.values(), time.time()))
            if spider and time.monotonic() >= self._tell_at:
                await self._tell_settings(spider)
        finally:
            self._is_syncing = False

    def _take_in(self, found: list[SiteOrder]) -> None:
        """A store may come back empty, or from an older snapshot. That undoes no `site` command.

        An order changes only by being cleared, so the cleared one is always the later.
        """
        stored = {order.name: order for order in found}
        for name, order in stored.items():
            if order.cleared is not None or name not in self._known:
                self._known[name] = order
        for name, order in self._known.items():
            if order != stored.get(name):
                self._store.add_site_order(order)

    def _obey(self, standing: list[SiteOrder]) -> None:
        if standing == self._standing:
            return
        if self._tell_at:  # at the start, only the rules that a request meets are worth a line
            for order in set(standing) ^ set(self._standing):
                logger.info(
                    "The store's %s of %s, set by %s, %s",
                    *(order.action, quoted(order.entry), printable(order.user)),
                    "is now in force" if order in standing else "has ended",
                )
        self._standing, self._orders = standing, SiteOrders(standing)
        self._changed()

    async def _tell_settings(self, spider: str) -> None:
        now, rules = time.time(), self._settings.rules
        stored = await self._store.ask(lambda store: store.site_settings(now), None)
        if stored is None:
            return
        self._tell_at = time.monotonic() + DAY  # which keeps them from expiring
        ours = [used for used in stored if used.spider == spider and not used.replaced]
        same = next((used for used in ours if used.rules == rules), None)
        for used in ours:
            replaced = None if used is same else now
            self._store.add_site_settings(replace(used, at=max(now, used.at), replaced=replaced))
        if same is None:
            self._store.add_site_settings(SiteSettings(spider, now, now, rules))
