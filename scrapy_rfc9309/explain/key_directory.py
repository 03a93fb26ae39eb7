"""The key directory of Web Bot Auth: what to publish, and what is wrong with a published one."""

import hashlib
import json
from base64 import b64encode, urlsafe_b64decode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from email.message import Message
from typing import Any

import http_sf
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from scrapy_rfc9309.signatures import (
    DIRECTORY_PATH,
    Key,
    authority_of,
    sign,
    signature_base,
    thumbprint,
)

MEDIA_TYPE = "application/http-message-signatures-directory+json"

# Verifiers see a new key within a day, which is how long the manual says to wait before using it.
_CACHE_CONTROL = "max-age=86400"
_TAG = "http-message-signatures-directory"
_AUTHORITY = '"@authority";req'
_DIGEST = '"content-digest"'
_HASHES = {"sha-256": hashlib.sha256, "sha-512": hashlib.sha512}


def body_for(keys: Sequence[Key]) -> bytes:
    return json.dumps({"keys": [key.public_jwk for key in keys]}).encode() + b"\n"


def headers_for(
    keys: Sequence[Key], origin: str, form: str, created: int, expires: int
) -> dict[str, str]:
    headers = {"Content-Type": MEDIA_TYPE, "Cache-Control": _CACHE_CONTROL}
    covered = {_AUTHORITY: authority_of(origin)}
    if form == "draft":
        digest = b64encode(hashlib.sha256(body_for(keys)).digest()).decode()
        headers["Content-Digest"] = covered[_DIGEST] = f"sha-256=:{digest}:"
    inputs, signatures = zip(*(sign(k, covered, created, expires, _TAG) for k in keys), strict=True)
    return headers | {"Signature-Input": _labelled(inputs), "Signature": _labelled(signatures)}


def _labelled(members: Iterable[str]) -> str:
    return ", ".join(f"sig{number}={member}" for number, member in enumerate(members, 1))


def nginx_location(body: bytes, headers: Mapping[str, str]) -> str:
    lines = [
        f"default_type {MEDIA_TYPE};",
        *(f"add_header {k} '{value}';" for k, value in headers.items() if k != "Content-Type"),
        f"return 200 '{body.decode().rstrip()}\\n';",
    ]
    return f"location = {DIRECTORY_PATH} {{\n" + "".join(f"    {line}\n" for line in lines) + "}"


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    # By the id of each Ed25519 key: when its signature expires, or None without a good one.
    keys: dict[str, int | None] = field(default_factory=dict)


def examine(origin: str, headers: Message, body: bytes, form: str, now: float) -> Findings:
    """Judge a response with the status 200."""
    found = Findings()
    if headers.get_content_type() != MEDIA_TYPE:
        found.faults.append(f"the Content-Type is {headers['Content-Type']}, not {MEDIA_TYPE}")
    try:
        jwks = json.loads(body)["keys"]
        ed25519 = [jwk["x"] for jwk in jwks if (jwk["kty"], jwk.get("crv")) == ("OKP", "Ed25519")]
        public_keys = {
            thumbprint(x): Ed25519PublicKey.from_public_bytes(urlsafe_b64decode(f"{x}=="))
            for x in ed25519
        }
    except (ValueError, KeyError, TypeError, RecursionError):
        found.faults.append("the body is no JWK set, such as `key directory` prints")
        return found
    if any("d" in jwk for jwk in jwks):
        found.faults.append("it publishes a private key: take that out, and make a new one")
    if not public_keys:
        found.faults.append("it holds no Ed25519 key")
    if "Content-Digest" in headers and not _has_digest_of(body, headers):
        found.faults.append("its Content-Digest is not that of its body")
    needed = [_AUTHORITY, _DIGEST] if form == "draft" else [_AUTHORITY]
    for key_id, key in public_keys.items():
        try:
            found.keys[key_id] = _expiry(key_id, key, origin, headers, needed, now)
        except ValueError as error:
            found.keys[key_id] = None
            found.faults.append(f"the signature for the key {key_id} {error}")
    return found


def _expiry(
    key_id: str, key: Ed25519PublicKey, origin: str, headers: Message, needed: list[str], now: float
) -> int:
    """Of the key's signature. Raises ValueError, with the end of a sentence, if it is no good."""
    for label, (components, parameters) in _dictionary(headers, "Signature-Input").items():
        if isinstance(components, list) and parameters.get("keyid") == key_id:
            signature, _ = _dictionary(headers, "Signature").get(label, (None, None))
            break
    else:
        raise ValueError("is missing from the Signature-Input header, or that is malformed")
    if not isinstance(signature, bytes):
        raise ValueError("is missing from the Signature header, or that is malformed")
    if parameters.get("tag") != _TAG:
        raise ValueError(f"lacks the tag {_TAG}")
    covered = {http_sf.ser(item): _field(headers, str(item[0])) for item in components}
    if uncovered := [component for component in needed if component not in covered]:
        raise ValueError(f"does not cover {uncovered[0]}")
    covered[_AUTHORITY] = authority_of(origin)
    try:
        key.verify(signature, signature_base(covered, http_sf.ser([(components, parameters)])))
    except InvalidSignature:
        raise ValueError(f"does not verify for {authority_of(origin)}") from None
    created, expires = parameters.get("created"), parameters.get("expires")
    if not isinstance(created, int) or not isinstance(expires, int):
        raise ValueError("lacks the time of `created` or `expires`")
    if created > now:
        raise ValueError("is dated in the future")
    if expires <= now:
        raise ValueError("has expired")
    return expires


def _has_digest_of(body: bytes, headers: Message) -> bool:
    given = _dictionary(headers, "Content-Digest")
    return any(given[name][0] == _HASHES[name](body).digest() for name in _HASHES.keys() & given)


def _field(headers: Message, name: str) -> str:
    return ", ".join(str(value).strip() for value in headers.get_all(name, ()))


def _dictionary(headers: Message, name: str) -> Any:
    try:
        return http_sf.parse(_field(headers, name).encode("ascii"), tltype="dictionary")
    except ValueError:
        return {}
