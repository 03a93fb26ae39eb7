"""Runs and refusals in words, as `status` prints them and the report shows them."""

from collections.abc import Iterator
from dataclasses import dataclass

from scrapy_rfc9309.explain.report.words import counted, crawler_name, local_time, time_and_age
from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import HOUR, MINUTE
from scrapy_rfc9309.origins.wording import duration
from scrapy_rfc9309.runs import Run, Waiting, latest_runs, run_faults
from scrapy_rfc9309.stores.protocol import Store

ORIGINS_SHOWN = 10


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

    def waiting_rows(self) -> Iterator[tuple[str, str, str, str, str]]:
        """The origin, why, until when, how long its queue will take, and how many wait."""
        now = self.run.now
        for one in self._waiting_shown():
            until, end = one.until, one.done_at(now)
            yield (
                one.origin,
                one.reason,
                _soon(until, now) if until and until > now else "",
                "" if end is None else f"{duration(end - now)}, at {one.gap:g} s apart",
                f"{one.count:,}",
            )

    @property
    def waiting_left_out(self) -> str | None:
        rest = self.run.waiting_total - sum(one.count for one in self._waiting_shown())
        is_cut = len(self.run.waiting) > ORIGINS_SHOWN
        return f"{counted(rest, 'more request')} waiting for other origins" if is_cut else None

    def _waiting_shown(self) -> list[Waiting]:
        """Longest first. Where not all fit, those that are only paced give way."""
        waiting = self.run.waiting
        shown = sorted(waiting, key=lambda one: one.reason == "paced")[:ORIGINS_SHOWN]
        return [one for one in waiting if one in shown]


def rate_in_words(pages_a_second: float) -> str:
    rate, unit = pages_a_second, "second"
    if rate < 1:
        rate, unit = rate * MINUTE, "minute"
    number = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
    return f"{number} page{'' if number == '1' else 's'} a {unit}"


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


def refusal_in_words(refusal: Pause, now: float) -> str:
    began = f"Its pages have answered {refusal.answer} since {local_time(refusal.since)}."
    last = time_and_age(refusal.at, now)
    if refusal.state == "denied":
        return f"{began} Crawls do not slow down for that. Last noted {last}."
    if refusal.state == "given_up":
        return f"{began} A crawl gave the site up at {last}."
    if refusal.until > now:
        return (
            f"{began} Crawls pause until {_soon(refusal.until, now)}, and then try one page. "
            f"That is pause {refusal.pauses or 1} in a row."
        )
    return f"{began} The last pause ended at {local_time(refusal.until)}, and no page came since."
