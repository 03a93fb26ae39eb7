"""How long requests are held for an origin that is stopped or refusing."""

from dataclasses import dataclass, field

from scrapy_rfc9309.origins.record import DAY, MINUTE, Record

_LONGEST_HOLD = DAY


@dataclass(slots=True)
class Activity:
    """What the crawl as a whole has been doing. Probes of refusing origins do not count."""

    last_busy: float = 0.0  # when it last had a page or a media file to download or to pace
    has_pages: bool = False  # robots.txt has let a page pass
    has_served: bool = False  # some origin has served one
    began: float = 0.0
    # The origins that get no further pages, as their earlier ones wait for media files.
    over_share: set[str] = field(default_factory=set)

    def note_busy(self, until: float) -> None:
        self.last_busy = max(self.last_busy, until)


@dataclass(frozen=True, slots=True)
class HoldPolicy:
    timeout: float = 5 * MINUTE
    # For an origin that never answered, and whose name or port does not exist.
    dead_timeout: float = 30.0

    def deadline(self, record: Record, since: float, free_until: float) -> float:
        """When to give up requests that an outage has held from `since` on."""
        if record.last_good:
            return self.deadline_of_known(since, free_until)
        attempt = record.last_attempt
        is_dead = attempt.trouble in ("dns", "refused") and not attempt.redirected_to
        return since + (self.dead_timeout if is_dead else self.timeout)

    def deadline_of_known(self, since: float, free_until: float) -> float:
        """The site exists, so the time only runs once holding has a cost."""
        if not self.timeout:
            return since
        return min(max(since, free_until) + self.timeout, since + _LONGEST_HOLD)
