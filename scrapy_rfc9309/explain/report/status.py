"""Runs in words, as `status` prints them and the report shows them."""

from dataclasses import dataclass

from scrapy_rfc9309.explain.report.words import counted, crawler_name, local_time, time_and_age
from scrapy_rfc9309.origins.record import HOUR
from scrapy_rfc9309.origins.wording import duration, rate_in_words
from scrapy_rfc9309.runs import Run, Waiting, latest_runs, run_faults
from scrapy_rfc9309.stores.protocol import Store


def runs_of(store: Store, spider: str | None, now: float, *, dry_runs: bool = False) -> list[Run]:
    """Each spider's latest, or its latest dry run as each crawler. The urgent ones lead."""
    workers = [one for one in store.runs() if spider in (None, one.spider)]
    if dry_runs:
        runs = latest_runs((one for one in workers if one.dry_run), now, lambda one: one.crawler)
    else:
        runs = latest_runs(workers, now)
    return sorted(runs, key=lambda run: (run.state != "running", run.is_complete, run.spider))


@dataclass(frozen=True, slots=True)
class Status:
    run: Run

    @property
    def word(self) -> str:
        if self.run.state == "ended":
            return "complete" if self.run.is_complete else "incomplete"
        return self.run.state

    @property
    def times(self) -> str:
        run, last = self.run, self.run.last
        if run.state == "running":
            return f"Since {time_and_age(run.started, run.now)}"
        end = f"{time_and_age(last.at, run.now)}, after {duration(last.at - run.started)}"
        return f"Ended {end}: {last.close_reason}" if last.close_reason else f"Last seen {end}"

    @property
    def workers(self) -> str:
        run = self.run
        names = ", ".join(sorted({crawler_name(worker.crawler) for worker in run.workers}))
        who = run.last.worker if len(run.workers) == 1 else counted(len(run.workers), "worker")
        if 0 < (running := len(run.those("running"))) < len(run.workers):
            who += f", {running:,} still running"
        return f"{'A dry run as' if run.last.dry_run else 'As'} {names}, on {who}"

    @property
    def counts(self) -> str:
        run, skips = self.run, self.run.skips
        causes = ", ".join(f"{count:,} {cause}" for cause, count in skips.most_common())
        counts = [f"{counted(run.requests, 'request')} sent"]
        if run.pages is not None:
            counts.append(counted(run.pages, "page"))
        if run.files:
            counts.append(counted(run.files, "file"))
        counts.append(counted(run.items, "item"))
        counts.append(counted(skips.total(), "skip") + (f" ({causes})" if causes else ""))
        if run.failed:
            counts.append(counted(run.failed, "failure"))
        return ", ".join(counts)

    @property
    def faults(self) -> list[str]:
        return run_faults(self.run)

    @property
    def headlines(self) -> list[str]:
        """The faults, without the lines that give their origins."""
        return [fault for fault in self.faults if not fault.startswith(" ")]

    @property
    def rates(self) -> list[str]:
        """For the origins that refused a faster pace."""
        rates = self.run.rates.items()
        return [f"{origin} accepts about {rate_in_words(rate)}" for origin, rate in rates]

    @property
    def waiting(self) -> str | None:
        total = self.run.waiting_total
        return f"{counted(total, 'request')} waiting" if total else None


def _soon(timestamp: float, now: float) -> str:
    pattern = "%H:%M:%S" if timestamp - now < 12 * HOUR else "%Y-%m-%d %H:%M"
    return f"{local_time(timestamp, pattern)} (in {duration(timestamp - now)})"


def waiting_in_words(run: Run, waiting: Waiting) -> str:
    now, until, end = run.now, waiting.until, waiting.done_at(run.now)
    return (
        f"the spider {run.spider} has {counted(waiting.count, 'request')} waiting for this origin "
        f"({waiting.reason})"
        + (f", until {_soon(until, now)}" if until and until > now else "")
        + ("" if end is None else f", and at its pace they take {duration(end - now)}")
    )
