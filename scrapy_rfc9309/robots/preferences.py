"""The statements of Content-Usage (IETF aipref) and Content-Signal (Cloudflare)."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import cast

import http_sf

from .tally import MAX_LENGTH

_PAIR = re.compile(r"(?<![\w-])([\w-]+)\s*=\s*([^\s,;]*)")


def loose_pairs(text: str) -> list[tuple[str, str]]:
    """Every `key=value`, in lower case, whatever stands between them."""
    return _PAIR.findall(text.lower())


def _signal_pairs(text: str) -> dict[str, str] | None:
    pairs = dict(loose_pairs(text))
    return pairs if pairs or not text else None


def _dictionary_pairs(text: str) -> dict[str, str] | None:
    """The members of an RFC 9651 dictionary whose values are tokens."""
    try:
        members = http_sf.parse(text.encode("ascii"), tltype="dictionary")
    except ValueError:
        return None
    return {
        key: str(value)
        for key, (value, _) in cast("dict[str, tuple[object, object]]", members).items()
        if isinstance(value, http_sf.Token)
    }


@dataclass(frozen=True, eq=False)
class Scheme:
    name: str  # of the header, and of the line in robots.txt
    fields: Mapping[str, str]  # the field of Permissions for each key
    answers: Mapping[str, bool]  # whether each value allows
    pairs: Callable[[str], dict[str, str] | None]  # the last value of each key


CONTENT_USAGE = Scheme(
    "Content-Usage",
    {"search": "search", "train-ai": "ai_train", "ai-use": "ai_input"},
    {"y": True, "n": False},
    _dictionary_pairs,
)
CONTENT_SIGNAL = Scheme(
    "Content-Signal",
    {"search": "search", "ai-train": "ai_train", "ai-input": "ai_input"},
    {"yes": True, "no": False},
    _signal_pairs,
)
SCHEMES = {scheme.name.lower(): scheme for scheme in (CONTENT_USAGE, CONTENT_SIGNAL)}


def read_preferences(scheme: Scheme, text: str) -> Mapping[str, bool] | None:
    """Whether a statement allows each field that it speaks of; None if it cannot be read."""
    return _read(scheme, text) if len(text) <= MAX_LENGTH else None


@lru_cache(maxsize=256)  # a site sends the same header with every page
def _read(scheme: Scheme, text: str) -> Mapping[str, bool] | None:
    pairs = scheme.pairs(text)
    if pairs is None:
        return None
    return {
        scheme.fields[key]: scheme.answers[value]
        for key, value in pairs.items()
        if key in scheme.fields and value in scheme.answers
    }
