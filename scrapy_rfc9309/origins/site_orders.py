"""The rules for single sites that a store holds: what `site` ordered, and what runs were set to."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from scrapy_rfc9309.origins.sites import SiteRule, names_covering, names_of

Action = Literal["block", "hold", "delay"]
_STRICTEST_FIRST = ("block", "hold", "delay")


@dataclass(frozen=True, slots=True)
class SiteOrder:
    """One `site` command. It stays on record when it has been cleared."""

    entry: str  # a key, as in RFC9309_SITES
    action: Action
    at: float
    user: str
    seconds: float = 0.0  # of the delay or the hold
    note: str | None = None
    cleared: float | None = None

    @property
    def name(self) -> str:
        return f"{self.action} {self.at} {self.entry}"

    @property
    def end(self) -> float:
        ends = self.cleared, self.at + self.seconds if self.action == "hold" else None
        return min((end for end in ends if end is not None), default=float("inf"))


@dataclass(frozen=True, slots=True)
class SiteSettings:
    """RFC9309_SITES as a spider's runs had it from `since` on."""

    spider: str
    since: float
    at: float  # when a run last said so
    rules: tuple[SiteRule, ...] = ()
    replaced: float | None = None


class SiteOrders:
    """All that cover an origin apply, so that no order can loosen another, or the settings."""

    def __init__(self, orders: Iterable[SiteOrder] = ()) -> None:
        self._by_name: dict[str, list[SiteOrder]] = defaultdict(list)
        for order in orders:
            for name in names_of(order.entry) if order.action in _STRICTEST_FIRST else ():
                self._by_name[name].append(order)

    def __bool__(self) -> bool:
        return bool(self._by_name)

    def tighten(self, origin: str, rule: SiteRule | None) -> SiteRule | None:
        """The result is named after the strictest of those that made it."""
        if not self._by_name or (rule and rule.block):
            return rule
        covering = [one for name in names_covering(origin) for one in self._by_name.get(name, ())]
        floor = rule.delay or 0.0 if rule else 0.0
        orders = [one for one in covering if one.action != "delay" or one.seconds > floor]
        if not orders:
            return rule
        first = min(orders, key=lambda o: (_STRICTEST_FIRST.index(o.action), -o.end, -o.seconds))
        named = SiteRule(first.entry, note=first.note, by=first.user)
        if first.action == "block":
            return replace(named, block=True)
        return replace(
            named,
            obey=rule.obey if rule else True,
            delay=rule.delay if rule else None,
            min_delay=max((one.seconds for one in orders if one.action == "delay"), default=0.0),
            hold_until=first.at + first.seconds if first.action == "hold" else None,
        )


def standing_orders(orders: Iterable[SiteOrder], now: float) -> list[SiteOrder]:
    """Oldest first. What was given or cleared counts at once, whatever the giver's clock said."""
    standing = (order for order in orders if order.cleared is None and order.end > now)
    return sorted(standing, key=lambda order: order.at)
