"""The table of what a run waits for: which origins it lists, and what it leaves out."""

from dataclasses import dataclass

from scrapy_rfc9309.explain.report.words import counted, local_time
from scrapy_rfc9309.origins.record import HOUR
from scrapy_rfc9309.origins.wording import duration
from scrapy_rfc9309.runs import Run, Waiting

ORIGINS_SHOWN = 10


@dataclass(frozen=True, slots=True)
class WaitingTable:
    rows: list[tuple[str, str, str, str, str]]  # origin, why, until, its queue takes, requests
    left_out: str | None


def waiting_table(run: Run) -> WaitingTable:
    waiting, now = run.waiting, run.now
    longest_of_kind = {one.reason.partition(":")[0]: one for one in reversed(waiting)}.values()

    def urgency(one: Waiting) -> tuple[bool, bool]:
        """Long queues that merely go at their pace must not hide a site that has stopped."""
        stands_still = one.until is not None and one.until > now + one.gap
        return one not in longest_of_kind, not stands_still

    chosen = sorted(waiting, key=urgency)[:ORIGINS_SHOWN]
    rows = [_row(one, now) for one in waiting if one in chosen]
    requests = run.waiting_total - sum(one.count for one in chosen)
    if not requests:
        return WaitingTable(rows, None)
    # A worker records only its longest queues.
    all_are_known = run.waiting_total == sum(one.count for one in waiting)
    origins = counted(len(waiting) - len(rows), "more origin") if all_are_known else "other origins"
    return WaitingTable(rows, f"Left out: {counted(requests, 'request')} for {origins}.")


def _row(one: Waiting, now: float) -> tuple[str, str, str, str, str]:
    until, takes = "", ""
    if one.until and one.until > now:
        pattern = "%H:%M:%S" if one.until - now < 12 * HOUR else "%Y-%m-%d %H:%M"
        until = f"{local_time(one.until, pattern)} (in {duration(one.until - now)})"
    if (end := one.done_at(now)) is not None:
        takes = f"{duration(end - now)}, at {one.gap:.3g} s apart"
    return one.origin, one.reason, until, takes, f"{one.count:,}"
