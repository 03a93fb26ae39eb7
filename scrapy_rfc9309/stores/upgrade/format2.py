"""The skips and pauses of formats 2 and 3, and what becomes of them. Damaged ones are left out."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import DAY, HOUR
from scrapy_rfc9309.stores import codec
from scrapy_rfc9309.stores.changes import SkipRow
from scrapy_rfc9309.stores.entries import Entry, pause_entry
from scrapy_rfc9309.stores.protocol import DEFAULT_KEEP_DAYS
from scrapy_rfc9309.stores.upgrade.format1.conversion import Target


def rekeyed_skips(rows: Sequence[SkipRow], target: Target) -> dict[SkipRow, SkipRow]:
    """For each row whose owner is a spider alone, the row that names the crawler too.

    Format 3 may have written that row already, and the newer skip then counts.
    """
    rekeyed = {}
    for row in rows:
        crawler = codec.crawler_of_skip(row.text)
        if crawler is not None:
            rekeyed[row] = row._replace(owner=f"{row.owner}\n{crawler}")
    stored_skips = target.stored_skips(list(rekeyed.values()))
    for row, stored in zip(list(rekeyed), stored_skips, strict=True):
        with suppress(*codec.DAMAGE):
            if stored and codec.load_skip(stored).at > codec.load_skip(row.text).at:
                text = stored if isinstance(stored, str) else stored.decode()
                rekeyed[row] = rekeyed[row]._replace(text=text)
    return rekeyed


def converted_pauses(
    values: Iterable[str | bytes], ends: Mapping[str, float], now: float
) -> list[Entry]:
    """From format 3's pauses, and the table that held only the end of each, by origin.

    Neither says whether the site asked for the pause, so one that has not ended binds as if it had.
    """
    pauses = {pause.origin: pause for pause in _without_sections(values)}
    for origin, end in ends.items():
        known = pauses.get(origin)
        if end <= now:
            continue
        if known and known.state in ("paused", "given_up"):
            pauses[origin] = replace(known, until=max(known.until, end))
        # The table kept the end of a pause that was over early. Any other end is format 2's.
        elif known is None or known.at < end - HOUR:
            pauses[origin] = Pause(origin, "paused", "HTTP 429", since=now, at=now, until=end)
    for origin, pause in pauses.items():
        if pause.state != "over" and pause.until > now:
            pauses[origin] = replace(pause, asked_until=pause.until)
    return [pause_entry(pause, DEFAULT_KEEP_DAYS * DAY) for pause in pauses.values()]


def _without_sections(values: Iterable[str | bytes]) -> list[Pause]:
    """A section was the start of the refused URLs, with any key in their query."""
    pauses = []
    for value in values:
        with suppress(*codec.DAMAGE):
            stored = json.loads(value)
            stored.pop("section", None)
            pauses.append(codec.PAUSE.load(stored))
    return pauses
