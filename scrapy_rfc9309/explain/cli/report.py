"""`report`: every origin's robots.txt, in the terminal or as one HTML file."""

import time
from pathlib import Path

import click

from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import json_option, with_project
from scrapy_rfc9309.explain.cli.rows import Json, standing_row
from scrapy_rfc9309.explain.cli.terminal import STYLES, Part, say
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.inputs import shown
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.dry_run import Change, DryRun, dry_run_of
from scrapy_rfc9309.explain.report.overview import (
    FIRST_HOSTS,
    PAGE_HOSTS,
    Filter,
    Overview,
    Row,
    overview,
)
from scrapy_rfc9309.origins.urls import robots_url
from scrapy_rfc9309.origins.wording import skip_row

_TEXTS = ("robots.txt", "Crawler", "Status", "Checked", "Delay")
_NUMBERS = ("Size", "Errors", "Warnings", "Requests", "Skips")


@click.command("report")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="PATH",
    help="Write one self-contained page, with each file and its versions.",
)
@click.option("--filter", "text", default="", metavar="TEXT", help="Only origins with this text.")
@click.option(
    "--outcome", type=click.Choice(list(words.STATUSES)), help="Only origins with this status."
)
@click.option("--all", "long_missing", is_flag=True, help="Include origins not found for 30 days.")
@click.option(
    "--limit",
    type=click.IntRange(min=0),
    metavar="N",
    help="Hosts to list; 0 for all.  [default: 20; 500 with --html]",
)
@click.option(
    "--fail-on-outage", is_flag=True, help="List the origins in an outage, and exit with 1 if any."
)
@with_project()
@json_option
def command(
    html: Path | None,
    text: str,
    outcome: str | None,
    long_missing: bool,
    limit: int | None,
    fail_on_outage: bool,
    project: Project,
    as_json: bool,
) -> int:
    """Show each origin's robots.txt, busiest hosts first."""
    if html == Path("-"):
        raise Problem("--html writes a file: give its path")
    now, wanted = time.time(), Filter(text, outcome, long_missing)
    if limit is None:
        limit = PAGE_HOSTS if html else FIRST_HOSTS
    with project.store() as store:
        found = overview(
            project, store, wanted, limit, now, keep_outages=bool(html or fail_on_outage)
        )
        if fail_on_outage and text and not found.text_matches:
            raise Problem(f"no origin in {store.name} matches {shown(text)}")
        dry_run = dry_run_of(store, found.matching, limit, now)
        if html:
            from scrapy_rfc9309.explain.web import pages

            if html.resolve() == Path(store.name).resolve():
                raise Problem(f"{html} is the store: give --html another path")
            _write(html, pages.report_file(project, store, found, dry_run, now))

    if as_json:
        terminal.print_json(_json(found, dry_run))
    elif html:
        total = words.counted(found.totals.origins, "origin")
        say(f"Wrote {html}, which lists {found.listed:,} of {total}.")
    else:
        _print(found)
        if dry_run:
            _print_dry_run(dry_run)
    return 1 if fail_on_outage and any(row.in_outage for row in found.rows) else 0


def _write(path: Path, page: str) -> None:
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise Problem(f"cannot write {path}: {error.strerror}") from None


def _json(found: Overview, dry_run: DryRun | None) -> Json:
    totals = found.totals
    return {
        "origins": [_row_json(row) for row in found.rows if row.standing.record],
        "not_fetched": [_row_json(row) for row in found.rows if not row.standing.record],
        "totals": totals.statuses | {"requests": totals.requests, "skips": totals.skips},
        "left_out": {"less_busy": found.less_busy, "long_missing": found.long_missing},
        "dry_run": dry_run and _dry_run_json(dry_run),
    }


def _dry_run_json(dry_run: DryRun) -> Json:
    return {
        "origins": [_change_json(change) for change in dry_run.changes],
        "left_out": dry_run.left_out,
        "unchanged": dry_run.unchanged,
        "not_visited": dry_run.not_visited,
    }


def _row_json(row: Row) -> Json:
    findings = {"errors": row.errors, "warnings": row.warnings}
    counts = {"requests": row.usage.requests, "skips": row.usage.skips}
    rate = row.standing.rate
    by_spiders = {
        "failed": row.standing.failed_pages,
        "accepted_rate": rate and rate.pages_a_second,
        "spider_rules": [
            {"spiders": spiders, "site_entry": rule.entry, "site_note": rule.note}
            | {"block": rule.block, "obey": rule.obey, "delay": rule.delay}
            for rule, spiders in row.standing.exceptions.items()
        ],
    }
    return standing_row(row.standing) | findings | counts | by_spiders


def _change_json(change: Change) -> Json:
    return {
        "origin": change.origin,
        "crawler": change.crawler,
        "lost": [{"count": t.count, "example": skip_row(t.latest)} for t in change.lost],
        "stopped": change.stopped,
        "gained": change.gained,
        "paced_pages": change.pace and change.pace.pages,
        "paced_seconds": change.paced_seconds,
        "file_changed": change.newer_file is not None,
    }


def _print(found: Overview) -> None:
    if found.hosts:
        rows = [_cells(row) for row in found.rows]
        terminal.table((*_TEXTS, *_NUMBERS), rows, len(_NUMBERS), optional=("Crawler", "Delay"))
        say()
    for row in found.rows:
        if remarks := row.remarks:
            standing, fetch = row.standing, row.standing.fetch
            whose = f" for {words.crawler_name(standing.crawler)}" if row.shared else ""
            failed = (
                f"  {words.fetch_result('robots.txt', fetch)}" if standing.outage and fetch else ""
            )
            say((standing.origin, "bold"), whose, failed)
            for remark in remarks:
                say(f"  {remark}")
            say()
    totals = found.totals
    if not totals.origins:
        say(
            "No crawl is on record yet. Start one with the add-on enabled: scrapy crawl YOUR_SPIDER"
        )
    elif not found.hosts:
        say("No origin matches.")
    counts = (f"{count:,} {words.STATUSES[key].lower()}" for key, count in totals.statuses.items())
    say(f"{words.counted(totals.origins, 'origin')} on record: {', '.join(counts)}.")
    for note in (
        totals.note,
        found.subset,
        *found.left_out("see --limit and --filter", "see --all"),
    ):
        if note:
            say((note, "dim"))


def _cells(row: Row) -> list[Part]:
    standing, fetch, pace = row.standing, row.standing.fetch, row.standing.notes.pace
    status = standing.status
    if fetch and fetch.status and standing.tone in ("missing", "unreachable"):
        status += f" {fetch.status}"
    if standing.refusal:
        status += ", refusing"
    return [
        robots_url(standing.origin),
        (standing.crawler or "(no name)") if row.shared else "",
        (status, STYLES["refused" if standing.refusal else standing.tone]),
        words.local_time(fetch.at, "%Y-%m-%d %H:%M") if fetch else "",
        pace.brief if pace else "",
        words.size(fetch.size) if fetch else "",
        _findings(row.errors, "error"),
        _findings(row.warnings, "warning"),
        f"{row.usage.requests:,}",
        f"{row.usage.skips:,}",
    ]


def _findings(count: int | None, level: str) -> Part:
    return "" if count is None else (f"{count:,}", STYLES[level] if count else "dim")


def _print_dry_run(dry_run: DryRun) -> None:
    say()
    say(("Dry run: what switching on would change", "bold"))
    for change in dry_run.changes:
        say(f"  {change.origin}{dry_run.whose(change)}")
        for line in change.lines:
            say(f"    {line}")
    for note in dry_run.notes:
        say((note, "dim"))
