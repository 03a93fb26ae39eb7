"""`history`: an origin's versions, and what each changed."""

import time
from dataclasses import asdict

import click

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import json_option, with_project
from scrapy_rfc9309.explain.cli.rows import Json, fetch_row, record_row
from scrapy_rfc9309.explain.cli.terminal import STYLES, say
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.versions import Version, versions_of
from scrapy_rfc9309.origins.urls import robots_url


@click.command("history")
@click.argument("origin")
@with_project()
@json_option
def command(origin: str, project: Project, as_json: bool) -> None:
    """Show how an origin's robots.txt has changed.

    Lists the stored versions, oldest first. A bare host stands for http and https.
    """
    now = time.time()
    origins = inputs.origins_of(origin)
    with project.store() as opened:
        records = [record for one in origins for record in opened.records(one)]
        if not records:
            raise Problem(f"nothing is on record for {' or '.join(origins)}")
        if as_json:
            terminal.print_json(
                [
                    record_row(project.policy, record, now)
                    | {
                        "versions": [
                            _row(one) for one in versions_of(opened, record.origin, record.crawler)
                        ]
                    }
                    for record in records
                ]
            )
            return
        for record in records:
            if record is not records[0]:
                say()
            say((robots_url(record.origin), "bold"))
            for version in versions_of(opened, record.origin, record.crawler):
                _print_version(version)
            say()
            say(f"Last checked {words.time_and_age(record.last_attempt.at, now)}.")
            if outage := words.outage(project.policy, record, now):
                say((outage, "yellow"))


def _row(version: Version) -> Json:
    diff = [asdict(line) for hunk in version.hunks for line in hunk]
    return fetch_row(version.fetch) | {"diff": diff}


def _print_version(version: Version) -> None:
    say()
    terminal.fetch_line(words.local_time(version.fetch.at), version.fetch, version.summary)
    for index, hunk in enumerate(() if version.before is None else version.hunks):
        if index:
            say((f"{'...':>9}", "dim"))
        for line in hunk:
            terminal.file_line(line.line, line.text, line.sign, STYLES[line.change])
