"""Web Bot Auth: Ed25519 keys, and the HTTP message signatures (RFC 9421) made with them.

The form "cloudflare" is what Cloudflare documents. The form "draft" is that of
draft-ietf-webbotauth-httpsig-protocol-01. The caller brings the time and the nonce.
"""

import hashlib
import json
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Mapping
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from scrapy_rfc9309.origins.urls import origin_of

FORMS = ("cloudflare", "draft")
DIRECTORY_PATH = "/.well-known/http-message-signatures-directory"
REQUEST_TAG = "web-bot-auth"
NONCE_SIZE = 64

_LARGEST_KEY_FILE = 65536


class Key:
    def __init__(self, private: Ed25519PrivateKey) -> None:
        self.sign = private.sign
        x = _base64url(private.public_key().public_bytes_raw())
        self.id = thumbprint(x)
        self.public_jwk = {"kty": "OKP", "crv": "Ed25519", "kid": self.id, "x": x}

    @classmethod
    def read(cls, path: Path) -> "Key":
        """Raises ValueError. It quotes neither the file nor the path, which may be a pasted key."""
        try:
            with path.open("rb") as file:
                pem = file.read(_LARGEST_KEY_FILE)
        except OSError as error:
            raise ValueError(f"the file cannot be read: {error.strerror}") from None
        try:
            private = serialization.load_pem_private_key(pem, password=None)
        except TypeError:
            raise ValueError("the key needs a password") from None
        except (ValueError, UnsupportedAlgorithm):
            raise ValueError("the file holds no private key in PEM (PKCS #8) form") from None
        if not isinstance(private, Ed25519PrivateKey):
            raise ValueError("the key is of another kind than Ed25519")
        return cls(private)


def new_key_pem() -> bytes:
    return Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def thumbprint(x: str) -> str:
    """The id of the public key `x` (RFC 7638, and RFC 8037 A.3)."""
    jwk = json.dumps({"crv": "Ed25519", "kty": "OKP", "x": x}, separators=(",", ":"))
    return _base64url(hashlib.sha256(jwk.encode()).digest())


def agent_origin(url: str) -> str | None:
    """The https origin that `url` names, alone or with the path of its key directory."""
    scheme, _, rest = url.partition("://")
    host = rest.rstrip("/").removesuffix(DIRECTORY_PATH)
    if scheme.lower() != "https" or any(mark in host for mark in "/?#@"):
        return None
    try:
        return origin_of(url)
    except ValueError:
        return None


def agent_url(origin: str, form: str) -> str:
    """What Signature-Agent names. Cloudflare adds the directory's path, but the draft does not."""
    return origin + DIRECTORY_PATH if form == "draft" else origin


def authority_of(origin: str) -> str:
    """An origin is already in lower case and without its default port, as RFC 9421 2.2.3 asks."""
    return origin.partition("://")[2]


def sign_request(
    key: Key,
    origin: str,
    agent: str,
    form: str,
    *,
    created: int,
    expires: int,
    nonce: bytes,
    label: str = "sig1",
) -> dict[bytes, bytes]:
    """The three headers of a request to `origin`."""
    header = value = f'"{agent}"'
    component = '"signature-agent"'
    if form == "draft":
        header, component = f"{label}={value}", f'{component};key="{label}"'
    covered = {'"@authority"': authority_of(origin), component: value}
    nonce_parameter = f';nonce="{b64encode(nonce).decode()}"'
    signature_input, signature = sign(key, covered, created, expires, REQUEST_TAG, nonce_parameter)
    return {
        b"Signature-Agent": header.encode(),
        b"Signature-Input": f"{label}={signature_input}".encode(),
        b"Signature": f"{label}={signature}".encode(),
    }


def sign(
    key: Key, covered: Mapping[str, str], created: int, expires: int, tag: str, more: str = ""
) -> tuple[str, str]:
    """A member of Signature-Input and one of Signature, both without a label."""
    signature_input = (
        f'({" ".join(covered)});created={created};keyid="{key.id}";alg="ed25519"'
        f';expires={expires}{more};tag="{tag}"'
    )
    signature = key.sign(signature_base(covered, signature_input))
    return signature_input, f":{b64encode(signature).decode()}:"


def signature_base(covered: Mapping[str, str], signature_input: str) -> bytes:
    """RFC 9421 2.5. `covered` maps each component's identifier to its value."""
    lines = "".join([f"{component}: {value}\n" for component, value in covered.items()])
    return f'{lines}"@signature-params": {signature_input}'.encode()


def _base64url(data: bytes) -> str:
    return urlsafe_b64encode(data).rstrip(b"=").decode()
