"""The file /.well-known/tdmrep.json of the TDM Reservation Protocol."""

import json
import re
from collections.abc import Iterator

from scrapy_rfc9309.robots.paths import normalise_pattern, path_of
from scrapy_rfc9309.robots.patterns import Patterns
from scrapy_rfc9309.robots.source import SIZE_LIMIT
from scrapy_rfc9309.robots.tally import is_url, shortened

from .values import NOTHING_SAID, Permissions, Statement

TDMREP_PATH = "/.well-known/tdmrep.json"

_PLAIN_RESERVATIONS = ("1", "1.0", "true", "yes")
_NOT_A_LETTER = re.compile("[^a-z]")
_FLAT_OBJECT = re.compile(rb"\{([^{}]*)\}")
_SCHEME_AND_HOST = re.compile("^https?://[^/]*", re.IGNORECASE)
_MALFORMED = Permissions(ignored=("tdmrep_json",))

_Entry = tuple[str, Permissions]  # a normalised pattern, and what is said of its pages


class TdmRep:
    """An origin's tdmrep.json. Make one with `TdmRep.parse`."""

    __slots__ = ("_by_rank", "_locations")

    def __init__(self, entries: list[_Entry], otherwise: Permissions) -> None:
        # The first match wins, so an earlier entry ranks higher.
        entries = entries[::-1]
        self._locations = Patterns({pattern: rank for rank, (pattern, _) in enumerate(entries, 1)})
        self._by_rank = (otherwise, *(permissions for _, permissions in entries))

    @classmethod
    def parse(cls, body: bytes) -> "TdmRep":
        """Any content is accepted. Of a malformed file, only the plain refusals count."""
        if len(body) > SIZE_LIMIT:
            return cls([], _MALFORMED)
        content = _json_or_none(body)
        if isinstance(content, list):
            read = [_permission(entry) or _refusal(entry) for entry in content]
        elif isinstance(content, dict):
            read = [_refusal(content)]
        else:
            refusals = map(_refusal, _objects_in(body))
            return cls([entry for entry in refusals if entry], _MALFORMED)
        entries = [entry for entry in read if entry]
        return cls(entries, NOTHING_SAID if len(entries) == len(read) else _MALFORMED)

    def permissions(self, url: str) -> Permissions:
        return self._by_rank[self._locations.best(path_of(url))]


def reserves(value: object) -> bool:
    """Whether a tdm-reservation refuses mining. Departure: TDMRep knows only the value 1."""
    is_scalar = isinstance(value, (int, float, str))
    return is_scalar and str(value).strip("\"' ").lower() in _PLAIN_RESERVATIONS


def _json_or_none(text: bytes) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _objects_in(body: bytes) -> Iterator[object]:
    """The entries of a file that is not JSON, as it has a comment or one comma too many."""
    for members in _FLAT_OBJECT.findall(body):
        if b"reservation" in members.lower():
            yield _json_or_none(b"{%s}" % members.rstrip().removesuffix(b","))


def _permission(entry: object) -> _Entry | None:
    """An entry that allows mining counts only as TDMRep spells it."""
    if not isinstance(entry, dict):
        return None
    location, reservation = entry.get("location"), entry.get("tdm-reservation")
    if not isinstance(location, str) or not location.strip().startswith(("/", "*")):
        return None
    if reservation is False or reservation not in (0, "0"):
        return None
    return _entry(True, location.strip(), reservation, entry.get("tdm-policy"))


def _refusal(entry: object) -> _Entry | None:
    """An entry that refuses counts with keys such as `tdm_reservation`, and without a location."""
    if not isinstance(entry, dict):
        return None
    fields = {_NOT_A_LETTER.sub("", key.lower()): value for key, value in entry.items()}
    location, reservation = fields.get("location") or "/", fields.get("tdmreservation")
    if not isinstance(location, str) or not reserves(reservation):
        return None
    path = _SCHEME_AND_HOST.sub("", location.strip())
    if not path.startswith(("/", "*")):
        path = f"/{path}"
    return _entry(False, path, reservation, fields.get("tdmpolicy"))


def _entry(allowed: bool, location: str, reservation: object, policy: object) -> _Entry:
    text = shortened(json.dumps({"location": location, "tdm-reservation": reservation}))
    return normalise_pattern(location), Permissions(
        ai_train=Statement(allowed, "tdmrep.json", text),
        tdm_policy=policy if isinstance(policy, str) and is_url(policy) else None,
    )
