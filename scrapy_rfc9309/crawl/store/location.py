"""Where a crawl's store is, and opening it."""

import logging
from configparser import ConfigParser
from pathlib import Path

from platformdirs import user_data_path
from scrapy.utils.conf import closest_scrapy_cfg, get_config
from scrapy.utils.project import inside_project

from scrapy_rfc9309.stores import open_store
from scrapy_rfc9309.stores.protocol import Store, StoreError

logger = logging.getLogger("scrapy_rfc9309")

_FILE_NAME = "rfc9309.sqlite3"


def default_store_path(*, create: bool = False) -> Path:
    """In the project's data folder or, without one, in the user's. `create` makes the folder."""
    try:
        folder = _project_data_folder() or _user_data_folder()
        if create:
            folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError) as error:  # RuntimeError: the user has no home
        raise StoreError(f"there is no folder for the store: {error}") from error
    return folder / _FILE_NAME


def doubt_about_default() -> str | None:
    """Why the project's crawls may use another default store than a command in its folder.

    Under scrapyd a job has no project folder, so its default is in the user's data folder.
    """
    scrapy_cfg = closest_scrapy_cfg()
    if not scrapy_cfg:
        return None
    here, users = default_store_path(), _user_data_folder() / _FILE_NAME
    if users != here and users.exists():
        return f"crawls from this folder use {here}, and scrapyd's jobs and scripts use {users}"
    config = ConfigParser()
    config.read(scrapy_cfg)
    for name in config.sections():
        if name.partition(":")[0] == "deploy" and config.has_option(name, "url"):
            return (
                f"crawls from this folder use {here}, but scrapy.cfg deploys to scrapyd, whose "
                "jobs use another (their logs name it)"
            )
    return None


def _user_data_folder() -> Path:
    return user_data_path("scrapy-rfc9309", appauthor=False)


def _project_data_folder() -> Path | None:
    """The one that Scrapy's `data_path` would choose, and also create."""
    if inside_project() and (named := get_config().get("datadir", "default", fallback=None)):
        return Path(named).absolute()
    if scrapy_cfg := closest_scrapy_cfg():
        return Path(scrapy_cfg).parent / ".scrapy"
    here = Path(".scrapy").absolute()
    return here if (here / _FILE_NAME).exists() else None  # the first release put it there


def open_configured_store(url: str | None) -> Store | None:
    """A store that the user named must open. The default one is worth only a warning."""
    try:
        store = open_store(url or f"sqlite:///{default_store_path(create=True)}")
    except (StoreError, OSError) as error:
        if url:
            raise ValueError(f"RFC9309_STORE cannot be opened: {error}") from None
        logger.warning(
            "The default robots.txt store cannot be opened (%s). The crawl obeys robots.txt from "
            "memory and keeps nothing; set RFC9309_STORE to name another place.",
            error,
        )
        return None
    if store and not url:
        logger.info("The robots.txt store is %s", store.name)
    return store
