"""Queues in one SQLite file in the JOBDIR, which exists only while requests wait.

A row holds the pickle of `Request.to_dict`, as Scrapy's own disk queues do.
"""

import logging
import pickle
import sqlite3
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from scrapy import Request, Spider
from scrapy.utils.request import request_from_dict

from scrapy_rfc9309.crawl.waiting.queues.base import Entry, Queues, Unserialisable

logger = logging.getLogger("scrapy_rfc9309")

FILE_NAME = "rfc9309-waiting.sqlite3"

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS waiting (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL, priority INTEGER NOT NULL, request BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS waiting_in_order ON waiting (key, priority DESC, id);
"""
_NTH = "SELECT id, request FROM waiting WHERE key = ? ORDER BY priority DESC, id LIMIT 1 OFFSET ?"


class DiskQueues(Queues):
    def __init__(self, jobdir: str, spider: Spider) -> None:
        super().__init__()
        self._path = Path(jobdir, FILE_NAME)
        self._spider = spider
        self._has_unread_file = self._path.exists()  # which a killed crawl has left

    @cached_property
    def _db(self) -> sqlite3.Connection:
        db = sqlite3.connect(self._path)
        db.executescript(_SCHEMA)
        return db

    def push(self, key: str, request: Request) -> None:
        try:
            data = pickle.dumps(request.to_dict(spider=self._spider), protocol=4)
        except (ValueError, pickle.PicklingError, AttributeError, TypeError) as error:
            raise Unserialisable from error
        # Committed at once: a full disk would roll back every row of a longer transaction.
        with self._db:
            row = key, request.priority, data
            self._db.execute("INSERT INTO waiting VALUES (NULL, ?, ?, ?)", row)
        self._set_length(key, self.length(key) + 1)

    def peek(self, key: str, nth: int = 0) -> Entry | None:
        while nth < self.length(key):
            [(row_id, data)] = self._db.execute(_NTH, (key, nth)).fetchall()
            try:
                return Entry(
                    request_from_dict(pickle.loads(data), spider=self._spider), self, row_id
                )
            except Exception as error:
                logger.error("Dropping a request for %s that cannot be read back: %r", key, error)
                self._delete(key, row_id)
        return None

    def remove(self, key: str, first: Entry) -> bool:
        self._delete(key, first.handle)
        return True

    def _delete(self, key: str, row_id: object) -> None:
        self._db.execute("DELETE FROM waiting WHERE id = ?", (row_id,))
        self._set_length(key, self.length(key) - 1)

    def new_keys(self) -> Iterable[str]:
        if not self._has_unread_file:
            return ()
        lengths = dict(self._db.execute("SELECT key, count(*) FROM waiting GROUP BY key"))
        self._has_unread_file = False
        for key, length in lengths.items():
            self._set_length(key, length)
        return lengths

    def flush(self) -> None:
        if "_db" in vars(self):
            self._db.commit()

    def close(self) -> None:
        if "_db" in vars(self):
            self._db.commit()
            self._db.close()
            if not self.total and not self._has_unread_file:
                self._path.unlink()
