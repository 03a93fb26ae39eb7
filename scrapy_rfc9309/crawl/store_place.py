"""Where a crawl's store is, and opening it."""

import logging
from pathlib import Path

from scrapy.exceptions import NotConfigured
from scrapy.utils.project import data_path

from scrapy_rfc9309.stores import open_store
from scrapy_rfc9309.stores.protocol import Store, StoreError

logger = logging.getLogger("scrapy_rfc9309")


def default_store_path() -> Path:
    try:
        return Path(data_path("rfc9309.sqlite3"))
    except (NotConfigured, OSError) as error:
        # Let through, NotConfigured would make Scrapy crawl on without this middleware.
        raise StoreError(f"the project has no data folder: {error}") from error


def open_configured_store(url: str | None) -> Store | None:
    """A store that the user named must open. The default one is worth only a warning."""
    try:
        if url:
            return open_store(url)
        path = default_store_path()
        path.parent.mkdir(parents=True, exist_ok=True)
        return open_store(f"sqlite:///{path}")
    except (StoreError, OSError) as error:
        if url:
            raise ValueError(f"RFC9309_STORE cannot be opened: {error}") from None
        logger.warning(
            "The default robots.txt store cannot be opened (%s). The crawl obeys robots.txt from "
            "memory and keeps nothing; set RFC9309_STORE to name another place.",
            error,
        )
        return None
