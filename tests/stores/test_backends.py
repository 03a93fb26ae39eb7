"""What is particular to SQLite or to Redis."""

import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace

import pytest

from scrapy_rfc9309.stores import open_store
from scrapy_rfc9309.stores.protocol import Batch, DryRunPace, Lease, StoreError
from tests.stores.test_stores import NOW, ORIGIN, add, skip_of
from tests.support.redis_server import RedisServer
from tests.support.web import free_port


def test_another_programs_database_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "items.db"
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE items (name)")
    before = path.read_bytes()
    with pytest.raises(StoreError, match="another program's database"):
        open_store(f"sqlite:///{path}")
    assert path.read_bytes() == before


def test_a_damaged_value_is_a_store_error(sqlite_url):
    store = open_store(sqlite_url)
    add(store, NOW, b"rules")
    store._db.execute("UPDATE records SET record = '[1]'")
    with pytest.raises(StoreError, match="damaged value"):
        store.record(ORIGIN, "bot")

    add(store, NOW + 1, b"new rules")  # it neither fails nor overwrites
    assert store._db.execute("SELECT record FROM records").fetchall() == [("[1]",)]


def test_an_impatient_handle_reads_a_locked_file_and_does_not_wait_to_write(sqlite_url):
    store = open_store(sqlite_url)
    fetch, impatient = add(store, NOW, b"rules"), store.impatient()
    store._db.execute("BEGIN IMMEDIATE")
    assert impatient.record(ORIGIN, "bot").last_good == fetch
    assert impatient._db.execute("PRAGMA busy_timeout").fetchall() == [(0,)]
    with pytest.raises(StoreError, match="locked"):
        impatient.lease(Lease("x", "one", 1))


def test_every_redis_key_has_the_prefix_and_expires(redis_server):
    store = open_store(f"{redis_server.url}?prefix=team")
    add(store, NOW, b"rules")
    skips = [skip_of("/a"), replace(skip_of("/b"), requested_url=f"{ORIGIN}/c")]
    pace = DryRunPace(ORIGIN, "spider", "run", NOW, NOW, 1, 1.0)
    leases, pauses = [Lease("x", "one", 100)], {ORIGIN: NOW + 100}
    store.write(Batch(skips=skips, leases=leases, pauses=pauses, dry_run_paces=[pace]), NOW)
    keys = redis_server.client.keys()
    assert len(keys) == 11
    assert all(key.startswith(b"team:") and redis_server.client.ttl(key) > 0 for key in keys)


@pytest.mark.parametrize("url", [":hunter2/x@127.0.0.1:1/0", ":hunter2@127.0.0.1:1/0/9"])
def test_a_malformed_redis_url_is_refused_without_showing_its_password(url):
    with pytest.raises(StoreError, match="no valid Redis URL") as raised:
        open_store(f"redis://{url}")
    assert "hunter2" not in str(raised.value)


def test_redis_over_tls(tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    subprocess.run(
        [*command.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    tls = ["--tls-port", str(port), "--tls-cert-file", certificate, "--tls-key-file", key]
    server = RedisServer(tmp_path, *tls, "--tls-auth-clients", "no")
    try:
        store = open_store(f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={certificate}")
        assert add(store, NOW, b"rules") == store.record(ORIGIN, "bot").last_good
    finally:
        server.stop()
