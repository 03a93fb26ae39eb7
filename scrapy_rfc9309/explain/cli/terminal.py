"""Printing. All text passes through `printable`, and none of it is read as rich markup."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest

import click
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from scrapy_rfc9309.explain.report.words import crawler_name, fetch_status, in_letters, size
from scrapy_rfc9309.origins.record import Fetch, Record
from scrapy_rfc9309.origins.urls import robots_url
from scrapy_rfc9309.origins.wording import printable
from scrapy_rfc9309.stores.changes import pages

Part = str | tuple[str, str]  # text, or text and its style

STYLES = {
    **dict.fromkeys(("allowed", "fetched", "added"), "green"),
    **dict.fromkeys(("disallowed", "blocked", "unreachable", "error", "removed"), "red"),
    **dict.fromkeys(("stopped", "refused", "warning"), "yellow"),
    **dict.fromkeys(("missing", "exempt", "unasked", "same"), "none"),
    "running": "cyan",
    "complete": "green",
    "incomplete": "red",
    "killed": "red",
}
_LONGEST_LINE = 500
_SHORT_CELL = 20

console = Console(markup=False, highlight=False, emoji=False)


def say(*parts: Part) -> None:
    """Print one line, unwrapped, so that URLs can be copied and searched for."""
    segments = [Segment(printable(text), Style.parse(style)) for text, style in map(_pair, parts)]
    console.print(Segments([*segments, Segment.line()]), crop=False)


def _pair(part: Part) -> tuple[str, str]:
    return (part, "none") if isinstance(part, str) else part


def verdict_part(word: str, width: int = 0) -> Part:
    return word.ljust(width), f"bold {STYLES[word]}"


def title(record: Record, *, named: bool) -> str:
    return robots_url(record.origin) + (f" for {crawler_name(record.crawler)}" if named else "")


def fetch_line(heading: str, fetch: Fetch, *remarks: str) -> None:
    moved = fetch.redirected_to and f"after a redirect to {in_letters(fetch.redirected_to)}"
    notes = (f"  {note}" for note in (moved, size(fetch.size), *remarks) if note)
    say((f"{heading}  ", "bold"), (fetch_status(fetch), STYLES[fetch.outcome]), *notes)


def gap_line() -> None:
    say((f"{'...':>9}", "dim"))


def file_line(number: int, text: str, mark: str = " ", style: str = "none") -> None:
    shown = text[:_LONGEST_LINE].expandtabs(4) + ("..." if len(text) > _LONGEST_LINE else "")
    say((f"  {mark} ", style), (f"{number:>5} | ", "dim"), (shown, style))


def table(
    headers: Sequence[str],
    rows: Sequence[Sequence[Part]],
    numbers: int = 0,
    optional: Sequence[str] = (),
    remarks: Sequence[str] = (),
) -> None:
    """Print a table, whose last `numbers` columns hold numbers. No cell is ever cut or folded.

    In a terminal that is too narrow, a long first cell gets a line of its own.
    An `optional` column is left out if it is empty. Each of `remarks` follows its row.
    """
    lines = [[(header, "dim") for header in headers], *([*map(_pair, row)] for row in rows)]
    columns = [
        c for c in zip(*lines, strict=True) if c[0][0] not in optional or any(t for t, _ in c[1:])
    ]
    lines = [list(line) for line in zip(*columns, strict=True)]
    widths = [max(len(text) for text, _ in column) for column in columns]
    too_wide = console.is_terminal and sum(widths) + 2 * (len(widths) - 1) > console.width
    stacked = too_wide and widths[0] > _SHORT_CELL
    for line, remark in zip_longest(lines, ["", *remarks]):
        cells: list[Part] = []
        for index, ((text, style), width) in enumerate(zip(line, widths, strict=True)):
            if index >= len(widths) - numbers:
                text = text.rjust(width)
            elif index < len(widths) - 1 and (index or not stacked):
                text = text.ljust(width)
            cells.append((f"  {text}" if index else text, style))
        if remark:
            cells.append(f"  {remark}")
        if stacked:
            say(cells.pop(0))
        say(*cells)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def print_json_list(values: Iterable[object]) -> None:
    """As `print_json` would, without holding them all."""
    opening = "["
    for some in pages(values, 1000):
        click.echo(opening + json.dumps(some, indent=2)[1:-2], nl=False)
        opening = ","
    click.echo("[]" if opening == "[" else "\n]")


@contextmanager
def progress(
    description: str, total: int | None, *, shown: bool = True
) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, if that is a terminal. Yields the way to advance it."""
    from rich.progress import MofNCompleteColumn, Progress

    errors = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    if not (shown and errors.is_terminal):
        yield lambda steps: None
        return
    with Progress(*columns, console=errors, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda steps: bar.advance(task, steps)
