"""Values as they are stored: JSON objects with named fields, and zlib for files.

A field at its default is left out, and a missing one takes its default, so a default must never
change. A field that this release does not know is ignored, and survives when a record is
rewritten. To add a field, give it a default in its class and name it here.
"""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from operator import attrgetter
from typing import Any, Generic, TypeVar

from scrapy_rfc9309.origins.decision import Decision, Skip
from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import Fetch, Record, Terms
from scrapy_rfc9309.origins.site_orders import SiteOrder, SiteSettings
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.timeline import KeptVersion, Span
from scrapy_rfc9309.robots import Group, Rule, Verdict, product_token
from scrapy_rfc9309.runs import Loss, Waiting, WorkerRun
from scrapy_rfc9309.stores.history import History, UnknownFields
from scrapy_rfc9309.stores.protocol import DryRunPace, Key, StoreError
from scrapy_rfc9309.usage.values import Statement

T = TypeVar("T")
Json = dict[str, Any]

DAMAGE = (ValueError, TypeError, LookupError, AttributeError, zlib.error)
_dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@contextmanager
def as_store_error(store_name: str, backend_error: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (OSError, backend_error) as error:
        raise StoreError(f"{store_name}: {error}") from error
    except DAMAGE as error:
        raise StoreError(f"{store_name} holds a damaged value: {error}") from error


class _Shape(Generic[T]):
    """The stored fields of a dataclass: the plain ones, and those with a shape of their own.

    The latter may also be tuples of such values.
    """

    def __init__(self, kind: type[T], plain: str, **nested: "_Shape[Any]") -> None:
        self._kind, self._nested = kind, nested
        self.names = (*plain.split(), *nested)
        self._known = frozenset(self.names)
        defaults = {field.name: field.default for field in fields(kind)}  # type: ignore[arg-type]
        self._defaults = [defaults[name] for name in self.names]
        self._values = attrgetter(*self.names)

    def dump(self, value: T) -> Json:
        stored = {
            name: field
            for name, field, default in zip(
                self.names, self._values(value), self._defaults, strict=True
            )
            if field != default
        }
        for name, shape in self._nested.items():
            if (inner := stored.get(name)) is not None:
                is_many = isinstance(inner, tuple)
                stored[name] = list(map(shape.dump, inner)) if is_many else shape.dump(inner)
        return stored

    def load(self, stored: Json) -> T:
        values = stored.copy()
        if not self._known.issuperset(values):
            values = {name: field for name, field in stored.items() if name in self._known}
        for name, shape in self._nested.items():
            if (inner := values.get(name)) is not None:
                is_many = isinstance(inner, list)
                values[name] = tuple(map(shape.load, inner)) if is_many else shape.load(inner)
        return self._kind(**values)

    def encode(self, value: T) -> str:
        return _dumps(self.dump(value))

    def decode(self, text: str | bytes) -> T:
        return self.load(json.loads(text))


_TERMS = _Shape(Terms, "ttl outage_stop last_good_ttl allow_without_copy retry_delay")
_FETCH = _Shape(
    Fetch,
    "outcome at agent status error version size redirected_to max_age retry_after site_up trouble"
    " challenge",
    terms=_TERMS,
)
_SITE = _Shape(SiteRule, "entry obey block delay note hold_until min_delay by")
_DECISION = _Shape(
    Decision,
    "url agent basis robots_url outcome status error fetched_at version answer",
    verdict=_Shape(
        Verdict, "allowed reason", rule=_Shape(Rule, "line text"), group=_Shape(Group, "line text")
    ),
    site=_SITE,
    refusal=_Shape(Statement, "allowed source text line"),
)
_SKIP = _Shape(
    Skip,
    "cause at spider referer requested_url dropped_anyway dry_run_cause run purpose tries",
    decision=_DECISION,
)
_PACE = _Shape(DryRunPace, "origin spider run started at pages gap crawler")
PAUSE = _Shape(Pause, "origin state answer since at until pauses asked_until is_lifted")
RUN = _Shape(
    WorkerRun,
    "id spider crawler host pid pid_space queue dry_run started at close_reason requests items"
    " skips missed waiting_own waiting_shared left superseded rates pages failed origins"
    " earlier_parts follows_kill files files_missed",
    losses=_Shape(Loss, "origin cause count detail"),
    waiting=_Shape(Waiting, "origin reason own shared until gap"),
)
SITE_ORDER = _Shape(SiteOrder, "entry action at user seconds note cleared")
SITE_SETTINGS = _Shape(SiteSettings, "spider since at replaced", rules=_SITE)
_RECORD_FIELDS = ("last_attempt", "last_good", "unchanged_since", "outage_since", "failures")
_VERSION_FIELDS = ("fetch", "keep_until", "spans")


def load_record(origin: str, text: str | bytes) -> Record:
    return _record(origin, json.loads(text))


def _record(origin: str, stored: Json) -> Record:
    attempt, good = _FETCH.load(stored["last_attempt"]), stored.get("last_good")
    return Record(
        origin,
        attempt,
        attempt if attempt.good else good and _FETCH.load(good),
        stored["unchanged_since"],
        stored.get("outage_since"),
        stored.get("failures", 0),
    )


def load_timeline(text: str | bytes | None) -> list[KeptVersion]:
    return list(map(_version, json.loads(text or "[]")))


def _version(stored: Json) -> KeptVersion:
    # Spans are many, so they alone are arrays, of a fixed length.
    spans = [Span(*span) for span in stored.get("spans", ())]
    return KeptVersion(_FETCH.load(stored["fetch"]), stored.get("keep_until", 0.0), spans)


def load_histories(rows: Mapping[Key, Sequence[Any]]) -> dict[Key, History]:
    """From the record, the versions and their stamp. Damaged ones are left out."""
    histories = {}
    for key, (record, versions, keep_until) in rows.items():
        if record is None:
            histories[key] = History()
            continue
        with suppress(*DAMAGE):
            record, versions = json.loads(record), json.loads(versions)
            history = History(_record(key[0], record), list(map(_version, versions)))
            history.keep_current(float(keep_until or 0))
            for place, stored, known in _parts(record, versions):
                if unknown := stored.keys() - known:
                    history.unknown[place] = {name: stored[name] for name in unknown}
            histories[key] = history
    return histories


def dump_history(history: History | None) -> tuple[str | None, str | None]:
    """The record and the versions."""
    if history is None or (record := history.record) is None:
        return None, None
    stored = _stored_record(record)
    attempt = stored["last_attempt"]
    versions = [
        {
            "fetch": attempt if kept.fetch is record.last_attempt else _FETCH.dump(kept.fetch),
            "keep_until": kept.keep_until,
            "spans": kept.spans,
        }
        for kept in history.versions
    ]
    if history.unknown:
        _restore(history.unknown, stored, versions)
    return _dumps(stored), _dumps(versions)


def _stored_record(record: Record) -> Json:
    attempt = _FETCH.dump(record.last_attempt)
    stored: Json = {"last_attempt": attempt, "unchanged_since": record.unchanged_since}
    if record.outage_since is not None:  # otherwise the last good result is the last attempt
        good = record.last_good and _FETCH.dump(record.last_good)
        stored.update(last_good=good, outage_since=record.outage_since, failures=record.failures)
    return stored


def _restore(unknown: UnknownFields, record: Json, versions: list[Json]) -> None:
    for place, stored, _ in _parts(record, versions):
        stored.update(unknown.get(place, ()))


def _parts(
    record: Json, versions: list[Json]
) -> Iterator[tuple[tuple[str, float], Json, tuple[str, ...]]]:
    """Each object of a stored history: what identifies it, itself, and the fields we know."""
    yield ("record", 0.0), record, _RECORD_FIELDS
    fetches = [record["last_attempt"], record.get("last_good")]
    for version in versions:
        fetches.append(version["fetch"])
        yield ("version", version["fetch"]["at"]), version, _VERSION_FIELDS
    for fetch in filter(None, fetches):
        yield ("fetch", fetch["at"]), fetch, _FETCH.names
        if fetch.get("terms") is not None:
            yield ("terms", fetch["at"]), fetch["terms"], _TERMS.names


dump_skip, load_skip = _SKIP.encode, _SKIP.decode
dump_pace, load_pace = _PACE.encode, _PACE.decode


def crawler_of_skip(text: str | bytes) -> str | None:
    with suppress(*DAMAGE):
        return product_token(json.loads(text)["decision"]["agent"])
    return None


def dump_tdmrep(record: Record, body: bytes) -> str:
    return _dumps({**_stored_record(record), "body": b64encode(zlib.compress(body, 1)).decode()})


def load_tdmrep(origin: str, text: str | bytes) -> tuple[Record, bytes]:
    stored = json.loads(text)
    return _record(origin, stored), zlib.decompress(b64decode(stored["body"]))


load_body = zlib.decompress  # of `NewFetch.compressed`
