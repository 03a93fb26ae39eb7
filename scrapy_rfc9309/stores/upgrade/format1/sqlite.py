"""Format 1 in SQLite: the tables `origins`, `bodies` and `skips`."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from scrapy_rfc9309.stores.changes import Changes, pages
from scrapy_rfc9309.stores.sqlite_file import SqliteFile
from scrapy_rfc9309.stores.upgrade.format1.conversion import Target, convert_origins, convert_skips
from scrapy_rfc9309.stores.upgrade.format1.values import OldOrigin

_SKIPS_AT_ONCE = 2000
_ORIGINS_AT_ONCE = 200


class Format1Tables:
    def __init__(self, file: SqliteFile) -> None:
        self._file = file

    def drop_if_empty(self) -> None:
        if not self._file.column("SELECT 1 FROM origins UNION ALL SELECT 1 FROM skips LIMIT 1"):
            for table in ("origins", "bodies", "skips"):
                self._file.db.execute(f"DROP TABLE {table}")

    def origins(self) -> list[str]:
        return self._file.column("SELECT origin FROM origins")

    def load(self, origins: Sequence[str]) -> list[OldOrigin]:
        keys = [(origin,) for origin in origins]
        bodies: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        query = "SELECT origin, version, body FROM bodies WHERE origin IN ({rows})"
        for origin, version, body in self._file.with_rows(query, keys):
            bodies[origin][version] = body
        query = "SELECT origin, record, versions, requests, skips FROM origins"
        rows = self._file.with_rows(query + " WHERE origin IN ({rows})", keys)
        return [OldOrigin._make((*row, bodies[row[0]])) for row in rows]

    def move(self, target: Target, apply: Callable[[Changes], None], now: float) -> None:
        """Move everything, inside the caller's transaction."""
        db, last = self._file.db, 0
        query = "SELECT rowid, skip FROM skips WHERE rowid > ? ORDER BY rowid LIMIT ?"
        while rows := db.execute(query, (last, _SKIPS_AT_ONCE)).fetchall():
            converted, last = convert_skips([text for _, text in rows], target, now), rows[-1][0]
            moved = [row[:1] for n, row in enumerate(rows) if n not in converted.damaged]
            self._file.with_rows("DELETE FROM skips WHERE rowid IN ({rows})", moved)
            db.executemany(
                "UPDATE origins SET requests = requests - :n, skips = skips - :n WHERE origin = :o",
                [{"o": origin, "n": count} for origin, count in converted.counted().items()],
            )
            apply(converted.changes)

        for origins in pages(self.origins(), _ORIGINS_AT_ONCE):
            olds = self.load(origins)
            converted = convert_origins(olds, target, now)
            moved = [old[:1] for n, old in enumerate(olds) if n not in converted.damaged]
            self._file.with_rows("DELETE FROM origins WHERE origin IN ({rows})", moved)
            self._file.with_rows("DELETE FROM bodies WHERE origin IN ({rows})", moved)
            apply(converted.changes)
