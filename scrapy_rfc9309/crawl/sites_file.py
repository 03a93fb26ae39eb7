"""RFC9309_SITES in a running crawl: a dict, JSON, or a JSON file that may change."""

import json
import logging
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from scrapy_rfc9309.origins.sites import SiteRule, Sites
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
                logger.warning("%s. The last good rules stay in force.", self._problem(error))
            return False
        logger.info("RFC9309_SITES has been read again from %s", self._path)
        changed, self._sites = sites != self._sites, sites
        return changed

    def _problem(self, error: Exception) -> str:
        place = f" ({self._path})" if self._path else ""
        if isinstance(error, OSError):
            return f"RFC9309_SITES{place} cannot be read: {error.strerror}"
        return printable(f"RFC9309_SITES{place}: {error}")


def _parse(content: bytes | str) -> Sites:
    try:
        entries = json.loads(content, object_pairs_hook=_Object)
    except UnicodeDecodeError:
        raise ValueError("the file is not UTF-8; save it again in that encoding") from None
    except (json.JSONDecodeError, RecursionError) as error:
        problem = f"is not valid JSON: {error}" if content.strip() else "is empty; write {}"
        raise ValueError(f"it {problem}") from None
    if not isinstance(entries, _Object):
        raise ValueError('the file must hold one object, such as {"shop.example": {"delay": 5}}')
    for key, entry in entries.items():
        if key in entries.repeated:
            raise ValueError(f"entry {key!r} is there twice")
        if isinstance(entry, _Object) and entry.repeated:
            raise ValueError(f"entry {key!r}: {min(entry.repeated)!r} is there twice")
    return Sites.parse(entries)


class _Object(dict[str, object]):
    """JSON would let the last of two equal keys win in silence."""

    def __init__(self, pairs: list[tuple[str, object]]) -> None:
        super().__init__(pairs)
        self.repeated = {key for key, n in Counter(key for key, _ in pairs).items() if n > 1}
