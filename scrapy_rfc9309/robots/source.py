"""From a body to the text that counts, and from a place in that text back to its line."""

import re
import zlib
from array import array
from functools import lru_cache
from itertools import accumulate

from w3lib.encoding import read_bom

SIZE_LIMIT = 512_000  # RFC 9309, 2.5

ASCII_BLANKS = " \t\v\f"
# Departure from the RFC and Google: the spaces and direction marks of Unicode, which come with
# pasted text and cannot be seen, are white space too. So is Latin-1's no-break space.
BLANKS = ASCII_BLANKS + (
    "\udca0\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u200b"
    "\u2028\u2029\u202f\u205f\u3000"
    "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
)

_MARK_REMNANT = re.compile(rb"(?:\xef(?:\xbb\xbf?)?)?")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_BLOCK = 1024


def to_bytes(text: str) -> bytes:
    """Encode as UTF-8, giving back the bytes that `surrogateescape` stood in for."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return text.encode("utf-8", "surrogatepass")


def counted_bytes(body: bytes | str) -> bytes:
    """The bytes that count and one more, which shows whether the limit cuts the file or a line."""
    if isinstance(body, str):
        body = to_bytes(body[: SIZE_LIMIT + 1])
    elif not isinstance(body, (bytes, bytearray)):
        raise TypeError(f"A robots.txt body is bytes or str, not {type(body).__name__}")
    return bytes(body[: SIZE_LIMIT + 1])


@lru_cache(maxsize=1)  # a crawl asks for the store, and then for its own memory
def compressed(body: bytes) -> bytes:
    return zlib.compress(body, 1)


def readable(text: str) -> str:
    """Turn a piece of `Source.text` into text for people."""
    return text if text.isascii() else to_bytes(text).decode("utf-8", "backslashreplace")


def is_utf8(text: str) -> bool:
    return text.isascii() or not _STRAY_BYTE.search(text)


class Source:
    """The part of a body that counts.

    `text` keeps a byte that is not UTF-8 as a surrogate, since rules compare octets. A line feed
    stands *before* every line, which lets a regular expression skip from line to line. Its index
    is the line's *offset*.
    """

    __slots__ = ("_lines_before_block", "encoding", "text", "truncated")

    def __init__(self, body: bytes) -> None:
        """`body` comes from `counted_bytes`."""
        self.truncated = len(body) > SIZE_LIMIT
        self.encoding = "utf-8"
        if not body[:4].isascii():
            encoding, mark = read_bom(body[:4])
            if mark and encoding and encoding != "utf-8":
                self.encoding = encoding
                body = body[:SIZE_LIMIT].decode(encoding, "replace")[1:].encode()
            else:
                body = _MARK_REMNANT.sub(b"", body, count=1)
        if b"\r" in body:
            body = body.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        text = "\n" + body.decode("utf-8", "surrogateescape")
        if self.truncated:
            text = text[: text.rindex("\n") + 1]
        self.text = text
        self._lines_before_block: array[int] | None = None

    def lines(self) -> list[str]:
        return self.text.removesuffix("\n").split("\n")[1:]

    def number(self, offset: int) -> int:
        """The number of the line at `offset`, at a cost that does not grow with the file."""
        text = self.text
        if offset < 8 * _BLOCK:
            return text.count("\n", 0, offset + 1)
        if self._lines_before_block is None:
            counts = (text.count("\n", at, at + _BLOCK) for at in range(0, len(text), _BLOCK))
            self._lines_before_block = array("I", accumulate(counts, initial=0))
        block = offset // _BLOCK
        return self._lines_before_block[block] + text.count("\n", block * _BLOCK, offset + 1)

    def quote(self, offset: int) -> str:
        """The line at `offset`, without its comment and outer white space."""
        end = self.text.find("\n", offset + 1)
        line = self.text[offset + 1 : end if end > 0 else None]
        return readable(line.partition("#")[0].strip(BLANKS))
