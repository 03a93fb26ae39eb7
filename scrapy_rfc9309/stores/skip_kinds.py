"""Counting and listing a store's skips without building a `Skip` for each, which is slow."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, groupby
from operator import attrgetter
from typing import Literal, NamedTuple

from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.stores import codec
from scrapy_rfc9309.stores.protocol import Store, StoreError


class _Parsed(NamedTuple):
    """One skip, taken apart."""

    text: str
    origin: str
    url: str
    referer: str | None
    at: float
    shared: codec.Json  # its other fields, which are the same for a whole kind


@dataclass(slots=True)
class SkipKind:
    """Skips that differ in nothing but their URLs and times."""

    _latest: _Parsed
    count: int = 0

    @property
    def origin(self) -> str:
        return self._latest.origin

    def field(self, name: Literal["cause", "spider", "run"]) -> str:
        """Far cheaper than `latest`."""
        return str(self._latest.shared.get(name, ""))

    @property
    def latest(self) -> Skip:
        with _damage_as_error("the store"):
            return codec.load_skip(self._latest.text)

    def add(self, skip: _Parsed) -> None:
        self.count += 1
        if skip.at >= self._latest.at:
            self._latest = skip


def skip_kinds(store: Store, origin: str | None, since: float = 0.0) -> Iterator[list[SkipKind]]:
    """One list for each origin."""
    for _, skips in groupby(_parsed(store, origin, since), attrgetter("origin")):
        kinds: dict[str, SkipKind] = {}
        # Neighbours are mostly alike, and comparing them costs less than making a key for each.
        for shared, alike in groupby(skips, attrgetter("shared")):
            first = next(alike)
            kind = kinds.setdefault(repr(shared), SkipKind(first))
            for skip in chain([first], alike):
                kind.add(skip)
        yield list(kinds.values())


def skip_counts(store: Store, origin: str) -> list[tuple[Skip, int]]:
    """The latest skip of each kind, and their number."""
    return [(kind.latest, kind.count) for kinds in skip_kinds(store, origin) for kind in kinds]


def skip_urls(
    store: Store,
    origin: str | None,
    since: float,
    is_wanted: Callable[[SkipKind], bool],
    referers: bool = False,
) -> Iterator[str]:
    shared, wanted = None, False
    for skip in _parsed(store, origin, since):
        if skip.shared != shared:  # neighbours are mostly alike, and asking may be slow
            shared, wanted = skip.shared, is_wanted(SkipKind(skip))
        url = skip.referer if referers else skip.url
        if wanted and url:
            yield url


def _parsed(store: Store, origin: str | None, since: float) -> Iterator[_Parsed]:
    with _damage_as_error(store.name):
        for text in store.skip_texts(origin):
            stored = json.loads(text)
            decision = stored["decision"]
            url, at, referer = decision.pop("url"), stored.pop("at"), stored.pop("referer", None)
            stored.pop("requested_url", None)
            if at >= since:
                its_origin = decision["robots_url"].removesuffix("/robots.txt")
                yield _Parsed(text, its_origin, url, referer, at, stored)


@contextmanager
def _damage_as_error(store_name: str) -> Iterator[None]:
    try:
        yield
    except codec.DAMAGE as error:
        raise StoreError(f"{store_name} holds a damaged value: {error}") from error
