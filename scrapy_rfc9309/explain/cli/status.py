"""`status`: each spider's latest run, what it waits for, and whether it was complete."""

import time
from dataclasses import asdict

import click

from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import json_option, with_project
from scrapy_rfc9309.explain.cli.rows import Json, time_or_none, waiting_row
from scrapy_rfc9309.explain.cli.terminal import say
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report.status import Status, runs_of
from scrapy_rfc9309.origins.wording import iso_time
from scrapy_rfc9309.runs import Run, WorkerRun
from scrapy_rfc9309.stores.protocol import Store


@click.command("status")
@click.option(
    "--fail-if-incomplete",
    is_flag=True,
    help="Exit with 1 if a latest run was killed or missed pages, and with 2 if there is none.",
)
@with_project(spider_filters=True)
@json_option
def command(fail_if_incomplete: bool, project: Project, as_json: bool) -> int:
    """Show each spider's latest run, and what waits in it."""
    with project.store() as store:
        runs, nothing = runs_of(store, project.spider, time.time()), no_run(store, project.spider)
    if not runs and (fail_if_incomplete or project.spider):
        raise Problem(nothing)
    if as_json:
        terminal.print_json([_json(run) for run in runs])
    elif not runs:
        say("No run is on record.")
    else:
        for index, run in enumerate(runs):
            if index:
                say()
            _print(Status(run))
    return int(fail_if_incomplete and not all(run.is_complete for run in runs))


def no_run(store: Store, spider: str | None) -> str:
    return f"no run {f'of the spider {spider} ' if spider else ''}is on record in {store.name}"


def _print(status: Status) -> None:
    say((f"{status.run.spider}  ", "bold"), terminal.verdict_part(status.word))
    for line in (status.times, status.workers, status.counts):
        say(f"  {line}")
    for fault in status.faults:
        say((f"  {fault}", "none" if fault.startswith(" ") else "red"))
    if status.waiting:
        say(f"  {status.waiting}")
        say()
        headers = ("Origin", "Why", "Until", "The queue takes", "Waiting")
        terminal.table(headers, list(status.waiting_rows()), 1, optional=headers[2:4])


def _json(run: Run) -> Json:
    is_over = run.state != "running"
    return {
        "spider": run.spider,
        "state": run.state,
        "complete": run.is_complete,
        "started_at": iso_time(run.started),
        "ended_at": time_or_none(run.last.at if is_over else None),
        "close_reason": run.last.close_reason if is_over else None,
        "requests": sum(worker.requests for worker in run.workers),
        "items": sum(worker.items for worker in run.workers),
        "skips": run.skips,
        "faults": [fault for fault in Status(run).faults if not fault.startswith(" ")],
        "missed": run.missed,
        "losses": [asdict(loss) for loss in run.losses],
        "waiting": run.waiting_total,
        "origins": [waiting_row(one, run.now) for one in run.waiting],
        "workers": [_worker_json(worker, run.now) for worker in run.workers],
    }


def _worker_json(worker: WorkerRun, now: float) -> Json:
    return {
        "run": worker.id,
        "worker": worker.worker,
        "crawler": worker.crawler,
        "dry_run": worker.dry_run,
        "state": worker.state(now),
        "started_at": iso_time(worker.started),
        "updated_at": iso_time(worker.at),
        "close_reason": worker.close_reason,
        "requests": worker.requests,
        "left": worker.left,
    }
