"""The rules for single sites that a store knows of."""

import time
from collections import defaultdict

from scrapy_rfc9309.origins.site_orders import SiteOrders, standing_orders
from scrapy_rfc9309.origins.sites import SiteRule, Sites
from scrapy_rfc9309.stores.protocol import Store

_USUAL = SiteRule("")  # how a spider treats a site that it has no entry for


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
        self.settings = {used.spider: used for used in newest_last if spider in (None, used.spider)}
        self.knows_settings = bool(self.settings)
        # A project may have thousands of spiders, most of them with the same entries.
        alike = defaultdict(list)
        for used in self.settings.values():
            alike[used.rules].append(used.spider)
        self._groups = [(Sites.of(rules), spiders) for rules, spiders in alike.items()]
        self._of_any = Sites.of(rule for rules in alike for rule in rules)

    def by_spider(self, origin: str) -> dict[str, SiteRule]:
        """The origin's entry of RFC9309_SITES in each spider's latest run, where it had one."""
        found: dict[str, SiteRule] = {}
        if self._of_any.rule_for(origin) is None:  # as for most origins
            return found
        for sites, spiders in self._groups:
            if rule := sites.rule_for(origin):
                found.update(dict.fromkeys(spiders, rule))
        return found

    def used_by_runs(self, origin: str) -> SiteRule | None:
        """The strictest of the spiders' entries, which a command heeds before it asks a site."""
        if self._of_any.rule_for(origin) is None:
            return None
        return max((sites.rule_for(origin) for sites, _ in self._groups), key=strictness)


def strictness(rule: SiteRule | None) -> tuple[bool, bool, float, bool]:
    """Having no entry is stricter than an exemption."""
    effect = rule or _USUAL
    return effect.block, effect.obey, effect.delay or 0, rule is not None
