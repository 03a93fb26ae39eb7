"""Looking URLs up in RFC9309_FETCHED_FILE."""

import csv
import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.origins.urls import page_key


@dataclass(frozen=True, slots=True)
class Sent:
    """The latest request for a URL."""

    at: float
    spider: str
    status: int | None  # None without a response, and in files that have no such column
    user_agent: str | None
    proxy: str | None
    count: int  # of all the URL's rows


def latest_requests(path: Path, urls: Collection[str], spider: str | None) -> dict[str, Sent]:
    """By URL. The file is read once, however many URLs there are."""
    wanted = {page_key(url) for url in urls}
    found: dict[str, Sent] = {}
    try:
        for row in _rows(path):
            # A killed crawl may have left half a row.
            with suppress(ValueError, TypeError, KeyError):
                key = page_key(row["url"])
                if key in wanted and spider in (None, row["spider"]):
                    found[key] = _sent(row, found[key].count + 1 if key in found else 1)
    except (OSError, csv.Error) as error:
        raise Problem(f"RFC9309_FETCHED_FILE {path} cannot be read: {error}") from None
    return {url: found[page_key(url)] for url in urls if page_key(url) in found}


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        if path.suffix.lower() == ".csv":
            lines = filter(any, csv.reader(file))
            header = [name.strip().lower() for name in next(lines, [])]
            yield from (dict(zip(header, cells, strict=False)) for cells in lines)
            return
        for line in file:
            with suppress(ValueError):
                yield json.loads(line)


def _sent(row: dict[str, Any], count: int) -> Sent:
    status = row.get("page_status")
    return Sent(
        at=datetime.fromisoformat(row["requested_at"]).timestamp(),
        spider=row["spider"],
        status=int(status) if status else None,
        user_agent=row.get("user_agent") or None,
        proxy=row.get("proxy") or None,
        count=count,
    )
