import json
from base64 import b64decode, urlsafe_b64decode
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.signatures import (
    DIRECTORY_PATH,
    Key,
    agent_origin,
    new_key_pem,
    sign_request,
    thumbprint,
)
from tests.support.data import data_file
from tests.support.signing import AGENT


@pytest.mark.parametrize(("number", "form"), [(0, "cloudflare"), (1, "draft")])
def test_cloudflares_vectors(number, form):
    vector = json.loads(data_file("web-bot-auth-vectors.json").read_text())[number]
    x, signature = vector["key"]["x"], b64decode(vector["signature"].split(":")[1])

    def sign(base):  # the vectors hold no private key
        Ed25519PublicKey.from_public_bytes(urlsafe_b64decode(f"{x}=")).verify(signature, base)
        return signature

    label = vector.get("signature_agent_key", vector["label"])
    headers = sign_request(
        SimpleNamespace(id=thumbprint(x), sign=sign),
        origin_of(vector["target_url"]),
        "https://signature-agent.test",
        form,
        created=vector["created_ms"] // 1000,
        expires=vector["expires_ms"] // 1000,
        nonce=b64decode(vector["nonce"]),
        label=label,
    )
    assert {name.decode(): value.decode() for name, value in headers.items()} == {
        "Signature-Agent": vector["signature_agent"],
        "Signature-Input": vector["signature_input"].replace(vector["label"], label, 1),
        "Signature": vector["signature"].replace(vector["label"], label, 1),
    }


@pytest.mark.parametrize(
    "saved",
    [
        lambda pem: pem.replace(b"\n", b"\r\n"),
        lambda pem: b"\xef\xbb\xbf" + pem,
        lambda pem: b"\n  " + pem.replace(b"\n", b" \n") + b"\n\n",
        lambda pem: pem.rstrip(),
    ],
)
def test_a_key_is_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "clean").write_bytes(pem := new_key_pem())
    (tmp_path / "saved").write_bytes(saved(pem))
    assert Key.read(tmp_path / "saved").id == Key.read(tmp_path / "clean").id


@pytest.mark.parametrize(
    "url", [f"{AGENT}/", "HTTPS://Kitebot.example:443", AGENT + DIRECTORY_PATH]
)
def test_an_agent_is_spelt_as_an_origin(url):
    assert agent_origin(url) == AGENT


@pytest.mark.parametrize(
    "url",
    [
        *("http://kitebot.example", "kitebot.example", "https://", f"{AGENT}/bot", f"{AGENT}?a"),
        *("https://jo@kitebot.example", 'https://kite"bot.example', f"{AGENT}:port"),
    ],
)
def test_what_is_no_https_origin_is_no_agent(url):
    assert agent_origin(url) is None
