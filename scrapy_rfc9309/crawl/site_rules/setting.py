"""RFC9309_SITES in a running crawl: a dict, JSON, or a JSON file that may change."""

import json
import logging
import re
from bisect import bisect_left
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scrapy_rfc9309.origins.sites import SiteRule, Sites
from scrapy_rfc9309.origins.urls import scrub_credentials
from scrapy_rfc9309.origins.wording import printable

logger = logging.getLogger("scrapy_rfc9309")

_Key = tuple[tuple[str, ...], int]  # an entry or an entry's field, and its offset in the text
_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]|\\.)*")(?P<colon>\s*:)?|[{}\[\]]')
_LAST_COMMA = re.compile(r",\s*[}\]]")
_LONGEST_LINE = 200
# For what is pasted from settings.py or from a word processor.
_HINTS = {
    ("True", "False", "None"): "which has true, false and null in lower case",
    ("'", "\u201c", "\u201d"): "which has only straight double quotes",
    ("#", "//", "/*"): 'which has no comments; use "note"',
    ("RFC9309_SITES",): "which starts at the {",
}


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
        return printable(f"RFC9309_SITES{place}: {error}")


def _parse(content: bytes | str) -> Sites:
    try:
        text = (
            content if isinstance(content, str) else content.decode(json.detect_encoding(content))
        )
    except UnicodeDecodeError as error:
        line = len(content[: error.start + 1].splitlines())
        raise ValueError(f"line {line} is not UTF-8; save the file in that encoding") from None
    text = re.sub(r"\r\n?", "\n", text)
    if not text.strip():
        raise ValueError("it is empty; write {}")
    try:
        entries = json.loads(text)
    except RecursionError:
        raise ValueError("it is not valid JSON: it is nested too deeply") from None
    except json.JSONDecodeError as error:
        raise _syntax_mistake(text, error) from None
    if not isinstance(entries, dict):
        raise ValueError('the file must hold one object, such as {"shop.example": {"delay": 5}}')
    keys = _keys(text)
    try:
        return Sites.parse(entries)
    except ValueError:
        # The mistake is at the first key with which the entries stop being right.
        nth = bisect_left(
            range(len(keys)), True, key=lambda n: bool(_fault(entries, keys[: n + 1]))
        )
        raise _mistake(text, keys[nth][1], _fault(entries, keys[: nth + 1])) from None


def _keys(text: str) -> list[_Key]:
    """Those of valid JSON's two outer levels. Of equal ones, the last would win in silence."""
    keys: dict[tuple[str, ...], int] = {}
    depth, entry = 0, ""
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "{[") - (token[0] in "}]")
        if token["colon"] and depth <= 2:
            name = json.loads(token["string"])
            entry = name if depth == 1 else entry
            path = (entry,) if depth == 1 else (entry, name)
            if path in keys:
                named = ": ".join(map(repr, path))
                raise _mistake(text, token.start(), f"entry {named} is there twice")
            keys[path] = token.start()
    return list(keys.items())


def _fault(entries: dict[str, Any], keys: list[_Key]) -> str:
    """What is wrong with the entries as far as these keys go, if anything is."""
    part: dict[str, Any] = {}
    for (entry, *field), _ in keys:
        if field:
            part[entry][field[0]] = entries[entry][field[0]]
        else:
            part[entry] = {} if isinstance(entries[entry], dict) else entries[entry]
    try:
        Sites.parse(part)
    except ValueError as error:
        return str(error)
    return ""


def _syntax_mistake(text: str, error: json.JSONDecodeError) -> ValueError:
    # Before Python 3.13, a last comma is blamed on the bracket after it, in another line.
    comma = _LAST_COMMA.match(text, text.rfind(",", 0, error.pos + 1))
    if comma and comma.end() > error.pos:
        problem = "it is not valid JSON, which has no comma after the last item"
        return _mistake(text, comma.start(), problem)
    hints = (hint for start, hint in _HINTS.items() if text.startswith(start, error.pos))
    problem = next(hints, f"at column {error.colno}: {error.msg.removesuffix(' at')}")
    return _mistake(text, error.pos, f"it is not valid JSON, {problem}")


def _mistake(text: str, offset: int, problem: str) -> ValueError:
    offset = min(offset, len(text.rstrip()))
    number = text.count("\n", 0, offset)
    line = scrub_credentials(text.split("\n")[number].strip())
    cut = "..." if len(line) > _LONGEST_LINE else ""
    return ValueError(
        f"{scrub_credentials(problem)}. See line {number + 1}: {line[:_LONGEST_LINE]}{cut}"
    )
