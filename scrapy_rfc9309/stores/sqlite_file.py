"""A connection to an SQLite file: opening it, transactions and checkpoints."""

import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

_BUSY_TIMEOUT = 3.0
_ROWS_AT_ONCE = 100
_CHECKPOINT_BYTES = 4 * 2**20  # about where SQLite would do it by itself


class SqliteFile:
    def __init__(self, path: Path | None) -> None:
        """Without a path, a temporary database that is gone once it is closed."""
        self._path = path
        self._log = path and _beside(path, "-wal")
        self._resources = ExitStack()
        uri = self._uri(path) if path else ""
        self.db = self._resources.enter_context(closing(_connect(uri)))

    def _uri(self, path: Path) -> str:
        if not path.exists() or is_writable(path):
            return path.as_uri()
        # Even to read, SQLite creates the log and its index beside the file if they are missing.
        log = _beside(path, "-wal")
        if not log.exists():
            return f"{path.as_uri()}?immutable=1"
        if _beside(path, "-shm").exists():
            return f"{path.as_uri()}?mode=ro"
        copy = Path(self._resources.enter_context(tempfile.TemporaryDirectory()), "copy")
        shutil.copyfile(path, copy)
        shutil.copyfile(log, _beside(copy, "-wal"))
        return f"{copy.as_uri()}?mode=ro"

    def tune(self) -> None:
        self.db.execute("PRAGMA synchronous = NORMAL")
        self.db.execute("PRAGMA wal_autocheckpoint = 0")  # see `checkpoint_if_due`
        self.db.execute(f"PRAGMA journal_size_limit = {_CHECKPOINT_BYTES}")

    def switch_to_wal(self) -> None:
        # SQLite's busy timeout does not cover two processes switching at once.
        self._insist("PRAGMA journal_mode = WAL", _BUSY_TIMEOUT)

    @contextmanager
    def transaction(self, patience: float = 0.0) -> Iterator[None]:
        self._insist("BEGIN IMMEDIATE", patience)
        with self.db:
            yield

    def _insist(self, statement: str, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while True:
            try:
                self.db.execute(statement).fetchall()
                return
            except sqlite3.OperationalError as error:
                if "locked" not in str(error) or time.monotonic() >= deadline:
                    raise
                time.sleep(0.02)

    def checkpoint_if_due(self) -> None:
        """Move the log into the file, while no other connection can write.

        Before SQLite 3.51.3, a commit that restarts the log just as another connection begins a
        checkpoint can corrupt the file (sqlite.org/wal.html, "The WAL-Reset Bug"). Automatic
        checkpoints take no write lock, so they are off, and a second connection holds it here.
        """
        with suppress(OSError, sqlite3.Error):  # the next write tries again
            if self._path and self._log and self._log.stat().st_size > _CHECKPOINT_BYTES:
                with closing(_connect(self._path.as_uri())) as guard:
                    guard.execute("BEGIN IMMEDIATE")
                    self.db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def with_rows(
        self, statement: str, rows: Sequence[tuple[object, ...]], *more: object
    ) -> list[Any]:
        """Run a statement with placeholders for many rows in the place of `{rows}`, then `more`.

        `executemany` would hand the GIL to the crawl and wait for it again, for every row.
        """
        results: list[Any] = []
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            marks = ", ".join([f"({', '.join('?' * len(some[0]))})"] * len(some))
            values = [value for row in some for value in row]
            results += self.db.execute(statement.format(rows=f"VALUES {marks}"), [*values, *more])
        return results

    def column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self.db.execute(query, values).fetchall()]

    def number(self, query: str, *values: object) -> int:
        return int(self.column(query, *values)[0])

    def close(self) -> None:
        self._resources.close()


def is_writable(path: Path) -> bool:
    return os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)


def _beside(path: Path, suffix: str) -> Path:
    return Path(f"{path.resolve()}{suffix}")


def _connect(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(
        uri, uri=True, timeout=_BUSY_TIMEOUT, isolation_level=None, check_same_thread=False
    )
