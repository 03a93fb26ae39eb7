"""Faults that show in a single line."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import starmap
from typing import Literal

from ..agents import TRAINING, names_in
from ..source import ASCII_BLANKS, BLANKS, Source, is_utf8, readable
from ..syntax import (
    AGENT,
    DELAY,
    OTHER,
    RATE,
    RULE,
    SITEMAP,
    STATEMENT,
    gap_of,
    seconds_of,
    value_of,
)
from ..values import Finding
from .intent import check_agent, check_cut, check_pattern, check_sitemap, is_like_training

_KINDS = {
    "Disallow": RULE,
    "User-agent": AGENT,
    "Sitemap": SITEMAP,
    "Crawl-delay": DELAY,
    "Request-rate": RATE,
}
_KEYS = {key.lower(): key for key in [*_KINDS, "Allow", "Content-Usage", "Content-Signal"]}
_EXTENSIONS = {
    "cache-delay",
    "clean-param",
    "host",
    "license",
    "robot-version",
    "visit-time",
}
_FULL_URL = re.compile(r"https?://[^/\s]", re.ASCII | re.IGNORECASE)
# Persian and the Indic scripts spell words with these, and emoji are joined by them.
_JOINER_IN_WORD = re.compile(r"(?<=[^\0-\x7f])[\u200c\u200d](?=[^\0-\x7f])")
_NO_BLANKS = str.maketrans("", "", BLANKS)
_INVISIBLE_CATEGORIES = {"Cc", "Cf", "Zl", "Zp", "Zs"}


@dataclass(frozen=True, slots=True)
class Line:
    """A line that holds more than a comment. `text` keeps the blanks that are not ASCII."""

    number: int
    offset: int
    text: str
    kind: str  # the proper spelling of its key; "" if the parser does not act on it
    record: re.Match[str] | None
    value: str
    in_group: bool

    def error(self, code: str, message: str) -> Finding:
        return Finding(self.number, code, "error", message)

    def warning(self, code: str, message: str) -> Finding:
        return Finding(self.number, code, "warning", message)


def read_lines(source: Source) -> Iterator[Line]:
    offset, in_group = 0, False
    for number, raw in enumerate(source.lines(), 1):
        text = raw.partition("#")[0].strip(ASCII_BLANKS)
        if text.strip(BLANKS):
            kind, record = _classify(source.text, offset)
            in_group = in_group or kind == "User-agent"
            value = value_of(record) if record else ""
            yield Line(number, offset, text, kind, record, value, in_group)
        offset += len(raw) + 1


def _classify(text: str, offset: int) -> tuple[str, re.Match[str] | None]:
    for kind, pattern in _KINDS.items():
        if record := pattern.match(text, offset):
            return "Allow" if record[0].lstrip()[0] in "Aa" else kind, record
    return "", STATEMENT.match(text, offset) or OTHER.match(text, offset)


def check_line(line: Line) -> Iterator[Finding]:
    """Errors if the line is not used, warnings if it is."""
    if error := _why_unused(line):
        yield error
        yield from _characters(line, "error")
    elif line.kind:
        yield from _characters(line, "warning")
        yield from _warnings(line)
    if line.record and not error and _ends_in_pattern(line):
        yield from starmap(line.warning, check_cut(line.record))


def _ends_in_pattern(line: Line) -> bool:
    if line.record and line.record.re is STATEMENT:
        return line.value.startswith("/") and "=" not in line.value
    return line.kind in ("Allow", "Disallow")


def _characters(line: Line, level: Literal["error", "warning"]) -> Iterator[Finding]:
    if invisible := _first_invisible(line.text):
        effect = "which counts like any other character"
        if line.record and not _first_invisible(
            line.record["head"].translate(_NO_BLANKS) + line.value
        ):
            effect = "which is white space here, but makes Google drop or misread the line"
        message = f"This line holds {invisible}, {effect}. Remove it."
        yield Finding(line.number, "invisible-character", level, message)
    if not is_utf8(line.text):
        message = "This line has bytes that are not UTF-8. Save the file as UTF-8."
        yield Finding(line.number, "not-utf8", level, message)


def _why_unused(line: Line) -> Finding | None:
    if not line.kind and is_like_training(line.text.partition(":")[0]):
        advice = f'write "User-agent: {TRAINING}", and "Disallow: /" below it'
        return line.error("unknown-key", f"This is no key. To refuse AI training, {advice}.")
    if not line.record:
        return line.error(
            "unreadable-line",
            'This line is not of the form "key: value". Mend it, or start it with # as a comment.',
        )
    if line.record.re is STATEMENT:
        return None  # `check_statements` judges it
    if not line.kind:
        return _unknown_key(line, line.record["key"])
    if line.kind == "Sitemap":
        if not line.value:
            return line.error("bad-sitemap", "Give the sitemap's full URL, or remove the line.")
    elif line.kind == "User-agent":
        if not names_in(line.value):
            if is_like_training(line.value):  # Markdown turns the underscores into stars
                return line.error("bad-agent", f'This names nobody. Write "{TRAINING}".')
            return line.error(
                "bad-agent",
                "This names no crawler. Write * alone, or a name of letters, digits, _ and -.",
            )
    elif not line.in_group:
        return _outside_group(line)
    elif line.kind == "Crawl-delay":
        if seconds_of(line.value) is None:
            return line.error(
                "bad-crawl-delay", "Write the delay as a plain number of seconds, such as 5 or 0.5."
            )
    elif line.kind == "Request-rate":
        if gap_of(line.value) is None:
            return line.error(
                "bad-request-rate",
                "Write the rate as requests, a slash and a period, such as 1/5s or 10/1m.",
            )
    elif line.value and not line.value.startswith(("/", "*")):
        advice = (
            "Leave out the scheme and host"
            if _FULL_URL.match(line.value)
            else "Start it with / or *"
        )
        return line.error(
            "bad-pattern", f"This pattern matches nothing, as every path starts with /. {advice}."
        )
    return None


def _outside_group(line: Line) -> Finding:
    return line.error(
        "outside-group",
        "No User-agent line stands above this one, so it applies to nobody. "
        'Put "User-agent: *" before it.',
    )


def _unknown_key(line: Line, key: str) -> Finding | None:
    name = key.lower()
    if name in _EXTENSIONS or name.startswith("acap-"):
        return None
    if name == "noindex":
        return line.error(
            "noindex",
            "Noindex is no part of robots.txt, and Google ignores it. "
            "Use a robots meta tag or an X-Robots-Tag header on the page.",
        )
    close = get_close_matches(name[:40], _KEYS, n=1, cutoff=0.75)
    advice = (
        f'Write "{_KEYS[close[0]]}" if that is meant' if close else "Correct it or remove the line"
    )
    return line.error("unknown-key", f'"{_shorten(key)}" is not a known key. {advice}.')


def _warnings(line: Line) -> Iterator[Finding]:
    before_value = line.text.strip(BLANKS).removesuffix(line.value).rstrip(BLANKS)
    key = before_value.removesuffix(":").rstrip(BLANKS)
    if key.lower() != line.kind.lower():
        yield line.warning(
            "misspelt-key",
            f'"{_shorten(readable(key))}" is read as "{line.kind}", but not by every crawler. '
            f'Write "{line.kind}".',
        )
    if not before_value.endswith(":"):
        yield line.warning(
            "missing-colon", f'Not every crawler reads this line. Put a colon after "{line.kind}".'
        )
    if line.kind == "Sitemap" and not _FULL_URL.match(line.value.lstrip("\ufeff")):
        yield line.warning(
            "relative-sitemap",
            "Search engines need a sitemap's full URL. Start it with https:// and the host.",
        )
    if line.kind == "User-agent":
        yield from starmap(line.warning, check_agent(line.value))
    elif line.kind in ("Allow", "Disallow"):
        yield from starmap(line.warning, check_pattern(line.value))
    elif line.kind == "Sitemap":
        yield from starmap(line.warning, check_sitemap(line.value))


def _first_invisible(text: str) -> str | None:
    text = readable(text.replace("\udca0", "\xa0")).replace("\t", " ")
    if text.isprintable():
        return None
    for character in _JOINER_IN_WORD.sub("", text):
        if character != " " and unicodedata.category(character) in _INVISIBLE_CATEGORIES:
            name = unicodedata.name(character, "control character").lower()
            return f"the invisible U+{ord(character):04X} ({name})"
    return None


def _shorten(text: str) -> str:
    return text if len(text) <= 40 else text[:40] + "..."
