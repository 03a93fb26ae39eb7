"""Upgrading a store in SQLite, in one transaction: the file itself, or a temporary copy."""

import time
from contextlib import ExitStack
from typing import NoReturn

from scrapy_rfc9309.stores import protocol
from scrapy_rfc9309.stores.changes import Changes, SkipRow
from scrapy_rfc9309.stores.protocol import Batch, Lease, StoreError
from scrapy_rfc9309.stores.sqlite import SqliteStore
from scrapy_rfc9309.stores.sqlite_schema import create_tables
from scrapy_rfc9309.stores.upgrade import announce_upgrade, format2
from scrapy_rfc9309.stores.upgrade.format1.sqlite import Format1Tables

_LONGEST_UPGRADE = 900.0
_SKIPS_AT_ONCE = 2000


class TemporaryCopy(SqliteStore):
    """Stands in for an old store that is not upgraded. It refuses writes, which would be lost."""

    def __init__(self, name: str, why_not_upgraded: str) -> None:
        super().__init__(None)
        self.name, self._why_not_upgraded = name, why_not_upgraded

    def write(self, batch: Batch, now: float) -> NoReturn:
        self._refuse()

    def lease(self, lease: Lease) -> NoReturn:
        self._refuse()

    def prune(self, now: float) -> NoReturn:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise StoreError(
            f"{self.name} is of an earlier release, and is only read until a crawl starts that can "
            f"upgrade it: {self._why_not_upgraded}"
        )

    def impatient(self) -> None:
        return None


def ready_sqlite(store: SqliteStore, *, may_write: bool) -> SqliteStore:
    """The store in the present format, or a copy of it that is."""
    with store.errors(), ExitStack() as unless_returned:
        unless_returned.callback(store.close)
        if store.format() < protocol.FORMAT:
            if not may_write or store.is_read_only:
                return _upgraded_copy(store)
            announce_upgrade(store.name)
            upgrade(store)
        unless_returned.pop_all()
        return store


def _upgraded_copy(store: SqliteStore) -> TemporaryCopy:
    copy = TemporaryCopy(store.name, "it is open for reading only")
    store.file.db.backup(copy.file.db)
    upgrade(copy)
    return copy


def upgrade(store: SqliteStore) -> None:
    with store.file.transaction(patience=_LONGEST_UPGRADE):
        if store.format() == protocol.FORMAT:
            return  # another process was quicker
        now = time.time()
        tables = store.file.column("SELECT name FROM sqlite_master WHERE type = 'table'")
        if "entries" in tables:
            _add_change_column(store)
        create_tables(store.file.db)
        _rekey_skips(store)
        if "pauses" in tables:
            _convert_pauses(store, now)
        if "origins" in tables:
            format1 = Format1Tables(store.file)
            format1.move(store, store.apply, now)
            format1.drop_if_empty()
    store.file.checkpoint_if_due()


def _add_change_column(store: SqliteStore) -> None:
    if "change" not in store.file.column("SELECT name FROM pragma_table_info('entries')"):
        store.file.db.execute("ALTER TABLE entries ADD COLUMN change INTEGER NOT NULL DEFAULT 0")


def _rekey_skips(store: SqliteStore) -> None:
    query = (
        "SELECT rowid, * FROM skipped WHERE rowid > ? AND instr(spider, char(10)) = 0"
        " ORDER BY rowid LIMIT ?"
    )
    last = 0
    while found := store.file.db.execute(query, (last, _SKIPS_AT_ONCE)).fetchall():
        rowids = {SkipRow(*columns): rowid for rowid, *columns in found}
        rekeyed = format2.rekeyed_skips(list(rowids), store)
        moved = [(rowids[row],) for row in rekeyed]
        store.file.with_rows("DELETE FROM skipped WHERE rowid IN ({rows})", moved)
        store.apply(Changes(skips=list(rekeyed.values())))
        last = found[-1][0]


def _convert_pauses(store: SqliteStore, now: float) -> None:
    db = store.file.db
    values = store.file.column("SELECT value FROM entries WHERE kind = 'refusal'")
    ends = dict(db.execute("SELECT origin, until FROM pauses").fetchall())
    store.write_entries(format2.converted_pauses(values, ends, now), now)
    db.execute("DROP TABLE pauses")
