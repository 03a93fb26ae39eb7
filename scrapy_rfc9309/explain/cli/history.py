"""`history`: an origin's versions, and what each changed."""

import sys
import time
from collections import Counter
from dataclasses import asdict

import click

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import json_option, with_project
from scrapy_rfc9309.explain.cli.rows import Json, fetch_row, standing_row
from scrapy_rfc9309.explain.cli.terminal import STYLES, say
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.standing import stored_standing
from scrapy_rfc9309.explain.report.versions import Version, versions_of
from scrapy_rfc9309.origins.record import Record
from scrapy_rfc9309.origins.wording import printable, quoted
from scrapy_rfc9309.robots import SIZE_LIMIT, product_token
from scrapy_rfc9309.stores.protocol import Store


@click.command("history")
@click.argument("origin")
@click.option("--agent", metavar="AGENT", help="Only what this crawler was sent.")
@click.option("--show", metavar="VERSION", help="Write the exact bytes of this version.")
@with_project()
@json_option
def command(
    origin: str, agent: str | None, show: str | None, project: Project, as_json: bool
) -> None:
    """Show how an origin's robots.txt has changed.

    Lists the stored versions, oldest first. A bare host stands for http and https.
    """
    if show is not None and as_json:
        raise Problem("--show writes the file itself, so it takes no --json")
    origins = inputs.origins_of(origin)
    with project.store() as store:
        everyone = [record for one in origins for record in store.records(one)]
        records = [one for one in everyone if not agent or one.crawler == product_token(agent)]
        if not records:
            whose = f" as {quoted(agent)}" if agent else ""
            raise Problem(f"nothing is on record for {' or '.join(origins)}{whose}")
        if show is not None:
            _write(_body(store, records, show))
        elif as_json:
            terminal.print_json([_json(project, store, record) for record in records])
        else:
            crawlers = Counter(record.origin for record in everyone)
            for record in records:
                if record is not records[0]:
                    say()
                say((terminal.title(record, named=crawlers[record.origin] > 1), "bold"))
                _print(project, store, record)


def _body(store: Store, records: list[Record], typed: str) -> bytes:
    origins = {
        fetch.version: record.origin
        for record in records
        for fetch in store.versions(record.origin, record.crawler)
        if fetch.version and fetch.version.startswith(typed.strip().lower())
    }
    if len(origins) > 1:
        raise Problem(f"{quoted(typed)} is the start of several versions: {', '.join(origins)}")
    for version, origin in origins.items():
        if (body := store.body(origin, version)) is not None:
            return body
    raise Problem(f"no version {quoted(typed)} is kept; without --show, this lists those that are")


def _write(body: bytes) -> None:
    if sys.stdout.isatty():
        lines = body.decode(errors="backslashreplace").removesuffix("\n").split("\n")
        click.echo("\n".join(map(printable, lines)))
    else:
        click.echo(body, nl=False)
    if len(body) > SIZE_LIMIT:
        click.echo("The site's file went on. Only its first 500 KiB were fetched.", err=True)


def _json(project: Project, store: Store, record: Record) -> Json:
    versions = [
        fetch_row(version.fetch) | {"diff": [asdict(line) for h in version.hunks for line in h]}
        for version in versions_of(store, record.origin, record.crawler)
    ]
    standing = stored_standing(project, store, record, time.time())
    return standing_row(standing) | {"versions": versions}


def _print(project: Project, store: Store, record: Record) -> None:
    now = time.time()
    for version in versions_of(store, record.origin, record.crawler):
        _print_version(version)
    say()
    say(f"Last checked {words.time_and_age(record.last_attempt.at, now)}.")
    for remark in stored_standing(project, store, record, now).remarks():
        say((remark, "yellow"))


def _print_version(version: Version) -> None:
    fetch = version.fetch
    say()
    name = f"version {fetch.version}" if fetch.version else ""
    terminal.fetch_line(words.local_time(fetch.at), fetch, name, version.summary)
    for index, hunk in enumerate(version.hunks if version.before else ()):
        if index:
            terminal.gap_line()
        for line in hunk:
            terminal.file_line(line.line, line.text, line.sign, STYLES[line.change])
