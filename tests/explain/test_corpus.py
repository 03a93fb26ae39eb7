"""`check - --jsonl`."""

import json
import os
import pty
import subprocess
import threading
from contextlib import suppress

import pytest

from tests.explain.helpers import COMMAND, RULES, environment
from tests.support.web import respond


def results(result):
    assert not result.err
    return [json.loads(line) for line in result.bytes.splitlines()]


@pytest.fixture
def by_file(cli, tmp_path):
    (tmp_path / "robots.txt").write_text(RULES)
    return lambda rows: cli("check", "-", "--jsonl", "--file", "robots.txt", stdin=rows)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_row_comes_back_as_it_was_written_however_often_it_is_checked(by_file, encoding):
    own = '{"n":1.10, "m": 1e999, "t": "caf\xe9\u2028, \\"}", "in": {"rfc9309": 1}, "url": "/cart"'
    first = by_file(f"\r\n{own}}}\r\n".encode(encoding))
    assert first.out.startswith(own + ', "rfc9309": {"url": "/cart"')
    assert (first.status, results(first)[0]["rfc9309"]["rule_line"]) == (1, 3)
    assert by_file(first.bytes).bytes == first.bytes


def test_a_row_that_cannot_be_checked_says_why_and_stops_nothing(by_file):
    faults = {
        b'{"url": "ftp://shop.example/a"}': "line 1: ",
        b'{"url": null}': 'no "url"',
        b"{}": 'no "url"',
        b'{"url": "http://[bad/"}': "no usable URL",
        b'{"url": "/\\ud800"}': "no usable URL",
        b'{"url": "/a",': "line 6 is not valid JSON",
        b'["/a"]': "is no object",
        b'{"url": "/caf\xe9"}': "is not UTF-8",
        b"[" * 100_000: "is not valid JSON",
    }
    result = by_file(b"\n".join([*faults, b'{"url": "/a"}']))
    *failed, good = results(result)
    for row, fault in zip(failed, faults.values(), strict=True):
        assert row["rfc9309"]["allowed"] is None
        assert fault in row["rfc9309"]["error"]
    assert (failed[5]["text"], good["rfc9309"]["allowed"], result.status) == (
        '{"url": "/a",',
        True,
        1,
    )


def test_each_row_is_written_when_it_is_done_and_progress_shows_on_a_terminal(site, tmp_path):
    may_answer = threading.Event()
    slow, quick = site(lambda ask: may_answer.wait(60) and respond(ask, RULES)), site(RULES)
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "check", "-", "--jsonl"],
        cwd=tmp_path,
        env=environment(XDG_DATA_HOME=str(tmp_path), TERM="xterm"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=terminal,
        text=True,
    ) as process:
        os.close(terminal)
        for url in (slow.url(), quick.url()):
            print(json.dumps({"url": url}), file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["url"] == quick.url()
        may_answer.set()
        assert json.loads(process.stdout.readline())["url"] == slow.url()
        process.stdin.close()
        shown = b""
        with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as output:
            while chunk := output.read(4096):
                shown += chunk
    assert (process.returncode, b"Checking" in shown, b"2/?" in shown) == (0, True, True)


@pytest.mark.slow
def test_an_origin_is_asked_once_though_its_file_has_left_memory(cli, site):
    large = "User-agent: *\nDisallow: /late\n" + ("#" * 99 + "\n") * 5000
    sites = [site(503), *(site(large) for _ in range(14))]
    # Wide rows, so that the first round is done before the second is read.
    rows = [
        {"url": one.url(path), "text": "x" * 1_200_000} for path in ("/a", "/late") for one in sites
    ]
    found = results(cli("check", "-", "--jsonl", stdin="\n".join(map(json.dumps, rows)).encode()))
    allowed = {row["url"] for row in found if row["rfc9309"]["allowed"]}
    assert (len(found), allowed) == (30, {one.url("/a") for one in sites[1:]})
    assert [len(one.hits) for one in sites] == [1] * 15


def test_a_closed_pipe_ends_the_command_though_more_input_may_come(site, tmp_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command, env = [*COMMAND, "check", "-", "--jsonl"], environment(XDG_DATA_HOME=str(tmp_path))
    with subprocess.Popen(command, cwd=tmp_path, env=env, text=True, **pipes) as process:
        process.stdout.close()
        print(json.dumps({"url": site().url()}), file=process.stdin, flush=True)
        assert (process.wait(60), process.stderr.read()) == (2, "")


def test_no_rows_do_not_pass_for_all_allowed(cli):
    assert "holds no rows" in cli("check", "-", "--jsonl", stdin=b"\n").complaint
