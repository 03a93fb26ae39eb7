"""Faults of the file as a whole: its size, its encoding, and what kind of file it is."""

import re
from collections.abc import Iterator

from ..source import BLANKS, SIZE_LIMIT, Source, is_utf8
from ..values import Finding, Oddity
from .lines import Line

_PLAIN_TEXT = "Save it as plain text in UTF-8."
# The code of the finding for each foreign format, and what to do about it.
_FORMATS = {
    "gzip": ("not-utf8", "Serve it uncompressed, or with Content-Encoding: gzip."),
    "rtf": ("rtf", _PLAIN_TEXT),
    "utf16": ("not-utf8", _PLAIN_TEXT),
    "binary": ("not-utf8", _PLAIN_TEXT),
    "br_tags": ("html", "End each line with a line break alone."),
    "one_line": ("several-values", "Give each record a line of its own."),
}
_HTML_MESSAGE = (
    "This is HTML, which crawlers skip. Serve /robots.txt as plain text, "
    "or answer 404 if there is none."
)
# An element whose lines are no records, up to its end or the file's; or a line with any other tag.
_MARKUP = re.compile(
    r"<(html|head|body|script|style)(?![\w-]).*?(?:</\1>|\Z)|<!--.*?(?:-->|\Z)|</?[a-z!?]",
    re.ASCII | re.DOTALL | re.IGNORECASE,
)


def check_storage(source: Source) -> Iterator[Finding]:
    if source.encoding != "utf-8":
        message = (
            f"The file is in {source.encoding.upper()}, which Google and most other crawlers "
            "cannot read. Save it as UTF-8."
        )
        yield Finding(1, "not-utf8", "warning", message)
    if source.truncated:
        message = (
            f"The file passes {SIZE_LIMIT // 1024} KiB in this line, so this line and all after "
            "it are ignored. Shorten the file, for instance with wildcards."
        )
        yield Finding(len(source.lines()) + 1, "too-large", "error", message)


def check_comments(source: Source) -> Iterator[Finding]:
    """A comment in another encoding harms no rule yet, so only the first is reported."""
    for number, line in enumerate(source.lines(), 1):
        record, _, comment = line.partition("#")
        if is_utf8(record) and not is_utf8(comment):
            message = "This comment has bytes that are not UTF-8. Save the file as UTF-8."
            yield Finding(number, "not-utf8", "warning", message)
            return


def format_finding(foreign: Oddity) -> Finding:
    if foreign.code == "html":
        return Finding(foreign.line or 1, "html", "error", _HTML_MESSAGE)
    code, advice = _FORMATS[foreign.code]
    return Finding(foreign.line or 1, code, "error", f"{foreign.message} {advice}")


def worth_checking(lines: list[Line], source: Source, foreign: Oddity) -> list[Line]:
    """One cause gets one finding, so the lines that a foreign format accounts for are left out."""
    if foreign.code in ("rtf", "br_tags"):
        return []
    if foreign.code == "one_line":
        return [line for line in lines if line.number != foreign.line]
    acted_on = [line for line in lines if line.kind and line.in_group]
    if foreign.code != "html":
        return acted_on
    start = next(line.offset for line in lines if line.text.lstrip(BLANKS).startswith("<"))
    if not acted_on:
        return [line for line in lines if line.offset < start and line.kind]
    markup: set[int] = set()
    for found in _MARKUP.finditer(source.text, start):
        markup.update(range(source.number(found.start()), source.number(found.end() - 1) + 1))
    return [line for line in lines if line.number not in markup or (line.kind and line.in_group)]
