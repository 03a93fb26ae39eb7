"""Sums over what a backend has read."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.stores.protocol import DryRunPace


def newest_first(skips: Iterable[Skip]) -> list[Skip]:
    return sorted(skips, key=lambda skip: -skip.at)


def latest_paces(paces: Iterable[DryRunPace]) -> list[DryRunPace]:
    by_origin = defaultdict(list)
    for pace in sorted(paces, key=lambda pace: -pace.at):
        by_origin[pace.origin, pace.crawler].append(pace)
    latest = []
    for total, *earlier in by_origin.values():
        for pace in earlier:
            if pace.at < total.started:
                break
            started = min(total.started, pace.started)
            total = replace(total, started=started, pages=total.pages + pace.pages)
        latest.append(total)
    return sorted(latest, key=lambda pace: pace.origin)
