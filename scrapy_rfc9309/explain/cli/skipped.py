"""`skipped`: the recorded skips, by origin and rule."""

import heapq
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from typing import get_args

import click

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import json_option, time_option, with_project
from scrapy_rfc9309.explain.cli.rows import record_row
from scrapy_rfc9309.explain.cli.status import no_run
from scrapy_rfc9309.explain.cli.terminal import say
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.status import runs_of
from scrapy_rfc9309.explain.report.tallies import Tallies, Tally, forbidding_verdict
from scrapy_rfc9309.origins.decision import Cause, Skip
from scrapy_rfc9309.origins.wording import printable
from scrapy_rfc9309.stores.changes import pages
from scrapy_rfc9309.stores.protocol import Store
from scrapy_rfc9309.stores.skip_kinds import SkipKind, skip_kinds, skip_urls

_NO_SKIPS = {"dry_run": "dry-run record", "failed": "failure"}  # listed only when asked for
_CAUSES = [cause for cause in get_args(Cause) if cause != "recovered"]
_SKIPS = [cause for cause in _CAUSES if cause not in _NO_SKIPS]


@click.command("skipped")
@click.option("--origin", metavar="ORIGIN", help="Only this origin, or both origins of a host.")
@click.option(
    "--cause",
    "causes",
    type=click.Choice(_CAUSES),
    multiple=True,
    help="Only this cause; it can be repeated. failed and dry_run are listed only when asked for.",
)
@click.option("--rule", metavar="TEXT", help="Only skips by a rule that contains this text.")
@time_option(
    "--since",
    help="From this time on, such as 2h, 2026-12-01 or '2026-12-01 18:00'.",
)
@click.option(
    "--limit",
    type=click.IntRange(min=0),
    metavar="N",
    help="Origins to show; 0 for all.  [default: 20; all with --json]",
)
@click.option("--last-run", is_flag=True, help="Only the skips of each spider's latest run.")
@click.option("--urls", is_flag=True, help="Print every matching URL, one a line.")
@click.option("--referers", is_flag=True, help="Print the pages that led to those URLs instead.")
@with_project(spider_filters=True)
@json_option
def command(
    origin: str | None,
    causes: tuple[str, ...],
    rule: str | None,
    since: float | None,
    limit: int | None,
    last_run: bool,
    urls: bool,
    referers: bool,
    project: Project,
    as_json: bool,
) -> None:
    """List skipped URLs by origin and rule."""
    if (urls or referers) and limit:
        raise Problem("--limit counts origins, and --urls prints every URL: use --origin or `head`")
    origins = [None] if origin is None else inputs.origins_of(origin)
    with project.store() as store:
        is_wanted = _filter(store, project.spider, causes, rule, last_run)
        if urls or referers:
            found = (skip_urls(store, one, since or 0, is_wanted, referers) for one in origins)
            _print_urls(chain.from_iterable(found), as_json)
            return
        by_origin = chain.from_iterable(skip_kinds(store, one, since or 0) for one in origins)
        limit = (0 if as_json else 20) if limit is None else limit
        listing = _listing(([*filter(is_wanted, kinds)] for kinds in by_origin), limit)
        failed = sum(run.failed for run in runs_of(store, project.spider, time.time()))

    if as_json:
        terminal.print_json_list(
            {"origin": t.latest.origin, "count": t.count, "latest": record_row(t.latest)}
            for kinds in listing.largest
            for t in _tallies(kinds)
        )
    else:
        nouns = {_NO_SKIPS.get(cause, "skip") for cause in causes or _SKIPS}
        _print_listing(listing, nouns.pop() if len(nouns) == 1 else "record")
        if failed and not causes:
            say(f"{words.counted(failed, 'page')} failed in the latest runs: see --cause failed.")


def _filter(
    store: Store, spider: str | None, causes: tuple[str, ...], rule: str | None, last_run: bool
) -> Callable[[SkipKind], bool]:
    of_dry_runs = causes == ("dry_run",)
    runs = runs_of(store, spider, time.time(), dry_runs=of_dry_runs) if last_run else []
    if last_run and not runs:
        raise Problem(no_run(store, spider))
    ids = {one for run in runs for one in run.ids}

    def is_wanted(kind: SkipKind) -> bool:
        return (
            kind.field("cause") in (causes or _SKIPS)
            and (spider is None or kind.field("spider") == spider)
            and (not last_run or kind.field("run") in ids)
            and (not rule or rule.lower() in _rule_text(kind.latest).lower())
        )

    return is_wanted


def _rule_text(skip: Skip) -> str:
    """The rule or statement that decided, as the site wrote it and in letters."""
    verdict, refusal = forbidding_verdict(skip), skip.decision.refusal
    text = "" if refusal is None else refusal.text
    if verdict is not None and verdict.rule:
        text = verdict.rule.text
    return f"{text}\n{words.in_letters(text)}"


@dataclass(slots=True)
class _Listing:
    largest: list[list[SkipKind]] = field(default_factory=list)  # by origin
    origins: int = 0
    skips: int = 0


def _listing(by_origin: Iterable[list[SkipKind]], limit: int) -> _Listing:
    listing = _Listing()

    def ranked() -> Iterator[tuple[int, str, list[SkipKind]]]:
        for kinds in filter(None, by_origin):
            count = sum(kind.count for kind in kinds)
            listing.origins += 1
            listing.skips += count
            yield -count, kinds[0].origin, kinds

    largest = heapq.nsmallest(limit, ranked()) if limit else sorted(ranked())
    listing.largest = [kinds for *_, kinds in largest]
    return listing


def _tallies(kinds: list[SkipKind]) -> list[Tally]:
    return Tallies((kind.latest, kind.count) for kind in kinds).largest_first()


def _print_urls(urls: Iterable[str], as_json: bool) -> None:
    with closing(sqlite3.connect("")) as db:  # which sorts on disk what memory should not hold
        db.execute("CREATE TABLE urls (url)")
        db.executemany("INSERT INTO urls VALUES (?)", zip(urls))
        in_order = (url for (url,) in db.execute("SELECT url FROM urls GROUP BY url ORDER BY url"))
        if as_json:
            terminal.print_json_list(in_order)
        else:
            for some in pages(in_order, 1000):
                click.echo("\n".join(map(printable, some)))


def _print_listing(listing: _Listing, noun: str) -> None:
    if not listing.largest:
        say(f"No {noun} in the store matches.")
        return
    width = len(f"{sum(kind.count for kind in listing.largest[0]):,}") + 2
    for kinds in listing.largest:
        say((kinds[0].origin, "bold"))
        for tally in _tallies(kinds):
            url, when = (
                words.in_letters(tally.latest.decision.url),
                words.local_time(tally.latest.at),
            )
            say((f"{tally.count:>{width},}  ", "bold"), tally.reason)
            say((f"{'':{width}}  latest {url}, {when}", "dim"))
        say()
    shown = len(listing.largest)
    more = f" Showing {shown}; --limit 0 shows all." if shown < listing.origins else ""
    say(
        f"{words.counted(listing.skips, noun)} on {words.counted(listing.origins, 'origin')}.{more}"
    )
