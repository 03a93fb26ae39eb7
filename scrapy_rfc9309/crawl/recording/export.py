"""RFC9309_SKIPPED_FILE and RFC9309_FETCHED_FILE: rows appended to a .jsonl or .csv file."""

import csv
import io
import json
import logging
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from scrapy_rfc9309.origins.decision import Decision, Skip, decide
from scrapy_rfc9309.origins.urls import without_credentials
from scrapy_rfc9309.origins.wording import Row, fetched_row, printable, skip_row

logger = logging.getLogger("scrapy_rfc9309")

_BLANK = decide("", "", "", None, "stopped", None)
_FORMULA_STARTS = ("=", "+", "-", "@")

# `writerow` returns what `write` does, which here is the line.
_CSV = csv.writer(SimpleNamespace(write=str))


class SkipExport:
    def __init__(self, path: Path) -> None:
        columns = list(skip_row(Skip(_BLANK, "closed", 0, "")))
        # The first release's files end here, and must stay usable.
        required = columns[: columns.index("version") + 1]
        self._file = _RowFile("RFC9309_SKIPPED_FILE", path, columns, required)

    def write(self, skip: Skip) -> None:
        self._file.write([skip_row(skip)])

    def close(self) -> None:
        self._file.close()


class Sent(NamedTuple):
    what: Decision | str  # the URL, if the request was not checked
    at: float
    spider: str
    status: int | None  # None without a response
    referer: str | None
    run: str
    user_agent: str | None = None  # the header, which may differ from the agent that was checked
    proxy: str | None = None  # its host


class FetchedExport:
    def __init__(self, path: Path) -> None:
        columns = list(_fetched_row(Sent(_BLANK, 0, "", None, None, "")))
        required = columns[: columns.index("refusal_line") + 1]  # as the second release wrote them
        self._file = _RowFile("RFC9309_FETCHED_FILE", path, columns, required)

    def write(self, sent: Iterable[Sent]) -> None:
        self._file.write(map(_fetched_row, sent))

    def close(self) -> None:
        self._file.close()


class _RowFile:
    def __init__(
        self, setting: str, path: Path, columns: list[str], required: Collection[str]
    ) -> None:
        self._setting, self._path, self._columns = setting, path, columns
        self._is_csv = path.suffix.lower() == ".csv"
        self._warned = False
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if self._is_csv and path.is_file() and path.stat().st_size:
                self._follow_header(required)
            # Unbuffered: each write holds whole rows, so processes can share the file.
            self._file = path.open("a+b", buffering=0)
            self._continue_file()
        except (OSError, ValueError, csv.Error) as error:
            raise ValueError(f"{setting} {path} cannot be used: {error}") from None

    def _follow_header(self, required: Collection[str]) -> None:
        with self._path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            header = [name.strip().lower() for name in next(filter(any, csv.reader(file)), [])]
        if not set(required) <= set(header):
            raise ValueError(
                "its first row is not the comma-separated UTF-8 header that a crawl writes, so "
                "new rows would not fit. Move the file away, or name another"
            )
        if missing := [name for name in self._columns if name not in header]:
            logger.info(
                "%s %s has no columns for %s. To get them, add them to its header or start a new "
                "file.",
                self._setting,
                self._path,
                ", ".join(missing),
            )
        self._columns = header

    def _continue_file(self) -> None:
        if self._file.seek(0, io.SEEK_END) == 0:
            self._file.write(_csv_line(self._columns) if self._is_csv else b"")
            return
        self._file.seek(-1, io.SEEK_END)
        if self._file.read(1) not in b"\r\n":
            self._file.write(b"\n")

    def _line(self, row: Row) -> bytes:
        if self._is_csv:
            values = map(row.get, self._columns)
            return _csv_line([_cell(v) if isinstance(v, str) else v for v in values])
        return json.dumps(row).encode() + b"\n"

    def write(self, rows: Iterable[Row]) -> None:
        try:
            self._file.write(b"".join(map(self._line, rows)))
        except OSError as error:
            if not self._warned:
                logger.warning("Rows are missing from %s: %s", self._setting, error)
            self._warned = True

    def close(self) -> None:
        self._file.close()


def _fetched_row(sent: Sent) -> Row:
    what, at, spider = sent[:3]
    row = (
        _unchecked_row(what, at, spider) if isinstance(what, str) else fetched_row(what, at, spider)
    )
    row.update(
        page_status=sent.status,
        referer=sent.referer,
        run=sent.run,
        user_agent=sent.user_agent,
        proxy=sent.proxy,
    )
    return row


def _unchecked_row(url: str, at: float, spider: str) -> Row:
    row = fetched_row(_BLANK, at, spider)
    known = {"url": without_credentials(url), "requested_at": row["requested_at"]}
    return dict.fromkeys(row) | known | {"spider": spider, "reason": "not_checked"}


@lru_cache(maxsize=256)  # most cells are the same from row to row
def _cell(value: str) -> str:
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def _csv_line(cells: Iterable[object]) -> bytes:
    line: str = _CSV.writerow(cells)
    return line.encode()
