"""One spelling for the paths of URLs and the patterns of rules (RFC 9309, 2.2.2 and 2.2.3).

A literal `*` or `$` is always escaped. That frees `$` to mark the end of every path, so the
end anchor of a pattern is matched like any other character.
"""

import re
import string
from collections.abc import Sequence

from .source import to_bytes

END = "$"

_UNRESERVED = string.ascii_letters + string.digits + "-._~"
_VERBATIM = _UNRESERVED + "/?=&:;,@!+()"

_ORIGIN = re.compile("[A-Za-z][A-Za-z0-9+.-]*://[^/?#]*")
# Most URLs need no respelling: they hold verbatim characters, and at most escapes of UTF-8.
_RUN = f"[{re.escape(_VERBATIM)}]*"
_PLAIN_URL = re.compile(f"https?://[^/?#]*(/{_RUN}(?:%[89A-F][0-9A-F]{_RUN})*)")
_PLAIN_PATTERNS = re.compile(rf"[{re.escape(_VERBATIM)}*\n]*")

# After a character that is not verbatim: either it is no `%`, or it starts an escape that is
# not in normal form. A stray `%` stays, so that "Disallow: /*%" finds escapes, unless decoding
# what follows would make it the start of a new one.
_NORMAL_HEX = "[0189A-F][0-9A-F]|2[0-9A-CF]|3[A-F]|[46]0|5[B-E]|7[B-DF]"
_HEX_DIGIT = "(?:[0-9A-Fa-f]|%3[0-9]|%[46][1-6])"
_MISSPELT = f"(?:(?<!%)|(?!{_NORMAL_HEX})(?:[0-9A-Fa-f]{{2}}|(?={_HEX_DIGIT}{{2}})))"
_RESPELL_IN_PATH = re.compile(f"[^{re.escape(_VERBATIM)}]{_MISSPELT}")
_RESPELL_IN_PATTERN = re.compile(rf"[^{re.escape(_VERBATIM)}*](?<!\$\Z){_MISSPELT}")


def _spellings() -> dict[str, str]:
    """The normal form of every octet and of every escape."""
    table = {chr(octet): f"%{octet:02X}" for octet in range(256)}
    for high in string.hexdigits:
        for low in string.hexdigits:
            octet = chr(int(high + low, 16))
            table[f"%{high}{low}"] = octet if octet in _UNRESERVED else table[octet]
    return table


_SPELLINGS = _spellings()


def _respell(found: re.Match[str]) -> str:
    return _SPELLINGS[found[0]]


def path_of(url: str) -> str:
    """The normalised path and query of a URL or path, followed by END."""
    if plain := _PLAIN_URL.fullmatch(url):
        path = plain[1]
    else:
        url = url.strip(string.whitespace).partition("#")[0]
        path = url[origin.end() :] if (origin := _ORIGIN.match(url)) else url
        path = _RESPELL_IN_PATH.sub(_respell, _octets("/" + path.removeprefix("/")))
    if "/." in path:
        path = _without_dot_segments(path)
    return path + END


def normalise_pattern(value: str) -> str:
    """A rule's value, in which only the wildcards and a final `$` are left special."""
    return _RESPELL_IN_PATTERN.sub(_respell, _octets(value))


def normalise_patterns(values: Sequence[str]) -> Sequence[str]:
    """The same for many values. One pass shows whether any needs it, which is rare."""
    if _PLAIN_PATTERNS.fullmatch("\n".join(values).replace("$\n", "\n").removesuffix("$")):
        return values
    return [normalise_pattern(value) for value in values]


def _octets(text: str) -> str:
    """One character for each byte of UTF-8."""
    return text if text.isascii() else to_bytes(text).decode("latin-1")


def _without_dot_segments(path_and_query: str) -> str:
    """RFC 3986, 5.2.4. `urljoin` will not do, as it also drops empty segments."""
    path, mark, query = path_and_query.partition("?")
    segments = path.split("/")[1:]
    kept: list[str] = []
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if segments[-1] in (".", ".."):
        kept.append("")
    return "/" + "/".join(kept) + mark + query


def decode_query(normalised: str) -> str:
    """Decode `:` and `/` after the first `?`, for the second try of a rule with a query."""
    path, mark, query = normalised.partition("?")
    return path + mark + query.replace("%3A", ":").replace("%2F", "/")
