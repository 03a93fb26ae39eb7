"""RFC9309_SKIPPED_FILE: a row for each skip, appended to a .jsonl or .csv file."""

import csv
import io
import json
import logging
from collections.abc import Iterable
from pathlib import Path

from scrapy_rfc9309.origins.decision import Skip, decide
from scrapy_rfc9309.origins.wording import printable, skip_row

logger = logging.getLogger("scrapy_rfc9309")

_COLUMNS = list(skip_row(Skip(decide("", "", "", None, "stopped", None), "closed", 0, "")))
_FORMULA_STARTS = ("=", "+", "-", "@")


class SkipExport:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._is_csv = path.suffix.lower() == ".csv"
        self._warned = False
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # Unbuffered: a row is one write, so a killed crawl loses none and processes can share.
            self._file = path.open("a+b", buffering=0)
            self._columns = self._continue_file()
        except (OSError, ValueError, csv.Error) as error:
            raise ValueError(f"RFC9309_SKIPPED_FILE {path} cannot be used: {error}") from None

    def _continue_file(self) -> list[str]:
        """Return the columns, in the order of the file's header if it has one."""
        columns = _COLUMNS
        if self._file.seek(0, io.SEEK_END) == 0:
            self._file.write(_csv_line(columns) if self._is_csv else b"")
            return columns
        if self._is_csv:
            with self._path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
                header = next(filter(any, csv.reader(file)), [])
            columns = [name.strip().lower() for name in header]
            if not set(_COLUMNS) <= set(columns):
                self._file.close()
                raise ValueError(
                    "its first row is not the comma-separated UTF-8 header that a crawl writes, so "
                    "new rows would not fit. Move the file away, or name another"
                )
        self._file.seek(-1, io.SEEK_END)
        if self._file.read(1) not in b"\r\n":
            self._file.write(b"\n")
        return columns

    def write(self, skip: Skip) -> None:
        row = skip_row(skip)
        if self._is_csv:
            line = _csv_line(_cell(row.get(column)) for column in self._columns)
        else:
            line = json.dumps(row).encode() + b"\n"
        try:
            self._file.write(line)
        except OSError as error:
            if not self._warned:
                logger.warning("Rows are missing from RFC9309_SKIPPED_FILE: %s", error)
            self._warned = True

    def close(self) -> None:
        self._file.close()


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def _csv_line(cells: Iterable[object]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().encode()
