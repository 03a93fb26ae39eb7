"""Stores of earlier releases. Each is upgraded once, and no other code knows an old format.

Format 1 has tables and keys of its own. Formats 2 and 3 are both marked as 2, and differ from the
present one only in their skips and pauses.
"""

import logging

logger = logging.getLogger("scrapy_rfc9309")


def announce_upgrade(store_name: str) -> None:
    logger.info(
        "Upgrading %s, which earlier releases then refuse. A large store takes minutes.", store_name
    )
