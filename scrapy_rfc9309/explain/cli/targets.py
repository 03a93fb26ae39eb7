"""The URLs that a command is given: as arguments, or as a list on standard input."""

import io
import re
import sys
from collections.abc import Callable, Iterator

import click
from w3lib.encoding import read_bom

from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.inputs import shown, trimmed, without_remark
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.robots.source import is_utf8

whole_lines_option = click.option(
    "--whole-lines",
    is_flag=True,
    help="In a list, take commas, semicolons and spaces as the URL's.",
)

# URLs hold commas and semicolons too, so only these count as the start of another column.
_NEXT_COLUMN = re.compile(
    r"""
      \s
    | ((?<!\d), | ;) [1-5]\d\d ([,;]|$)                 # an HTTP status, but not as in /1,200
    | [,;] (" | $ | https?:// | \d{4}-\d\d-\d\d)        # words, nothing, a URL or a date
    | " [,;]
    | ^ [^?]* (/ | \.[a-z]{2,5}) [,;] (?!\w+=)          # the path had plainly ended
    """,
    re.IGNORECASE | re.VERBOSE,
)
_ENDS_AS_URL = re.compile(r"(\.(s?html?|php|aspx?|jsp)|[,;]\w+=\S*)$", re.IGNORECASE)
_IN_NUMBER = re.compile(r"(?<=\d),(?=\d)")
_ENDS_IN_NUMBERS = re.compile(r"\d,\d+$")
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
    entries = dict(_entries())
    suspect = set() if whole_lines else _with_columns(list(entries.values()))
    suspect -= project.skipped_among(suspect)  # what `skipped --urls` prints is one URL
    targets = []
    for number, entry in entries.items():
        try:
            if cell := _ONE_CELL.fullmatch(entry):
                entry = cell[1].replace('""', '"')
            elif entry in suspect:
                fault = (
                    "holds white space" if entry.split()[1:] else "seems to have a second column"
                )
                raise Problem(
                    f"{shown(entry)} {fault}: give one column, "
                    "or --whole-lines if that is all one URL"
                )
            targets.append(parse(entry))
        except Problem as problem:
            raise Problem(f"line {number} of the list: {problem}") from None
    if len(entries) > 1 and not whole_lines and all(map(_ENDS_IN_NUMBERS.search, entries.values())):
        told = f"Each line is taken as one URL, with its comma, as is {shown(targets[0])}."
        click.echo(f"{told} If the list has a second column, take that out.", err=True)
    return targets


def _with_columns(entries: list[str]) -> set[str]:
    """The lines that seem to have more than one."""
    is_table = _is_table(entries) and not all(map(_ENDS_AS_URL.search, entries))
    return set(entries if is_table else filter(_NEXT_COLUMN.search, entries))


def _is_table(entries: list[str]) -> bool:
    """Whether every line has the same number of commas outside numbers, or of semicolons."""
    entries = [_IN_NUMBER.sub("", entry) for entry in entries]
    counts = ({entry.count(separator) for entry in entries} for separator in ",;")
    return len(entries) > 1 and any(len(found) == 1 and found != {0} for found in counts)


def _entries() -> Iterator[tuple[int, str]]:
    """The lines of a list with their numbers, without blank lines and # remarks."""
    for number, line in enumerate(input_lines(), 1):
        if not is_utf8(line):
            raise Problem(f"line {number} of the list is not UTF-8: save the list as UTF-8")
        entry = trimmed(without_remark(line))
        if entry and not entry.startswith("#"):
            yield number, entry


def input_lines() -> Iterator[str]:
    """Standard input, in UTF-8 or as its byte order mark says. Other bytes become surrogates."""
    # Not sys.stdin, whose lock would stop Python from exiting while a thread waits for a line.
    with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
        encoding, mark = read_bom(stream.peek(4))
        stream.read(len(mark or b""))
        errors = "surrogateescape" if encoding in (None, "utf-8") else "replace"
        yield from io.TextIOWrapper(stream, encoding or "utf-8", errors)
