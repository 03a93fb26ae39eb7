"""The statements of Content-Usage (IETF aipref) and Content-Signal (Cloudflare)."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import cast

import http_sf

from .permissions import USE_LEVELS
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
    use_levels: tuple[str, ...] = ()  # the values of its key `use`, if it has that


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
    USE_LEVELS,
)
SCHEMES = {scheme.name.lower(): scheme for scheme in (CONTENT_USAGE, CONTENT_SIGNAL)}
FIELD_OF_ANY_KEY = {**CONTENT_USAGE.fields, **CONTENT_SIGNAL.fields}
_PLAIN_NO = ("n", "no", "false", "0")


@dataclass(frozen=True, slots=True)
class Preferences:
    """What one statement says."""

    allows: Mapping[str, bool]  # for each field of Permissions that it speaks of
    use: str | None = None
    is_loose: bool = False  # it has a refusal that a strict reader would miss


UNREADABLE = Preferences({})


def read_preferences(scheme: Scheme, text: str) -> Preferences:
    return _read(scheme, text) if len(text) <= MAX_LENGTH else UNREADABLE


def refusals_in(preferences: Preferences) -> Preferences:
    """What counts of a statement that stands in the wrong place."""
    refused = {field: False for field, allowed in preferences.allows.items() if not allowed}
    return Preferences(refused, is_loose=True) if refused else UNREADABLE


@lru_cache(maxsize=256)  # a site sends the same header with every page
def _read(scheme: Scheme, text: str) -> Preferences:
    """Departure from both schemes: a plain refusal counts in any spelling, unlike a permission."""
    strict = _read_strictly(scheme, text)
    missed = {field: False for field in _plainly_refused(text) if strict.allows.get(field, True)}
    if not missed:
        return strict
    return Preferences({**strict.allows, **missed}, strict.use, is_loose=True)


def _plainly_refused(text: str) -> list[str]:
    """The fields that a text refuses with the words of either scheme, or with `_` for `-`."""
    pairs = {key.replace("_", "-"): value.strip("\"'.") for key, value in loose_pairs(text)}
    return [field for key, field in FIELD_OF_ANY_KEY.items() if pairs.get(key) in _PLAIN_NO]


def _read_strictly(scheme: Scheme, text: str) -> Preferences:
    pairs = scheme.pairs(text)
    if pairs is None:
        return UNREADABLE
    allows = {
        scheme.fields[key]: scheme.answers[value]
        for key, value in pairs.items()
        if key in scheme.fields and value in scheme.answers
    }
    use = pairs["use"] if pairs.get("use") in scheme.use_levels else None
    if use == "immediate":  # nothing may be stored, and both an index and a model store
        allows = {"search": False, "ai_train": False, **allows}
    return Preferences(allows, use)
