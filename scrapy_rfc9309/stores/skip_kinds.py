"""Going through a million skips in seconds, by reading only parts of their stored text.

That rests on the order of the fields in codec.py: the cause and the time come first, and all that
follows the URL is the same for a whole kind. No string in JSON can hold the marks that we look for.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.stores import codec
from scrapy_rfc9309.stores.protocol import Store, StoreError

_DRY_RUN = '{"cause":"dry_run"'


@dataclass(slots=True)
class SkipKind:
    """Skips that differ in nothing but their URLs and times."""

    origin: str
    text: str  # of the latest
    count: int = 0

    @property
    def is_dry_run(self) -> bool:
        return self.text.startswith(_DRY_RUN)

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
    for text in _texts(store, origin, since):
        if (kind := kinds.get(key := _kind_of(text))) is None:
            kind = SkipKind(_between(text, ',"robots_url":"', '/robots.txt"'), text)
            if kind.origin != current and kinds:
                yield list(kinds.values())
                kinds = {}
            kinds[key], current = kind, kind.origin
        kind.count += 1
        if text > kind.text:  # as times have ten digits before the point
            kind.text = text
    if kinds:
        yield list(kinds.values())


def skip_counts(store: Store, origin: str) -> list[tuple[Skip, int]]:
    """The latest skip of each kind, and their number."""
    return [(kind.latest, kind.count) for kinds in skip_kinds(store, origin) for kind in kinds]


def skip_urls(
    store: Store, origin: str | None, since: float, is_wanted: Callable[[SkipKind], bool]
) -> Iterator[str]:
    verdicts: dict[object, bool] = {}
    for text in _texts(store, origin, since):
        if (key := _kind_of(text)) not in verdicts:
            if len(verdicts) > 1000:
                verdicts.clear()
            verdicts[key] = is_wanted(SkipKind("", text))
        if verdicts[key]:
            url = _between(text, '"decision":{"url":', ',"agent":')
            yield json.loads(url) if "\\" in url else url[1:-1]


def _texts(store: Store, origin: str | None, since: float) -> Iterator[str]:
    texts = store.skip_texts(origin)
    return (t for t in texts if float(_between(t, '"at":', ",")) >= since) if since else texts


def _kind_of(text: str) -> object:
    cause, _, spider, rest = text.split(',"', 3)
    head, _, grounds = rest.partition(',"agent":')
    if cause == _DRY_RUN:
        cause += _between(head, '"dropped_anyway":', ",") + _between(head, '"dry_run_cause":', ",")
    return cause, spider, grounds


def _between(text: str, before: str, after: str) -> str:
    return text.partition(before)[2].partition(after)[0]
