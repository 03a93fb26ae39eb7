import json
import os
import shutil
import socket
import ssl
import subprocess
import time
from email.message import Message
from http.client import HTTPSConnection

import pytest
import trustme

from scrapy_rfc9309.explain.key_directory import body_for, examine, headers_for
from scrapy_rfc9309.signatures import DIRECTORY_PATH, Key
from tests.support.crawls import RULES
from tests.support.handlers import TlsSite
from tests.support.signing import (
    AGENT,
    assert_all_verify,
    give_up,
    signing_settings,
    verdicts,
    write_key,
)
from tests.support.web import Site, free_port, hang, redirect, reply, wait_until

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 127.0.0.1:%d ssl; ssl_certificate site.pem; ssl_certificate_key site.pem;
        include directory.conf;
    }
}
"""


@pytest.fixture
def key(tmp_path):
    return write_key(tmp_path / "key.pem")


@pytest.fixture
def certificate(tmp_path, monkeypatch):
    """One for 127.0.0.1 that the command trusts."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return authority.issue_cert("127.0.0.1")


@pytest.fixture
def web(site, certificate, monkeypatch):
    monkeypatch.setattr("tests.support.handlers._certificate", lambda: certificate)
    return site(kind=TlsSite)


@pytest.fixture
def nginx(tmp_path, certificate):
    program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
    if not program:
        give_up("needs nginx: apt-get install nginx")
    processes = []

    def start(port, location):
        certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "site.pem")
        (tmp_path / "directory.conf").write_text(location)
        (tmp_path / "nginx.conf").write_text(NGINX % port)
        processes.append(subprocess.Popen([program, "-p", tmp_path, "-c", "nginx.conf"]))

        def is_listening():
            assert processes[0].poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(is_listening)

    yield start
    for process in processes:
        process.kill()
        process.wait()


def test_a_new_key_is_private_and_is_never_overwritten(cli, tmp_path):
    path = tmp_path / "key.pem"
    assert cli("key", "new", "key.pem").out == f"Wrote the key {Key.read(path).id} to key.pem.\n"
    assert path.stat().st_mode & 0o777 == 0o600
    pem = path.read_bytes()
    assert "never overwritten" in cli("key", "new", "key.pem").complaint
    assert path.read_bytes() == pem
    assert "No such file or directory" in cli("key", "new", "no/key.pem").complaint


def test_the_directory_has_the_public_part_of_each_key(cli, tmp_path, key):
    jwks = [key.public_jwk, write_key(tmp_path / "next.pem").public_jwk]
    assert cli("key", "directory", "key.pem", "next.pem", "./key.pem").json == {"keys": jwks}
    assert set(jwks[0]) == {"kty", "crv", "kid", "x"}
    assert "RFC9309_SIGNING_KEY" in cli("key", "directory").complaint
    assert "RFC9309_SIGNATURE_AGENT" in cli("key", "directory", "key.pem", "--nginx").complaint


@pytest.mark.parametrize("form", ["cloudflare", "draft"])
def test_what_nginx_serves_passes_our_check_and_cloudflares(cli, nginx, key, form):
    port = free_port()
    origin = f"https://127.0.0.1:{port}"
    settings = ["-s", "RFC9309_SIGNING_KEY=key.pem", "-s", f"RFC9309_SIGNATURE_FORM={form}"]
    settings += ["-s", f"RFC9309_SIGNATURE_AGENT={origin}"]
    nginx(port, cli("key", "directory", "--nginx", *settings).out)

    result = cli("key", "check", origin, *settings)
    assert result.status == 0
    assert f"your key {key.id} is signed for 364 more days" in result.out

    connection = HTTPSConnection("127.0.0.1", port, context=ssl.create_default_context())
    connection.request("GET", DIRECTORY_PATH)
    response = connection.getresponse()
    [jwk] = json.load(response)["keys"]
    connection.close()
    assert response.headers.get_all("Cache-Control") == ["max-age=86400"]
    message = {"url": origin, "status": 200, "headers": dict(response.headers)}
    assert verdicts(jwk, [message, {**message, "url": AGENT}]) == ["ok", "invalid signature"]


@pytest.mark.slow
def test_any_server_can_serve_several_keys_with_the_printed_headers(cli, tmp_path, web, key):
    write_key(tmp_path / "next.pem")
    stranger = write_key(tmp_path / "other.pem")
    directory = ["key", "directory", "key.pem", "next.pem", "-s", "RFC9309_SIGNATURE_FORM=draft"]
    lines = cli(*directory, "--headers", "-s", f"RFC9309_SIGNATURE_AGENT={web.origin}").out
    headers = dict(line.split(": ", 1) for line in lines.splitlines())
    web.routes[DIRECTORY_PATH] = reply(200, cli(*directory).bytes, headers)
    assert cli("key", "check", web.url(DIRECTORY_PATH), "next.pem").status == 0
    result = cli("key", "check", web.origin, "other.pem")
    assert (result.status, result.out.count("error")) == (1, 1)
    assert f"does not hold your key {stranger.id}" in result.out


@pytest.mark.slow
def test_a_check_is_as_strict_as_a_verifier(cli, site, web, monkeypatch):
    web.routes[DIRECTORY_PATH] = redirect(web.url("/keys"))
    result = cli("key", "check", web.origin)
    assert (result.status, web.pages) == (1, [DIRECTORY_PATH])
    assert "HTTP 302" in result.out
    assert "https" in cli("key", "check", site(kind=Site).origin).complaint
    web.routes[DIRECTORY_PATH] = hang
    assert "longer" in cli("key", "check", web.origin, "-s", "RFC9309_FETCH_TIMEOUT=0.5").complaint
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "certificate verify failed" in cli("key", "check", web.origin).complaint


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"headers": {"Content-Type": "application/json"}}, "Content-Type is application/json"),
        ({"headers": {"Signature-Input": "é"}}, "missing from the Signature-Input"),
        ({"headers": {"Signature": "sig1=1"}}, "missing from the Signature header"),
        ({"origin": "https://www.kitebot.example"}, "does not verify for www.kitebot.example"),
        ({"later": 61}, "has expired"),
        ({"later": -1}, "in the future"),
        ({"form": "cloudflare"}, 'does not cover "content-digest"'),
        ({"body": lambda body: body.rstrip()}, "Content-Digest"),
        ({"body": lambda body: body.replace(b'"kid"', b'"d"')}, "publishes a private key"),
        ({"body": lambda body: body.replace(b"OKP", b"RSA")}, "no Ed25519 key"),
        ({"body": lambda body: body.replace(b'"x": "', b'"x": "AAAA')}, "no JWK set"),
        ({"body": lambda body: b'{"keys": [1]}'}, "no JWK set"),
        ({"body": lambda body: b"<html>"}, "no JWK set"),
    ],
)
def test_each_fault_of_a_directory_is_named(key, change, fault):
    now, headers = int(time.time()), Message()
    signed = headers_for([key], AGENT, change.get("form", "draft"), now, now + 60)
    for name, value in (signed | change.get("headers", {})).items():
        headers[name] = value
    body = change.get("body", bytes)(body_for([key]))
    origin, at = change.get("origin", AGENT), now + change.get("later", 0)
    assert fault in examine(origin, headers, body, "draft", at).faults[0]


@pytest.mark.slow
def test_the_fetches_of_the_commands_are_signed(cli, site, tmp_path, sqlite_url):
    web, signing = site(redirect("/rules"), {"/rules": RULES}), signing_settings(tmp_path)
    flags = [f"--set={name}={value}" for name, value in signing.items()]
    for command in (["check", "--page"], ["lint"], ["refresh", "--store", sqlite_url]):
        assert cli(*command, web.url(), *flags).status == 0
    assert (len(web.fetches), web.pages.count("/page")) == (3, 1)
    assert_all_verify(signing, web)

    (tmp_path / "key.pem").unlink()
    assert "RFC9309_SIGNING_KEY" in cli("check", web.url(), *flags).complaint
    assert cli("history", web.origin, "--store", sqlite_url, *flags).status == 0
