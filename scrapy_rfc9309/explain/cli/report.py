"""`report`: every origin's robots.txt, in the terminal or as one HTML file."""

import time
from pathlib import Path

import click

from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import json_option, with_project
from scrapy_rfc9309.explain.cli.rows import Json, record_row
from scrapy_rfc9309.explain.cli.terminal import STYLES, Part, say
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.overview import FIRST_HOSTS, Filter, Overview, Row, overview
from scrapy_rfc9309.origins.policy import Policy
from scrapy_rfc9309.origins.urls import robots_url
from scrapy_rfc9309.origins.wording import failure

_HEADERS = ("robots.txt", "Status", "Checked", "Size", "Errors", "Warnings", "Requests", "Skips")


@click.command("report")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="PATH",
    help="Write one self-contained page, with each file and its versions.",
)
@click.option("--filter", "text", default="", metavar="TEXT", help="Only origins with this text.")
@click.option(
    "--outcome", type=click.Choice(list(words.OUTCOMES)), help="Only origins with this last fetch."
)
@click.option("--all", "long_missing", is_flag=True, help="Include origins not found for 30 days.")
@click.option(
    "--limit",
    type=click.IntRange(min=0),
    metavar="N",
    help="Hosts to list; 0 for all.  [default: 20; 500 with --html]",
)
@with_project()
@json_option
def command(
    html: Path | None,
    text: str,
    outcome: str | None,
    long_missing: bool,
    limit: int | None,
    project: Project,
    as_json: bool,
) -> None:
    """Show each origin's robots.txt, busiest hosts first."""
    if html == Path("-"):
        raise Problem("--html writes a file: give its path")
    now = time.time()
    wanted = Filter(text, outcome, long_missing)
    with project.store() as opened:
        if html:
            from scrapy_rfc9309.explain.web import pages

            if html.resolve() == Path(opened.name).resolve():
                raise Problem(f"{html} is the store: give --html another path")
            found = overview(opened, wanted, pages.LISTED_HOSTS if limit is None else limit, now)
            _write(html, pages.report_file(project, opened, found, wanted, now))
        else:
            found = overview(opened, wanted, FIRST_HOSTS if limit is None else limit, now)

    if as_json:
        terminal.print_json(_json(project.policy, found, now))
    elif html:
        listed, total = len(found.rows), words.counted(found.outcomes.total(), "origin")
        say(f"Wrote {html}, which lists {listed:,} of {total}.")
    else:
        _print(project.policy, found, now)


def _write(path: Path, page: str) -> None:
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise Problem(f"cannot write {path}: {error.strerror}") from None


def _json(policy: Policy, found: Overview, now: float) -> Json:
    return {
        "origins": [
            record_row(policy, row.record, now)
            | {"errors": row.errors, "warnings": row.warnings}
            | {"requests": row.requests, "skips": row.skips}
            for row in found.rows
        ],
        "totals": {outcome: found.outcomes[outcome] for outcome in words.OUTCOMES}
        | {"requests": found.requests, "skips": found.skips},
        "left_out": {"less_busy": found.less_busy, "long_missing": found.long_missing},
    }


def _print(policy: Policy, found: Overview, now: float) -> None:
    if found.hosts:
        terminal.table(_HEADERS, [_cells(row) for row in found.rows], numbers=5)
        say()
    for row in found.rows:
        if outage := words.outage(policy, row.record, now):
            say((row.record.origin, "bold"), f"  {failure(row.record.last_attempt)}")
            say(f"  {outage}")
            say()
    if found.outcomes and not found.hosts:
        say("No origin matches.")
    counts = (f"{found.outcomes[key]:,} {word.lower()}" for key, word in words.OUTCOMES.items())
    say(f"{words.counted(found.outcomes.total(), 'origin')} on record: {', '.join(counts)}.")
    for note in found.left_out("see --limit and --filter", "see --all"):
        say((note, "dim"))


def _cells(row: Row) -> list[Part]:
    fetch = row.record.last_attempt
    status = words.OUTCOMES[fetch.outcome]
    if fetch.status and fetch.outcome != "fetched":
        status += f" {fetch.status}"
    return [
        robots_url(row.record.origin),
        (status, STYLES[fetch.outcome]),
        words.local_time(fetch.at, "%Y-%m-%d %H:%M"),
        words.size(fetch.size),
        _findings(row.errors, "error"),
        _findings(row.warnings, "warning"),
        f"{row.requests:,}",
        f"{row.skips:,}",
    ]


def _findings(count: int | None, level: str) -> Part:
    return "" if count is None else (f"{count:,}", STYLES[level] if count else "dim")
