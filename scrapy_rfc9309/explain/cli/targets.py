"""The URLs that a command is given: as arguments, or as a list on standard input."""

import re
import sys
from collections.abc import Callable, Iterator

import click
from w3lib.encoding import read_bom

from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.inputs import shown, trimmed
from scrapy_rfc9309.explain.project import Project

whole_lines_option = click.option(
    "--whole-lines", is_flag=True, help="In a list, take commas and semicolons as part of the URL."
)

# URLs hold commas and semicolons too, so only these count as the start of another column.
_NEXT_COLUMN = re.compile(
    r"""
      [,; ] [1-5]\d\d ([,;]|$)                          # an HTTP status
    | [,;] (\s | " | $ | https?:// | \d{4}-\d\d-\d\d)   # words, nothing, a URL or a date
    | " [,;]
    | ^ [^?]* (/ | \.[a-z]{2,5}) [,;] (?!\w+=)          # the path had plainly ended
    """,
    re.IGNORECASE | re.VERBOSE,
)
_ENDS_AS_URL = re.compile(r"(\.(s?html?|php|aspx?|jsp)|[,;]\w+=\S*)$", re.IGNORECASE)
_ONE_CELL = re.compile(r'"((?:[^"]|"")*)"')  # as spreadsheets save a comma


def read_targets(
    arguments: tuple[str, ...], parse: Callable[[str], str], project: Project, whole_lines: bool
) -> list[str]:
    """Each target once, in the order given. `-` stands for the list."""
    targets = []
    for argument in arguments:
        targets += _listed(parse, project, whole_lines) if argument == "-" else [parse(argument)]
    if not targets:
        raise Problem("standard input holds no targets")
    return list(dict.fromkeys(targets))


def _listed(parse: Callable[[str], str], project: Project, whole_lines: bool) -> list[str]:
    entries = dict(_entries(sys.stdin.buffer.read()))
    suspect = set() if whole_lines else _with_columns(list(entries.values()))
    suspect -= project.skipped_among(suspect)  # what `skipped --urls` prints is one URL
    targets = []
    for number, entry in entries.items():
        try:
            if cell := _ONE_CELL.fullmatch(entry):
                entry = cell[1].replace('""', '"')
            elif entry in suspect:
                raise Problem(
                    f"{shown(entry)} seems to have a second column: give one column, "
                    "or --whole-lines if that is all one URL"
                )
            targets.append(parse(entry))
        except Problem as problem:
            raise Problem(f"line {number} of the list: {problem}") from None
    return targets


def _with_columns(entries: list[str]) -> set[str]:
    """The lines that seem to have more than one."""
    is_table = _is_table(entries) and not all(map(_ENDS_AS_URL.search, entries))
    return set(entries if is_table else filter(_NEXT_COLUMN.search, entries))


def _is_table(entries: list[str]) -> bool:
    """Whether every line has the same number of commas, or of semicolons."""
    counts = ({entry.count(separator) for entry in entries} for separator in ",;")
    return len(entries) > 1 and any(len(found) == 1 and found != {0} for found in counts)


def _entries(data: bytes) -> Iterator[tuple[int, str]]:
    """The lines of a list with their numbers, without blank lines and # comments."""
    encoding, mark = read_bom(data)
    try:
        text = data[len(mark or b"") :].decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        line = len(data[: error.start + 1].splitlines())
        raise Problem(f"line {line} of the list is not UTF-8: save the list as UTF-8") from None
    for number, line_text in enumerate(re.split(r"\r\n?|\n", text), 1):
        entry = trimmed(line_text)
        if entry and not entry.startswith("#"):
            yield number, entry
