"""`refresh`: fetch an origin's robots.txt now, for the crawls on the store."""

import time
from collections import Counter
from typing import TYPE_CHECKING

import click

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import json_option, with_project
from scrapy_rfc9309.explain.cli.rows import standing_row
from scrapy_rfc9309.explain.cli.terminal import say
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report.standing import stored_standing

if TYPE_CHECKING:
    from scrapy_rfc9309.explain.live import Live, Refreshed


@click.command("refresh")
@click.argument("origin")
@click.option(
    "--agent",
    metavar="AGENT",
    help="The User-Agent to send.  [default: the project's, and each one on record]",
)
@with_project()
@json_option
def command(origin: str, agent: str | None, project: Project, as_json: bool) -> int:
    """Fetch an origin's robots.txt now, and store it.

    A bare host stands for http and https. Running crawls notice within a minute.
    """
    import asyncio

    from scrapy_rfc9309.explain import live

    named = inputs.origins_of(origin)
    with project.store(create=True) as store:
        origins = [one for one in named if not project.blocks(one)] or named  # then it says why not
        asks = []
        for one in origins:
            on_record = project.agents_to_refresh(store.records(one)).values()
            asks += [(one, name) for name in ([agent] if agent else on_record)]

        async def refresh_all(site: "Live") -> "list[Refreshed]":
            return await asyncio.gather(*(site.refresh(store, *ask) for ask in asks))

        results = live.run(project, refresh_all)
        standings = [stored_standing(project, store, one.record, time.time()) for one in results]
        crawlers = Counter(record.origin for one in origins for record in store.records(one))

    pairs = list(zip(results, standings, strict=True))
    if as_json:
        terminal.print_json([standing_row(now) | {"changed": one.changed} for one, now in pairs])
    else:
        for (record, changed), standing in pairs:
            title = terminal.title(record, named=crawlers[record.origin] > 1)
            change = {True: "changed", False: "unchanged", None: ""}[changed]
            terminal.fetch_line(title, record.last_attempt, change)
            for remark in standing.remarks():
                say(f"  {remark}")
    return 0 if all(one.record.last_attempt.good for one in results) else 1
