"""How long and how much a store keeps.

Whoever writes or uses something stamps it with the time until which it wants it kept. Stamps only
move later, and pruning goes by them alone, so no process's setting can undo another's.
"""

import logging
from enum import IntEnum
from functools import lru_cache

from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.stores.protocol import DEFAULT_KEEP_DAYS

logger = logging.getLogger("scrapy_rfc9309")

RECORD_RETENTION = 60 * DAY  # after its last use, unless RFC9309_KEEP_DAYS is longer
MAX_SKIPS = 1_000_000
MAX_VERSIONS = 5000  # a new file every ten minutes for a month


class Tier(IntEnum):
    """MAX_SKIPS holds for each of the first two tiers. A skip never moves to a lower one."""

    DRY_RUN = 0
    ORDINARY = 1
    LONG = 2


def tier_of(is_dry_run: bool, keep: float) -> Tier:
    if keep > DEFAULT_KEEP_DAYS * DAY:
        return Tier.LONG
    return Tier.DRY_RUN if is_dry_run else Tier.ORDINARY


@lru_cache(maxsize=100)  # to say it once
def warn_of_too_many_skips(store_name: str) -> None:
    logger.warning(
        "%s holds more than %d skips, so the oldest are deleted early. Set RFC9309_KEEP_DAYS "
        "above %d to keep them all.",
        store_name,
        MAX_SKIPS,
        DEFAULT_KEEP_DAYS,
    )


@lru_cache(maxsize=1000)
def warn_of_too_many_versions(origin: str) -> None:
    logger.warning(
        "The robots.txt of %s has more than %d versions, so the oldest are deleted early.",
        origin,
        MAX_VERSIONS,
    )
