"""What is particular to SQLite or to Redis."""

import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import pytest

from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import DAY, Terms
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
    leases = [Lease("x", "one", 100)]
    pauses = {ORIGIN: Pause(ORIGIN, "paused", "HTTP 429", NOW, NOW, NOW + 100)}
    store.write(Batch(skips=skips, leases=leases, pauses=pauses, dry_run_paces=[pace]), NOW)
    keys = redis_server.client.keys()
    assert len(keys) == 15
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


def test_fields_of_a_later_release_are_ignored_and_survive(sqlite_url):
    store = open_store(sqlite_url)
    fetch = add(store, NOW, b"rules", terms=Terms())
    store.write(Batch(skips=[skip_of("/a")]), NOW)
    store._db.executescript("""
        UPDATE records SET
            record = json_set(record, '$.x', 1, '$.last_attempt.x', 2, '$.last_attempt.terms.x', 3),
            versions = json_set(versions, '$[0].x', 4);
        UPDATE skipped SET skip = json_set(skip, '$.x', 1, '$.decision.verdict.x', 1)
    """)
    add(store, NOW + 1)
    assert (store.record(ORIGIN, "bot").last_good, list(store.skips())) == (fetch, [skip_of("/a")])
    query = """SELECT json_extract(record, '$.x', '$.last_good.x', '$.last_good.terms.x'),
        json_extract(versions, '$[0].x') FROM records"""
    assert store._db.execute(query).fetchall() == [("[1,2,3]", 4)]


def test_the_log_is_checkpointed_only_while_no_one_can_write(sqlite_url):
    store = open_store(sqlite_url)
    other, refused, log = store.impatient(), [], Path(f"{store.name}-wal")

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            try:
                other.lease(Lease("x", "other", 1))
                refused.append(False)
            except StoreError:
                refused.append(True)

    store._db.set_trace_callback(try_to_write)
    for number in range(40):
        add(store, NOW + number, Random(number).randbytes(400_000))
    assert set(refused) == {True}
    assert log.stat().st_size < 5e6
    assert [one.file.number("PRAGMA wal_autocheckpoint") for one in (store, other)] == [0, 0]


READER = """
import os, sys, tempfile
from scrapy_rfc9309.origins.record import DAY, Terms
from scrapy_rfc9309.stores import open_store
if os.getuid() == 0:  # who may write anything
    tempfile.TemporaryDirectory().cleanup()  # imports what it needs while it can
    os.setuid(65534)
store = open_store(sys.argv[1], create=False)
print(len(list(store.skips())))
store.close()
"""


@pytest.mark.parametrize("folder_mode", [0o555, 0o777])
@pytest.mark.parametrize("copied", ["closed", "format 1", "-wal", "-wal -shm"])
def test_a_read_only_copy_is_read_and_left_as_it_is(sqlite_url, copied, folder_mode):
    store = open_store(sqlite_url)
    store.write(Batch(skips=[skip_of(f"/{n}") for n in range(4)]), NOW)
    if copied == "closed":
        store.close()
    source = Path(__file__).parent / "format1/first.db" if copied == "format 1" else store.name
    with TemporaryDirectory() as name:  # as only its owner can enter tmp_path
        folder = Path(name)
        for suffix in ["", *(copied.split() if copied.startswith("-") else ())]:
            Path(shutil.copy(f"{source}{suffix}", folder / f"a #1?.db{suffix}")).chmod(0o444)
        folder.chmod(folder_mode)
        before = {path: path.read_bytes() for path in folder.iterdir()}
        command = [sys.executable, "-c", READER, f"sqlite:///{folder}/a #1?.db"]
        assert subprocess.check_output(command, text=True) == "4\n"
        assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_full_redis_opens_and_is_read_and_pruned(redis_server):
    fetch = add(open_store(redis_server.url), NOW, b"rules")
    redis_server.client.config_set("maxmemory", 1)
    open_store(f"{redis_server.url}?prefix=new").close()
    store = open_store(redis_server.url)
    assert store.record(ORIGIN, "bot").last_good == fetch
    with pytest.raises(StoreError, match="maxmemory"):
        add(store, NOW + 1, b"more")
    store.prune(NOW + 61 * DAY)
    assert store.records(ORIGIN) == []


def test_a_redis_url_may_ask_other_clients_to_decode(redis_server):
    store = open_store(f"{redis_server.url}?decode_responses=True&socket_timeout=9")
    assert store.body(ORIGIN, add(store, NOW, b"\xff").version) == b"\xff"


@pytest.mark.parametrize(
    ("query", "problem"),
    [("prefx=a", "'prefx' is unknown"), ("socket_timeout=x", "'socket_timeout' has an invalid")],
)
def test_a_wrong_option_in_a_redis_url_is_named(redis_server, query, problem):
    with pytest.raises(StoreError, match=problem):
        open_store(f"{redis_server.url}?{query}")


def test_redis_needs_only_the_documented_commands(redis_server):
    manual = (Path(__file__).parents[2] / "docs/store.md").read_text()
    documented = re.search(r"\| The store \| (.*) \|", manual)[1].replace("`", "").split()
    for user, rights in (("listed", documented), ("usual", ["@read", "@write", "@scripting"])):
        rights = [f"+{right}" for right in (*rights, "@connection", "@transaction")]
        redis_server.client.execute_command("ACL", "SETUSER", user, "on", ">pw", "~*", *rights)
        store = open_store(f"redis://{user}:pw@127.0.0.1:{redis_server.port}/0?prefix={user}")
        fetch = add(store, NOW, b"rules")
        batch = Batch(skips=[replace(skip_of("/a"), requested_url=f"{ORIGIN}/b")])
        batch.leases = [Lease("x", "one", 99), Lease("y", "one", 0)]
        batch.pauses[ORIGIN] = Pause(ORIGIN, "paused", "HTTP 429", NOW, NOW)
        store.write(batch, NOW)
        assert store.body(ORIGIN, fetch.version) == b"rules"
        assert store.lease_holder("x")[0] == "one"
        assert store.changed_pauses(0)[0] == [batch.pauses[ORIGIN]]
        assert store.skips_of(f"{ORIGIN}/b") == list(store.skips()) == batch.skips
        assert len(store.pauses(0)) == len(list(store.usage())) == 1
        store.prune(NOW + 61 * DAY)
        assert store.records(ORIGIN) == []
