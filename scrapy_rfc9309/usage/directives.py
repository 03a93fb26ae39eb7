"""The directives of a robots meta tag or an X-Robots-Tag header, as Google describes them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime

_EVERYONE = ("robots", "*")
# The fields of Permissions that each directive refuses.
_REFUSES = {
    "noindex": ("index",),
    "nofollow": ("follow",),
    "none": ("index", "follow"),
    "noai": ("ai_train",),
    "nosnippet": ("ai_input",),
}
_NO_SNIPPET = r"max-snippet[\s:=]*0+(?![^\s,;\"'/>])"
# Finds, in a page's folded tags, each directive that may refuse something.
MAY_REFUSE = "|".join([*_REFUSES, "unavailable_after", _NO_SNIPPET])
_DIRECTIVE = re.compile(
    rf"""
      unavailable_after \s* : \s* (?P<date> (?: [a-z]{{3,9}} , (?= \s* \d ) )? [^,;]* )
    | (?P<no_snippet> {_NO_SNIPPET} )
    | max-(?:snippet|image-preview|video-preview) [\s:=]* [^\s,;]*  # whose value may be "none"
    | (?P<word> [^\s,;:]+ ) (?P<colon> \s* : )?
    """,
    re.VERBOSE,
)
_ISO_OFFSET = re.compile(r"(:\d\d(?:\.\d+)?[+-]\d\d)(\d\d)$")


def folded(text: str) -> str:
    """In lower case. A server with a Turkish locale puts a dot on I, and takes it off i."""
    return text.replace("\u0130", "i").replace("\u0131", "i").casefold()


def refused_fields(text: str, name: str, *, is_image: bool, now: float) -> Iterator[str | None]:
    """The fields that directives refuse to the named crawler, and None for an unreadable date."""
    for_us = True
    for found in _DIRECTIVE.finditer(folded(text)):
        word = "nosnippet" if found["no_snippet"] else found["word"] or ""
        if found["colon"] and word not in _REFUSES:
            # Not only at the start, since a proxy may have joined several lines into one.
            for_us = word in _EVERYONE or (bool(name) and word.partition("/")[0] == name)
        elif not for_us:
            continue
        elif found["date"] is not None:
            if (end := _timestamp(found["date"].strip())) is None:
                yield None
            elif end < now:
                yield "index"
        elif word == "noimageai" and is_image:
            yield "ai_train"
        else:
            yield from _REFUSES.get(word, ())


def _timestamp(date: str) -> float | None:
    """Read a date of ISO 8601, RFC 822 or RFC 850. Without a zone it is in UTC."""
    # Python 3.10 reads an offset only as +01:00.
    iso = _ISO_OFFSET.sub(r"\1:\2", date.upper().replace("Z", "+00:00"))
    with_time = date if ":" in date else f"{date} 00:00"
    for parse, text in ((datetime.fromisoformat, iso), (parsedate_to_datetime, with_time)):
        with suppress(ValueError, OverflowError, IndexError):
            moment = parse(text)
            return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
    return None
