"""The rules for single sites that a store knows of."""

import time

from scrapy_rfc9309.origins.site_orders import SiteOrders, standing_orders
from scrapy_rfc9309.origins.sites import SiteRule, Sites
from scrapy_rfc9309.stores.protocol import Store


class StoredSites:
    """As they stand now, or as they stood `at` a past time."""

    def __init__(self, store: Store, spider: str | None, at: float | None = None) -> None:
        when = time.time() if at is None else at
        orders, settings = store.site_orders(when), store.site_settings(when)
        if at is None:
            orders = standing_orders(orders, when)
        else:  # our logs and exports cut times to the second
            orders = [order for order in orders if order.at <= at]
            settings = [used for used in settings if used.since < at + 1]
        self.orders = SiteOrders(orders)
        newest_last = sorted(settings, key=lambda used: used.since)
        latest = {used.spider: used for used in newest_last if spider in (None, used.spider)}
        self.knows_settings = bool(latest)
        self._settings = [Sites.of(used.rules) for used in latest.values() if used.rules]

    def used_by_runs(self, origin: str) -> SiteRule | None:
        """The entry of RFC9309_SITES in a spider's latest run. If spiders differ, the stricter."""
        rules = filter(None, (sites.rule_for(origin) for sites in self._settings))
        return max(rules, key=lambda rule: (rule.block, rule.obey, rule.delay or 0), default=None)
