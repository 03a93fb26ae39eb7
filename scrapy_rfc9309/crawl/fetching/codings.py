"""Undoing a Content-Encoding, with a bound on what comes out."""

import io
import sys
import zlib
from collections.abc import Callable

import brotli

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MOST_LAYERS = 4
# In IANA's registry, and never asked for. Any other unknown label, such as `binary`, is no coding.
_UNSUPPORTED = {"aes128gcm", "compress", "dcb", "dcz", "exi", "pack200-gzip", "x-compress"}


def decode(body: bytes, content_encoding: str, limit: int) -> bytes:
    """Return all of the content, or `limit` bytes of it. Raises ValueError if it is damaged."""
    labels = [label.strip() for label in content_encoding.lower().split(",")]
    if unsupported := _UNSUPPORTED.intersection(labels):
        raise ValueError(f"Content-Encoding {min(unsupported)} was not asked for")
    decoders = [_DECODERS[label] for label in reversed(labels) if label in _DECODERS]
    if len(decoders) > _MOST_LAYERS:
        raise ValueError(f"it is compressed more than {_MOST_LAYERS} times")
    try:
        for decoder in decoders:
            body = body and decoder(body, limit)
    except EOFError:
        raise ValueError("the compressed stream was cut short") from None
    except (zlib.error, brotli.error, zstd.ZstdError) as error:
        raise ValueError(str(error)) from None
    return body


def _gzip(data: bytes, limit: int, window: int = 32 + zlib.MAX_WBITS) -> bytes:
    """The default `window` reads a zlib header too."""
    body = bytearray()
    while data and len(body) < limit:
        member = zlib.decompressobj(window)
        body += member.decompress(data, limit - len(body))
        if not member.eof and len(body) < limit:
            raise EOFError
        data = member.unused_data if member.unused_data.startswith(b"\x1f\x8b") else b""
    return bytes(body)


def _deflate(data: bytes, limit: int) -> bytes:
    try:
        return _gzip(data, limit)
    except zlib.error:  # RFC 9110 8.4.1.2: some servers leave the zlib wrapper out
        return _gzip(data, limit, -zlib.MAX_WBITS)


def _brotli(data: bytes, limit: int) -> bytes:
    stream = brotli.Decompressor()
    body: bytes = stream.process(data, output_buffer_limit=limit)
    if len(body) < limit and not stream.is_finished():
        raise EOFError
    return body[:limit]


def _zstd(data: bytes, limit: int) -> bytes:
    with zstd.ZstdFile(io.BytesIO(data)) as stream:
        return stream.read(limit)


_DECODERS: dict[str, Callable[[bytes, int], bytes]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": _brotli,
    "zstd": _zstd,
}
