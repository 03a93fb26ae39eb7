"""What a crawl records of itself, and how the workers of a fleet add up to one run."""

import os
import socket
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Literal

from scrapy_rfc9309.origins.close_reason import REFUSING, UNREACHABLE
from scrapy_rfc9309.origins.wording import duration, printable

ORIGINS_KEPT = 50  # in each of a run's lists
SILENT_FOR = 30.0  # seconds without an update, after which a worker counts as killed

_LOSSES = {
    "unreachable": "not fetched, as robots.txt was unreachable",
    "refusing": "not fetched, as the site went on refusing",
    "failed": "failed",
    "denied": "denied by the site",
    "closed": "still waiting when the crawl closed",
    "newly_forbidden": "skipped that the site's earlier rules allowed",
}
_LINES_OF_A_LOSS = 5
# Any other close reason says that the crawl was cut short, even if nothing was left queued.
_ORDERLY_ENDS = (
    "finished",
    # It ran out of work, and what it lost is counted.
    UNREACHABLE,
    REFUSING,
    "robotstxt_denied",
    # It reached a size that the user chose.
    "closespider_itemcount",
    "closespider_pagecount",
    "closespider_timeout",
)

State = Literal["running", "ended", "killed"]


@dataclass(frozen=True, slots=True)
class Waiting:
    """The requests that wait for one origin."""

    origin: str
    reason: str  # such as "paused: HTTP 429"
    own: int = 0  # in this worker alone
    shared: int = 0  # in the queue that it shares with others
    until: float | None = None
    gap: float = 0.0

    @property
    def count(self) -> int:
        return self.own + self.shared

    def done_at(self, now: float) -> float | None:
        """When the last request goes out at the origin's pace, if it has one."""
        return max(self.until or now, now) + (self.count - 1) * self.gap if self.gap else None


@dataclass(frozen=True, slots=True)
class Loss:
    """Pages of one origin that a complete run would have fetched, all lost in the same way."""

    origin: str
    cause: str  # a skip's, `denied` or `newly_forbidden`
    count: int
    detail: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkerRun:
    """One process's part in a run."""

    id: str
    spider: str
    crawler: str
    host: str
    pid: int
    pid_space: str = ""  # see `pid_space`
    queue: str = ""  # the name of the queue that it shares with others
    dry_run: bool = False
    started: float
    at: float  # the last update, or the end
    close_reason: str | None = None
    requests: int = 0
    # The spider's pages that came with a usable answer. Format 3 did not count them.
    pages: int | None = None
    origins: dict[str, int] = field(default_factory=dict)  # the busiest, with their pages
    failed: int = 0  # its `failed` records, which include the 401s and 403s that are no loss
    items: int = 0
    skips: dict[str, int] = field(default_factory=dict)  # by cause
    # By the cause of the loss. This and `losses` cover the earlier parts of a resumed job too.
    missed: dict[str, int] = field(default_factory=dict)
    losses: tuple[Loss, ...] = ()  # the largest
    files: int = 0  # the media files that came, in the earlier parts too
    files_missed: int = 0  # how many of `missed` are media files
    waiting_own: int = 0
    waiting_shared: int = 0
    waiting: tuple[Waiting, ...] = ()  # the longest queues
    left: int = 0  # requests in the scheduler at the close
    # The pages a second that this worker found an origin to accept, for those that refused more.
    rates: dict[str, float] = field(default_factory=dict)
    # The runs that used its JOBDIR before it: their ids, each with its pages.
    earlier_parts: dict[str, int] = field(default_factory=dict)
    follows_kill: bool = False  # one of those was killed, and Scrapy then loses queued requests
    superseded: bool = False  # by later runs, so that stores no longer list it

    @property
    def worker(self) -> str:
        return f"{self.host}:{self.pid}"

    @property
    def left_work(self) -> bool:
        """Whether it closed before the crawl's end."""
        is_stopped_worker = self.queue and self.close_reason == "shutdown"  # as a fleet is ended
        return bool(self.left) or not (self.close_reason in _ORDERLY_ENDS or is_stopped_worker)

    def state(self, now: float) -> State:
        if self.close_reason is not None:
            return "ended"
        return "killed" if now - self.at > SILENT_FOR or self._is_gone() else "running"

    def _is_gone(self) -> bool:
        """On the worker's own machine, there is no need to wait for its silence."""
        if not self.pid_space or self.pid_space != pid_space():
            return False
        try:
            os.kill(self.pid, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False


@cache
def pid_space() -> str:
    """The same for processes that can see each other's ids. Empty where asking would kill."""
    if os.name != "posix":
        return ""
    with suppress(OSError):  # containers may share a host name
        boot = Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()}"
    return socket.gethostname()


@dataclass(frozen=True, slots=True)
class Run:
    """The workers of one spider whose times overlap, as of `now`."""

    workers: tuple[WorkerRun, ...]  # in the order of their starts
    now: float

    @property
    def spider(self) -> str:
        return self.workers[0].spider

    @property
    def ids(self) -> set[str]:
        """With those of a resumed job's earlier parts."""
        earlier = {part for worker in self.workers for part in worker.earlier_parts}
        return earlier | {worker.id for worker in self.workers}

    @property
    def started(self) -> float:
        return self.workers[0].started

    @property
    def last(self) -> WorkerRun:
        return max(self.workers, key=lambda worker: worker.at)

    def those(self, state: State) -> list[WorkerRun]:
        return [worker for worker in self.workers if worker.state(self.now) == state]

    @property
    def state(self) -> State:
        return "running" if self.those("running") else "killed" if self.those("killed") else "ended"

    @property
    def pages(self) -> int | None:
        counts = [worker.pages for worker in self.workers if worker.pages is not None]
        return sum(counts) if len(counts) == len(self.workers) else None

    @property
    def pages_of_job(self) -> int | None:
        """With those of a resumed job's earlier parts."""
        if self.pages is None:
            return None
        return self.pages + sum(sum(worker.earlier_parts.values()) for worker in self.workers)

    @property
    def files(self) -> int:
        return sum(worker.files for worker in self.workers)

    @property
    def files_missed(self) -> int:
        return sum(worker.files_missed for worker in self.workers)

    @property
    def requests(self) -> int:
        return sum(worker.requests for worker in self.workers)

    @property
    def items(self) -> int:
        return sum(worker.items for worker in self.workers)

    @property
    def failed(self) -> int:
        return sum(worker.failed for worker in self.workers)

    @property
    def rates(self) -> dict[str, float]:
        """The pages a second that origins accept. Each worker has found its own share."""
        rates: defaultdict[str, float] = defaultdict(float)
        for worker in self.those("running") or self._last_together():
            for origin, rate in worker.rates.items():
                rates[origin] += rate
        return dict(sorted(rates.items()))

    def _last_together(self) -> list[WorkerRun]:
        """Leaves out a worker that another has replaced, whose share would count twice."""
        return [worker for worker in self.workers if worker.at >= self.workers[-1].started]

    @property
    def skips(self) -> Counter[str]:
        return sum((Counter(worker.skips) for worker in self.workers), Counter())

    @property
    def missed(self) -> Counter[str]:
        return sum((Counter(worker.missed) for worker in self.workers), Counter())

    @property
    def losses(self) -> list[Loss]:
        """Largest first."""
        counts: Counter[tuple[str, str, str]] = Counter()
        for worker in self.workers:
            for loss in worker.losses:
                counts[loss.origin, loss.cause, loss.detail] += loss.count
        return largest_losses(counts)

    @property
    def closed_early(self) -> list[WorkerRun]:
        """Those that left work undone. Of a shared queue, only the last to leave can."""
        last_on = {worker.queue: worker for worker in sorted(self.workers, key=lambda w: w.at)}
        return [
            worker
            for worker in self.those("ended")
            if worker.left_work
            and (not worker.queue or (last_on[worker.queue] is worker and self.state != "running"))
        ]

    @property
    def got_no_page(self) -> bool:
        return self.state == "ended" and self.pages_of_job == 0

    @property
    def follows_kill(self) -> bool:
        return any(worker.follows_kill for worker in self.workers)

    @property
    def has_uncounted_losses(self) -> bool:
        """Whether it may have lost any number of pages, beyond those in `missed`."""
        was_cut_short = self.closed_early or self.those("killed") or self.follows_kill
        return bool(was_cut_short) or self.got_no_page

    @property
    def is_complete(self) -> bool:
        """So far, if it is running."""
        return not (self.missed or self.has_uncounted_losses)

    def _running_newest_last(self) -> list[WorkerRun]:
        return sorted(self.those("running"), key=lambda worker: worker.at)

    @property
    def waiting_total(self) -> int:
        running = self._running_newest_last()
        shared = {worker.queue: worker.waiting_shared for worker in running}
        total = sum(shared.values()) + sum(worker.waiting_own for worker in running)
        return max(total, sum(one.count for one in self.waiting))

    @property
    def waiting(self) -> list[Waiting]:
        """Longest first. A shared queue counts once, as it was last seen."""
        own: Counter[str] = Counter()
        shared: defaultdict[str, dict[str, int]] = defaultdict(dict)
        newest = {}
        for worker in self._running_newest_last():
            for one in worker.waiting:
                own[one.origin] += one.own
                shared[one.origin][worker.queue] = one.shared
                newest[one.origin] = one
        added = (
            replace(one, own=own[origin], shared=sum(shared[origin].values()))
            for origin, one in newest.items()
        )
        return sorted(added, key=lambda one: (-one.count, one.origin))


def largest_losses(counts: Counter[tuple[str, str, str]], most: int | None = None) -> list[Loss]:
    """From the numbers of pages by origin, cause and detail."""
    return [
        Loss(origin, cause, count, detail)
        for (origin, cause, detail), count in counts.most_common(most)
    ]


def runs_in(workers: Iterable[WorkerRun], now: float) -> list[Run]:
    """One spider's, oldest first."""
    groups: list[list[WorkerRun]] = []
    end = 0.0
    for worker in sorted(workers, key=lambda worker: worker.started):
        if not groups or worker.started > end:
            groups.append([])
        groups[-1].append(worker)
        end = max(end, float("inf") if worker.state(now) == "running" else worker.at)
    return [Run(tuple(group), now) for group in groups]


def latest_runs(
    workers: Iterable[WorkerRun],
    now: float,
    apart: Callable[[WorkerRun], Hashable] = lambda worker: None,
) -> list[Run]:
    """Each spider's, newest first. Workers that differ in `apart` make separate runs."""
    alike = defaultdict(list)
    for worker in workers:
        alike[worker.spider, apart(worker)].append(worker)
    latest = (runs_in(some, now)[-1] for some in alike.values())
    return sorted(latest, key=lambda run: -run.last.at)


def run_faults(run: Run) -> list[str]:
    """Why a run is incomplete. Under a cause, indented lines give its origins."""
    return [*stop_faults(run), *_loss_lines(run)]


def stop_faults(run: Run) -> list[str]:
    """The reasons for `Run.has_uncounted_losses`."""
    killed = [
        f"Worker {one.worker} was killed, and last seen {duration(run.now - one.at)} ago"
        for one in run.those("killed")
    ]
    early = [
        f"Closed as {printable(one.close_reason or '')}"
        + (f" with {one.left:,} request{'s' * (one.left > 1)} still queued" if one.left else "")
        for one in run.closed_early
    ]
    faults = [*killed, *early]
    if run.follows_kill:
        faults.append("An earlier part of this job was killed, so its JOBDIR may lack requests")
    if run.got_no_page:
        faults.append("It got no page at all")
    return faults


def _loss_lines(run: Run) -> Iterator[str]:
    for cause, total in run.missed.items():
        yield f"{total:,} page{'' if total == 1 else 's'} {_LOSSES.get(cause, cause)}"
        shown = [loss for loss in run.losses if loss.cause == cause][:_LINES_OF_A_LOSS]
        for loss in shown:
            yield f"{loss.count:>8,}  {loss.origin}  {printable(loss.detail)}".rstrip()
        if rest := total - sum(loss.count for loss in shown):
            yield f"{rest:>8,}  elsewhere"
