"""`runs`: each spider's runs over time, and what happened to the sites in each."""

import time

import click

from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import json_option, with_project
from scrapy_rfc9309.explain.cli.rows import Json, time_or_none
from scrapy_rfc9309.explain.cli.status import COUNT_HEADERS, count_cells, no_run
from scrapy_rfc9309.explain.cli.terminal import Part, say
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report.run_history import ChangeCause, RunRow, run_history
from scrapy_rfc9309.explain.report.status import Status
from scrapy_rfc9309.explain.report.words import counted, local_time
from scrapy_rfc9309.origins.wording import duration, iso_time
from scrapy_rfc9309.runs import stop_faults

_CAUSES_SHOWN = 3


@click.command("runs")
@with_project(spider_filters=True)
@json_option
def command(project: Project, as_json: bool) -> None:
    """List each spider's runs, and why their numbers changed."""
    with project.store() as store:
        history = run_history(store, project.spider, time.time())
    if project.spider and not history:
        raise Problem(no_run(store, project.spider))
    if as_json:
        terminal.print_json([_json(row) for rows in history.values() for row in rows])
        return
    if not history:
        say("No run is on record.")
    for index, (spider, rows) in enumerate(history.items()):
        if index:
            say()
        say((spider, "bold"))
        headers = ("Started", "Took", "State", *COUNT_HEADERS)
        cells = [_cells(row) for row in rows]
        terminal.table(headers, cells, len(COUNT_HEADERS), remarks=[_remark(row) for row in rows])


def _cells(row: RunRow) -> list[Part]:
    took = duration((row.ended or row.run.now) - row.started)
    return [local_time(row.started), took, terminal.verdict_part(row.word), *count_cells(row.run)]


def _remark(row: RunRow) -> str:
    remarks = [f"{cause.origin}: {cause.words}" for cause in row.causes[:_CAUSES_SHOWN]]
    if len(row.causes) > _CAUSES_SHOWN:
        remarks.append(counted(len(row.causes) - _CAUSES_SHOWN, "more cause"))
    remarks += stop_faults(row.run)
    if row.run.last.earlier_parts:
        remarks.append("Resumed from JOBDIR")
    if row.run.last.dry_run:
        remarks.append("A dry run")
    return "; ".join(remarks)


def _json(row: RunRow) -> Json:
    run = row.run
    return {
        "spider": run.spider,
        "state": run.state,
        "complete": run.is_complete,
        "dry_run": run.last.dry_run,
        "started_at": iso_time(row.started),
        "ended_at": time_or_none(row.ended),
        "close_reason": None if row.ended is None else run.last.close_reason,
        "pages": row.pages,
        "items": row.items,
        "skips": row.skips,
        "failures": row.failures,
        "faults": Status(run).headlines,
        "causes": [_cause_json(cause) for cause in row.causes],
    }


def _cause_json(cause: ChangeCause) -> Json:
    return {
        "kind": cause.kind,
        "origin": cause.origin,
        "words": cause.words,
        "pages": cause.pages,
        "old_version": cause.old_version,
        "new_version": cause.new_version,
    }
