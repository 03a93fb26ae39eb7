"""RFC9309_SITES in a running crawl: a dict, JSON, or a JSON file that may change."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path

from scrapy_rfc9309.origins.sites import SiteRule, Sites
from scrapy_rfc9309.origins.urls import scrub_credentials
from scrapy_rfc9309.origins.wording import printable

logger = logging.getLogger("scrapy_rfc9309")


class SiteRules:
    def __init__(self, setting: Mapping[str, object] | Path | str) -> None:
        """Raises ValueError, naming the setting and the entry, for a mistake."""
        self._path = setting.absolute() if isinstance(setting, Path) else None
        self._content: bytes | None = None  # as last read; None if the file could not be
        try:
            if isinstance(setting, Path):
                self._content = setting.read_bytes()
                self._sites = _parse(self._content)
            elif isinstance(setting, str):
                self._sites = _parse(setting)
            else:
                self._sites = Sites.parse(setting)
        except (OSError, ValueError) as error:
            raise ValueError(self._problem(error)) from None

    def __bool__(self) -> bool:
        """Whether the setting is in use. A file without entries may get some later."""
        return self._path is not None or bool(self._sites)

    @property
    def rules(self) -> tuple[SiteRule, ...]:
        return self._sites.rules

    def rule_for(self, origin: str) -> SiteRule | None:
        return self._sites.rule_for(origin)

    def reread(self) -> bool:
        """Take up a changed file, and return whether the rules have changed."""
        if self._path is None:
            return False
        before, self._content = self._content, None
        try:
            # The bytes are compared, as a file's time is too coarse to show every change.
            self._content = self._path.read_bytes()
            if self._content == before:
                return False
            sites = _parse(self._content)
        except (OSError, ValueError) as error:
            if self._content != before:
                logger.warning("%s (The last good rules stay in force.)", self._problem(error))
            return False
        logger.info("RFC9309_SITES has been read again from %s", self._path)
        changed, self._sites = sites != self._sites, sites
        return changed

    def _problem(self, error: Exception) -> str:
        place = f" ({self._path})" if self._path else ""
        if isinstance(error, OSError):
            return f"RFC9309_SITES{place} cannot be read: {error.strerror}"
        return printable(scrub_credentials(f"RFC9309_SITES{place}: {error}"))


def _parse(content: bytes | str) -> Sites:
    if not content.strip():
        raise ValueError("it is empty; write {}")
    try:
        entries = json.loads(content, object_pairs_hook=_without_repeats)
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8; save the file in that encoding") from None
    except RecursionError:
        raise ValueError("it is not valid JSON: it is nested too deeply") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    if not isinstance(entries, dict):
        raise ValueError('the file must hold one object, such as {"shop.example": {"delay": 5}}')
    return Sites.parse(entries)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Of two equal keys, JSON keeps the last in silence, and that could undo a block."""
    members: dict[str, object] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"{key!r} is there twice")
        members[key] = value
    return members
