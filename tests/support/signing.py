"""Signing keys, and Cloudflare's own verifier: the npm package web-bot-auth."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scrapy_rfc9309.signatures import Key, new_key_pem

AGENT = "https://kitebot.example"
HEADERS = ("Signature-Agent", "Signature-Input", "Signature")


def give_up(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def write_key(path):
    path.write_bytes(new_key_pem())
    return Key.read(path)


def signing_settings(folder):
    write_key(folder / "key.pem")
    return {"RFC9309_SIGNING_KEY": str(folder / "key.pem"), "RFC9309_SIGNATURE_AGENT": AGENT}


def is_unsigned(*sites):
    return not any(name in hit.headers for web in sites for hit in web.hits for name in HEADERS)


def verdicts(jwk, messages):
    """For each message "ok", or the verifier's complaint. One with a status is a response."""
    modules = Path(sys.prefix, "node_modules")
    if not shutil.which("node") or not (modules / "web-bot-auth").is_dir():
        give_up("needs node and npm on PATH, with which `make test` installs web-bot-auth")
    output = subprocess.check_output(
        ["node", Path(__file__).with_name("verify.cjs")],
        input=json.dumps({"jwk": jwk, "messages": messages}).encode(),
        env={**os.environ, "NODE_PATH": str(modules)},
    )
    return json.loads(output)


def _url_named(web, hit):
    scheme, _, host = web.origin.partition("://")
    return f"{scheme}://{hit.headers.get('Host', host)}/"  # HTTP/2 has no such header


def assert_all_verify(settings, *sites):
    """Every request that the sites got is signed for the host that it named, and only once."""
    messages = [
        {"url": _url_named(web, hit), "headers": dict(hit.headers)}
        for web in sites
        for hit in web.hits
    ]
    jwk = Key.read(Path(settings["RFC9309_SIGNING_KEY"])).public_jwk
    assert set(verdicts(jwk, messages)) == {"ok"}
    signatures = [hit.headers["Signature"] for web in sites for hit in web.hits]
    assert len(set(signatures)) == len(signatures)


def warnings_of_signing(caplog):
    return [message for message in caplog.messages if "are not signed" in message]
