"""`status`: each spider's latest run, what it waits for, and whether it was complete."""

import re
import time
from dataclasses import asdict, dataclass

import click

from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import json_option, time_option, with_project
from scrapy_rfc9309.explain.cli.rows import Json, time_or_none, waiting_row
from scrapy_rfc9309.explain.cli.terminal import Part, say
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.inputs import trimmed
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report.status import Status, runs_of
from scrapy_rfc9309.explain.report.waiting import waiting_table
from scrapy_rfc9309.explain.report.words import counted, local_time
from scrapy_rfc9309.origins.wording import duration, iso_time
from scrapy_rfc9309.runs import Run, WorkerRun
from scrapy_rfc9309.stores.protocol import Store

COUNT_HEADERS = ("Pages", "Items", "Skips", "Failures")


@dataclass(frozen=True, slots=True)
class _Tolerance:
    amount: float
    is_percent: bool

    def covers(self, run: Run) -> bool:
        if run.has_uncounted_losses:
            return False
        lost = run.missed.total()
        if not self.is_percent:
            return lost <= self.amount
        pages = run.requests if run.pages_of_job is None else run.pages_of_job
        # Each by itself, or a page's many images would outweigh the pages that were lost.
        shares = (pages, lost - run.files_missed), (run.files, run.files_missed)
        return all(100 * missed <= self.amount * (got + missed) for got, missed in shares)


def _tolerance(typed: str) -> _Tolerance:
    text = trimmed(typed)
    if re.fullmatch(r"[0-9]+", text):
        return _Tolerance(int(text), is_percent=False)
    percent = re.fullmatch(r"([0-9]*\.?[0-9]+) ?%", text)
    if not percent or float(percent[1]) > 100:
        raise ValueError("give a number of pages, such as 20, or a share up to 100%, such as 2%.")
    return _Tolerance(float(percent[1]), is_percent=True)


@click.command("status")
@click.option(
    "--fail-if-incomplete",
    is_flag=True,
    help="Exit with 1 if a latest run was killed or missed pages, and with 2 if there is none.",
)
@click.option(
    "--tolerate",
    type=_tolerance,
    metavar="LOSSES",
    help="The same check, which lets so many lost pages pass: 20, or 2%.",
)
@time_option("--since", help="The same check, which also fails if a latest run is older: 2h, 1d.")
@with_project(spider_filters=True, sure_of_store=True)
@json_option
def command(
    fail_if_incomplete: bool,
    tolerate: _Tolerance | None,
    since: float | None,
    project: Project,
    as_json: bool,
) -> int:
    """Show each spider's latest run, and what waits in it."""
    is_check = fail_if_incomplete or tolerate is not None or since is not None
    with project.store() as store:
        runs, nothing = runs_of(store, project.spider, time.time()), no_run(store, project.spider)
    if not runs and (is_check or project.spider):
        raise Problem(nothing)
    checks = [_Check(run, tolerate, since) for run in runs]
    if as_json:
        terminal.print_json([_json(check) for check in checks])
    elif not runs:
        say("No run is on record.")
    elif len(runs) == 1:
        _print(checks[0])
    else:
        _print_several(checks)
    return int(is_check and not all(check.passes for check in checks))


@dataclass(frozen=True, slots=True)
class _Check:
    run: Run
    tolerance: _Tolerance | None
    since: float | None

    @property
    def is_tolerated(self) -> bool:
        return bool(self.run.missed and self.tolerance and self.tolerance.covers(self.run))

    @property
    def is_too_old(self) -> bool:
        is_over = self.run.state != "running"
        return is_over and self.since is not None and self.run.last.at < self.since

    @property
    def passes(self) -> bool:
        return (self.run.is_complete or self.is_tolerated) and not self.is_too_old


def no_run(store: Store, spider: str | None) -> str:
    return f"no run {f'of the spider {spider} ' if spider else ''}is on record in {store.name}"


def count_cells(run: Run) -> list[str]:
    """Under COUNT_HEADERS. A run from before pages were counted has no failures on record."""
    pages, failures = ("?", "?") if run.pages is None else (f"{run.pages:,}", f"{run.failed:,}")
    return [pages, f"{run.items:,}", f"{run.skips.total():,}", failures]


def _print_several(checks: list[_Check]) -> None:
    rows = [_row(check.run) for check in checks]
    terminal.table(("Spider", "State", "When", *COUNT_HEADERS), rows, len(COUNT_HEADERS))
    for check in checks:
        run = check.run
        if check.is_too_old or not run.is_complete or run.waiting_total or run.rates:
            say()
            say((run.spider, "bold"))
            _print_trouble(check)


def _row(run: Run) -> list[Part]:
    when = f"{duration(run.now - run.last.at)} ago"
    if run.state == "running":
        when = f"for {duration(run.now - run.started)}"
    return [run.spider, terminal.verdict_part(Status(run).word), when, *count_cells(run)]


def _print(check: _Check) -> None:
    status = Status(check.run)
    say((f"{status.run.spider}  ", "bold"), terminal.verdict_part(status.word))
    for line in (status.times, status.workers, status.counts):
        say(f"  {line}")
    _print_trouble(check)


def _print_trouble(check: _Check) -> None:
    run, status = check.run, Status(check.run)
    if check.since is not None and check.is_too_old:
        say((f"  It is too old: no run is on record since {local_time(check.since)}", "red"))
    for fault in status.faults:
        say((f"  {fault}", "none" if fault.startswith(" ") else "red"))
    if run.missed and run.last.earlier_parts:
        earlier = counted(len(run.last.earlier_parts), "earlier part")
        say(f"  That includes the job's {earlier}")
    if check.is_tolerated:
        say("  That is within --tolerate")
    for rate in status.rates:
        say(f"  {rate}")
    if status.waiting:
        say(f"  {status.waiting}")
        say()
        headers = ("Origin", "Why", "Until", "The queue takes", "Waiting")
        table = waiting_table(run)
        terminal.table(headers, table.rows, 1, optional=headers[2:4])
        if table.left_out:
            say(table.left_out)


def _json(check: _Check) -> Json:
    run = check.run
    is_over = run.state != "running"
    return {
        "spider": run.spider,
        "state": run.state,
        "complete": run.is_complete,
        "passes": check.passes,
        "started_at": iso_time(run.started),
        "ended_at": time_or_none(run.last.at if is_over else None),
        "close_reason": run.last.close_reason if is_over else None,
        "requests": run.requests,
        "pages": run.pages,
        "files": run.files,
        "items": run.items,
        "skips": run.skips,
        "failures": run.failed,
        "faults": Status(run).headlines,
        "missed": run.missed,
        "losses": [asdict(loss) for loss in run.losses],
        "rates": run.rates,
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
