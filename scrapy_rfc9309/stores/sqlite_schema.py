"""The tables of a store in SQLite."""

import sqlite3

from scrapy_rfc9309.stores import protocol

APPLICATION_ID = 9309

# The column `spider` of `skipped` holds `SkipRow.owner`.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS records (
    origin TEXT NOT NULL, crawler TEXT NOT NULL, record TEXT, versions TEXT,
    requests INTEGER NOT NULL, skips INTEGER NOT NULL, dry_runs INTEGER NOT NULL,
    keep_until REAL NOT NULL, expires REAL NOT NULL, PRIMARY KEY (origin, crawler)
);
CREATE INDEX IF NOT EXISTS records_by_expiry ON records (expires);
CREATE TABLE IF NOT EXISTS files (
    origin TEXT NOT NULL, version TEXT NOT NULL, crawler TEXT NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (origin, version, crawler)
);
CREATE TABLE IF NOT EXISTS skipped (
    origin TEXT NOT NULL, page TEXT NOT NULL, spider TEXT NOT NULL, dry_run INTEGER NOT NULL,
    requested TEXT NOT NULL, tier INTEGER NOT NULL, keep_until REAL NOT NULL, skip TEXT NOT NULL,
    PRIMARY KEY (origin, page, spider, dry_run, requested)
);
CREATE INDEX IF NOT EXISTS skipped_by_expiry ON skipped (tier, keep_until);
CREATE INDEX IF NOT EXISTS skipped_by_request ON skipped (requested) WHERE requested != '';
CREATE TABLE IF NOT EXISTS dry_run_paces (
    origin TEXT NOT NULL, spider TEXT NOT NULL, run TEXT NOT NULL, keep_until REAL NOT NULL,
    pace TEXT NOT NULL, PRIMARY KEY (origin, spider, run)
);
CREATE TABLE IF NOT EXISTS leases (
    name TEXT PRIMARY KEY, owner TEXT NOT NULL, since REAL NOT NULL, until REAL NOT NULL
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS entries (
    kind TEXT NOT NULL, name TEXT NOT NULL, at REAL NOT NULL, current_until REAL NOT NULL,
    keep_until REAL NOT NULL, value TEXT NOT NULL, change INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (kind, name)
);
CREATE INDEX IF NOT EXISTS entries_by_time ON entries (kind, current_until);
CREATE INDEX IF NOT EXISTS entries_by_expiry ON entries (keep_until);
CREATE INDEX IF NOT EXISTS entries_by_change ON entries (kind, change)
"""


def create_tables(db: sqlite3.Connection) -> None:
    """Those that are missing, and the marks by which a release knows the file."""
    # One by one, as `executescript` would commit the caller's transaction.
    for statement in _SCHEMA.split(";"):
        db.execute(statement)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {protocol.FORMAT}")
