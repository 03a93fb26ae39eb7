"""`refresh`: fetch an origin's robots.txt now, for every crawl on the store."""

import time
from typing import TYPE_CHECKING

import click

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import AGENT_DEFAULT, json_option, with_project
from scrapy_rfc9309.explain.cli.rows import record_row
from scrapy_rfc9309.explain.cli.terminal import say
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.copies import newest_record
from scrapy_rfc9309.origins.record import Record
from scrapy_rfc9309.origins.urls import robots_url

if TYPE_CHECKING:
    from scrapy_rfc9309.explain.live import Live


@click.command("refresh")
@click.argument("origin")
@click.option("--agent", metavar="AGENT", help=f"The User-Agent to send.  {AGENT_DEFAULT}")
@with_project()
@json_option
def command(origin: str, agent: str | None, project: Project, as_json: bool) -> int:
    """Fetch an origin's robots.txt now, and store it.

    A bare host stands for http and https. Running crawls notice within a minute.
    """
    import asyncio

    from scrapy_rfc9309.explain import live

    origins = inputs.origins_of(origin)
    with project.store(create=True) as opened:

        async def refresh_all(site: "Live") -> list[Record]:
            return await asyncio.gather(*(site.refresh(opened, one, agent) for one in origins))

        earlier = [
            record.last_good if record else None
            for record in (newest_record(opened, one) for one in origins)
        ]
        records = live.run(project, refresh_all)

    now = time.time()
    changes = [
        record.last_attempt.differs_from(before) if before and record.last_attempt.good else None
        for record, before in zip(records, earlier, strict=True)
    ]
    results = list(zip(records, changes, strict=True))
    if as_json:
        rows = [record_row(project.policy, r, now) | {"changed": changed} for r, changed in results]
        terminal.print_json(rows)
    else:
        for record, changed in results:
            _print(record, changed, words.outage(project.policy, record, now))
    return 0 if all(record.last_attempt.good for record in records) else 1


def _print(record: Record, changed: bool | None, outage: str | None) -> None:
    change = {True: "changed", False: "unchanged", None: ""}[changed]
    terminal.fetch_line(robots_url(record.origin), record.last_attempt, change)
    if outage:
        say(f"  {outage}")
