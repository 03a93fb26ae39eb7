"""Odd reasons why a file gives a crawler no rules. They are named, never decoded by guessing."""

import re

from .agents import EVERYONE, names_in
from .selection import Selection
from .source import BLANKS, SIZE_LIMIT, Source, is_utf8
from .syntax import AGENT, ANOTHER_RECORD, OTHER, RULE, SITEMAP
from .values import Oddity

_ANY_CASE = re.ASCII | re.IGNORECASE
_NO_RULES = "so its rules cannot be read and everything is allowed."

_GZIP = "\n\x1f\udc8b"
_RTF = re.compile(r"\s*\{\\rtf")
_UTF_16 = re.compile(r"\0(?:[\t\n -~]\0){4}")
_BINARY = re.compile(r"\0.\0.\0")
_BR = r"</?br ?/?>"
_RECORD = r"(?:user[- ]?agent|allow) *:"
# After a record on its line, or before one.
_BR_BY_RECORD = re.compile(rf"{_RECORD}[^#\n<:]*{_BR}|{_BR} *(?:dis)?{_RECORD}", _ANY_CASE)
_ENDS_AT_BR = re.compile(rf"{_BR}(?:$| *[\w-]+:)", _ANY_CASE)
_HTML = re.compile(
    r"\n[ \t]*(?=<)[^#\n]*?"
    r"<(?:!doctype html|html|head|body|script|style|meta|title|div|pre|p|h1|br)(?![\w-])",
    _ANY_CASE,
)
_AGENT_KEY = re.compile(r"user[- ]?agent *:", _ANY_CASE)
_RULE_KEY = re.compile(r"allow *:", _ANY_CASE)
# Either key, backwards: a pattern that begins with a fixed character is found many times as fast.
_REVERSED_KEY = re.compile(r": *(?:wolla|tnega[- ]?resu)", _ANY_CASE)
_AGENT_ANYWHERE = re.compile(r"user[- ]?agent *: *([\w*-]+)", _ANY_CASE)
_MORE_THAN_A_COMMENT = re.compile(rf"\n[{BLANKS}]*[^{BLANKS}#\n]")


def find_oddity(source: Source, selection: Selection, crawler: str) -> Oddity | None:
    if found := _in_our_groups(source, selection):
        return found
    if not selection.rules.lines and (found := _in_place_of_rules(source, selection, crawler)):
        return found
    if source.truncated:
        message = f"The file is over {SIZE_LIMIT // 1024} KiB, so the rules past that are ignored."
        return Oddity("too_large", message, source.text.count("\n"))
    return None


def foreign_format(source: Source) -> Oddity | None:
    """What a file is or holds, other than plain lines of text."""
    text = source.text
    if text.startswith(_GZIP):
        return Oddity("gzip", f"The file is gzip data that is not labelled as such, {_NO_RULES}")
    if _RTF.match(text):
        return Oddity("rtf", f"The file is RTF (rich text) instead of plain text, {_NO_RULES}")
    if _UTF_16.search(text):
        return Oddity("utf16", f"The file is UTF-16 without a byte order mark, {_NO_RULES}")
    if _BINARY.search(text):
        return Oddity("binary", f"The file is binary data instead of UTF-8 text, {_NO_RULES}")
    if found := _br_by_record(text):
        return _br(source.number(found.start()))
    if found := _HTML.search(text):
        message = "The file is an HTML page that gives no rules, so everything is allowed."
        return Oddity("html", message, source.number(found.start()))
    return _all_on_one_line(source)


def _br_by_record(text: str) -> re.Match[str] | None:
    # Web pages are long and seldom hold a record, and the search is slow.
    return _BR_BY_RECORD.search(text) if "<" in text and _may_hold_record(text) else None


def _may_hold_record(text: str) -> bool:
    return _REVERSED_KEY.search(text[::-1]) is not None


def _all_on_one_line(source: Source) -> Oddity | None:
    if RULE.search(source.text):
        return None
    lines = [(number, line) for number, line in enumerate(source.lines(), 1) if line.strip()]
    for number, line in lines:
        # Where the line ends were lost, a first comment swallows the whole file.
        records = line if len(lines) == 1 else line.partition("#")[0]
        if _AGENT_KEY.search(records) and _RULE_KEY.search(records):
            return _one_line(number)
    return None


def _in_our_groups(source: Source, selection: Selection) -> Oddity | None:
    """Faults that leave a crawler with a group, but with rules that match nothing."""
    if _RTF.match(source.text):
        return foreign_format(source)
    for group in selection.groups:
        if ANOTHER_RECORD.search(group.text.partition(":")[2]):
            return _br(group.line) if _ENDS_AT_BR.search(group.text) else _one_line(group.line)
    rules = selection.rules
    written = "".join(rules.values)
    if written.isascii() and "<" not in written and ":" not in written:
        return None
    for line, value in zip(rules.lines, rules.values, strict=True):
        if _ENDS_AT_BR.search(value):
            return _br(line)
        if ANOTHER_RECORD.search(value):
            return _one_line(line)
        if not is_utf8(value):
            message = (
                "A rule is saved in an encoding other than UTF-8, such as Latin-1 or "
                "Windows-1256, so no UTF-8 URL will match it."
            )
            return Oddity("legacy_encoding", message, line)
    return None


def _in_place_of_rules(source: Source, selection: Selection, crawler: str) -> Oddity | None:
    text = source.text
    if selection.groups:  # the site gave this crawler no rules, and most likely means it
        br = _br_by_record(text)
        return _br(source.number(br.start())) if br else None
    spoilt = _line_meant_for(source, crawler) if _may_hold_record(text) else None
    if not spoilt and any(names_in(record["value"]) for record in AGENT.finditer(text)):
        return None  # the groups are for others
    if found := foreign_format(source):
        return found
    if spoilt:
        message = (
            "Stray characters spoil the User-agent line that is meant for this crawler, "
            "so its rules do not apply and everything is allowed."
        )
        return Oddity("spoilt_user_agent", message, spoilt)
    if rule := RULE.search(text):
        message = "No User-agent line says whom the rules are for, so everything is allowed."
        return Oddity("no_user_agent", message, source.number(rule.start()))
    if (other := _MORE_THAN_A_COMMENT.search(text)) and not (
        SITEMAP.search(text) or OTHER.search(text)
    ):
        message = "The file holds text but no robots.txt records, so everything is allowed."
        return Oddity("no_records", message, source.number(other.start()))
    return None


def _line_meant_for(source: Source, crawler: str) -> int | None:
    """The first line that holds a User-agent record for the crawler, wherever in the line."""
    for number, line in enumerate(source.lines(), 1):
        for value in _AGENT_ANYWHERE.findall(line.partition("#")[0]):
            if {EVERYONE, crawler}.intersection(names_in(value)):
                return number
    return None


def _br(line: int) -> Oddity:
    message = "The lines end in HTML <br> tags, so the rules do not match what they should."
    return Oddity("br_tags", message, line)


def _one_line(line: int) -> Oddity:
    message = "Several records stand on one line, so the rules among them are not read."
    return Oddity("one_line", message, line)
