"""Going through a million skips in seconds, by reading only parts of their stored text.

That rests on the order of the fields in codec.py: the cause and the time come first, and all that
follows the URL is the same for a whole kind. No string in JSON can hold the marks that we look for.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.stores import codec
from scrapy_rfc9309.stores.protocol import Store, StoreError

_DRY_RUN = '{"cause":"dry_run"'
_DRY_RUN_FLAGS = re.compile(r',"(?:dropped_anyway|dry_run_cause)":[^,]*')
_AGENT = ',"agent":'
_DECODER = json.JSONDecoder()
_LONGEST_STRETCH = 1000


@dataclass(slots=True)
class SkipKind:
    """Skips that differ in nothing but their URLs and times."""

    origin: str
    text: str  # of the latest
    count: int = 0

    def field(self, name: Literal["cause", "spider", "run"]) -> str:
        """Far cheaper than `latest`."""
        return _string(self.text, name)

    @property
    def latest(self) -> Skip:
        try:
            return codec.load_skip(self.text)
        except codec.DAMAGE as error:
            raise StoreError(f"the store holds a damaged value: {error}") from error


def skip_kinds(store: Store, origin: str | None, since: float = 0.0) -> Iterator[list[SkipKind]]:
    """One list for each origin."""
    kinds: dict[object, SkipKind] = {}
    current = None
    for key, texts in _stretches(store, origin, since):
        latest = max(texts)  # as times have ten digits before the point
        if (kind := kinds.get(key)) is None:
            kind = SkipKind(_between(latest, ',"robots_url":"', '/robots.txt"'), latest)
            if kind.origin != current and kinds:
                yield list(kinds.values())
                kinds = {}
            kinds[key], current = kind, kind.origin
        kind.text, kind.count = max(kind.text, latest), kind.count + len(texts)
    if kinds:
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
    name = "referer" if referers else "url"
    for _, texts in _stretches(store, origin, since):
        if is_wanted(SkipKind("", texts[0])):
            yield from filter(None, (_string(text, name) for text in texts))


def _stretches(
    store: Store, origin: str | None, since: float
) -> Iterator[tuple[object, list[str]]]:
    """Neighbours are mostly alike, and seeing that is cheaper than taking each apart."""
    texts = store.skip_texts(origin)
    if since:
        texts = (text for text in texts if float(_between(text, '"at":', ",")) >= since)
    alike: list[str] = []
    key, cause, spider, grounds = None, "", "", ""
    for text in texts:
        is_alike = text.endswith(grounds) and text.startswith(cause) and spider in text
        if is_alike and cause != _DRY_RUN and 0 < len(alike) < _LONGEST_STRETCH:
            alike.append(text)
            continue
        if alike:
            yield key, alike
        if _AGENT not in text:
            raise StoreError(f"{store.name} holds a damaged value")
        cause, _, name, rest = text.split(',"', 3)
        end = rest.find(_AGENT)
        alike, spider, grounds = [text], f',"{name},"', rest[end:]
        flags = _DRY_RUN_FLAGS.findall(f',"{rest[:end]}') if cause == _DRY_RUN else ()
        key = cause, spider, grounds, *flags
    if alike:
        yield key, alike


def _string(text: str, name: str) -> str:
    """The first field of that name, or nothing."""
    start = text.find(before := f'"{name}":"')
    return "" if start < 0 else str(_DECODER.raw_decode(text, start + len(before) - 1)[0])


def _between(text: str, before: str, after: str) -> str:
    return text.partition(before)[2].partition(after)[0]
