"""The file /.well-known/tdmrep.json of the TDM Reservation Protocol."""

import json
from typing import Any

from scrapy_rfc9309.robots.paths import normalise_pattern, path_of
from scrapy_rfc9309.robots.patterns import Patterns
from scrapy_rfc9309.robots.source import SIZE_LIMIT
from scrapy_rfc9309.robots.tally import is_url, shortened

from .values import NOTHING_SAID, Permissions, Statement

TDMREP_PATH = "/.well-known/tdmrep.json"
# Whether each value of tdm-reservation allows mining.
RESERVATIONS = {"0": True, "1": False}

_MALFORMED = Permissions(ignored=("tdmrep_json",))


class TdmRep:
    """An origin's tdmrep.json. Make one with `TdmRep.parse`."""

    __slots__ = ("_by_rank", "_locations")

    def __init__(self, entries: list[tuple[str, Permissions]], otherwise: Permissions) -> None:
        # The first match wins, so an earlier entry ranks higher.
        entries = entries[::-1]
        self._locations = Patterns({pattern: rank for rank, (pattern, _) in enumerate(entries, 1)})
        self._by_rank = (otherwise, *(permissions for _, permissions in entries))

    @classmethod
    def parse(cls, body: bytes) -> "TdmRep":
        """Any content is accepted. A file that is malformed or too large says nothing."""
        try:
            listed = json.loads(body) if len(body) <= SIZE_LIMIT else None
        except (ValueError, RecursionError):
            listed = None
        if not isinstance(listed, list):
            return cls([], _MALFORMED)
        entries = [_entry(entry) for entry in listed if _has_location(entry)]
        return cls(entries, NOTHING_SAID if len(entries) == len(listed) else _MALFORMED)

    def permissions(self, url: str) -> Permissions:
        return self._by_rank[self._locations.best(path_of(url))]


def _has_location(entry: object) -> bool:
    location = entry.get("location") if isinstance(entry, dict) else None
    return isinstance(location, str) and location.strip().startswith(("/", "*"))


def _entry(entry: dict[str, Any]) -> tuple[str, Permissions]:
    location, reservation = entry["location"].strip(), entry.get("tdm-reservation")
    policy = entry.get("tdm-policy")
    is_scalar = isinstance(reservation, (int, float, str))
    allowed = RESERVATIONS.get(str(reservation).removesuffix(".0")) if is_scalar else None
    if allowed is None:
        return normalise_pattern(location), _MALFORMED
    text = shortened(json.dumps({"location": location, "tdm-reservation": reservation}))
    return normalise_pattern(location), Permissions(
        ai_train=Statement(allowed, "tdmrep.json", text),
        tdm_policy=policy if isinstance(policy, str) and is_url(policy) else None,
    )
