"""What must hold after each step. It goes by what the workers were given, not by their machines.

1. Nothing forbidden is sent, and nothing on a decision that has expired.
2. Every gap and pause is kept, by the fleet as a whole.
3. Each request ends exactly once, and for a true reason: sent, recorded or kept for a resume.
4. While a request waits, something is due to end that wait. Every crawl ends.
5. A ready origin is not left idle, and no worker keeps the turn from another.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from scrapy_rfc9309.origins import messages as m
from scrapy_rfc9309.origins.messages import Deny, Wait
from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import DAY, HOUR, MINUTE

from .link import LEASE_SECONDS, READ_LAG, WRITE_LAG
from .world import forbids

# The tolerances. Besides these, a decision lasts while later middlewares have its request, a gap
# that changes counts at its lowest until the next request, and an expired tdmrep.json counts until
# one page has followed it, since it took that page's turn.
EXPIRY_LAG = 0.11  # those who waited for a file get to use it
PAUSE_LAG = WRITE_LAG + READ_LAG  # until a pause reaches another worker
WAKE_LAG = 1.0  # until a kept queue notices that its origin is one dead link among many
IDLE_LAG = 7.0  # the longest wait between two claims, and a turn that was not used
TURNS_IN_A_ROW = 4
LONGEST_STANDSTILL = DAY
MOST_STEPS_IN_A_STANDSTILL = 100_000


class Broken(AssertionError):
    pass


def require(holds, number, words):
    if not holds:
        raise Broken(f"invariant {number}: {words}")


@dataclass
class Traffic:
    """What one site has seen of the fleet."""

    on_wire: dict = field(default_factory=dict)  # each request's worker, and when it was sent
    last_end: float = 0.0
    last_paced_end: float = 0.0
    gap: float = 0.0  # the lowest since the last request's turn was claimed
    used_until: float = 0.0  # a turn was on its way, or a killed worker's lease ran
    pauses: list = field(default_factory=list)  # of (worker, since, until)
    paused_at: float = 0.0
    probed_from: float = float("inf")  # the end of the last pause, until a probe is served
    refused: int = 0
    is_home_served: bool = False  # when it was last asked for
    home_forbidden_at: float = 0.0
    is_only_broken: bool = False  # the last page failed, but the home page would have been served


class Judge:
    def __init__(self, fleet):
        self._fleet, self._rules, self._traffic = fleet, fleet.rules, defaultdict(Traffic)
        self._paced, self._passed_over, self._claimed_gap = {}, {}, {}
        self._tdmrep_is_unused, self._steps, self._moved_at = set(), 0, self.now
        self.ends, self.history, self.seen = {}, [], Counter()

    @property
    def now(self):
        return self._fleet.clock.now

    def _note(self, worker, *what):
        self.history.append((self.now, worker.name, *what))

    def _gap(self, worker, name):
        site, record = worker.origins[name].site, worker.records.get((name, "robots.txt"))
        version = record and record.last_good and record.last_good.version
        gap = min(float(version.split()[1]), self._rules.longest_delay) if version else 0.0
        if site is None:
            return gap
        gap = site.delay if site.delay is not None else gap if site.obey else 0.0
        return max(gap, site.min_delay)

    def received(self, worker, origin, event, actions):
        key, traffic = (worker, origin.name), self._traffic[origin.name]
        if actions or not isinstance(event, m.NextInLine):
            self._note(worker, origin.name, *map(_in_short, (event, *actions)))
        if isinstance(event, m.TurnTaken):
            traffic.used_until = max(traffic.used_until, self.now)
        if isinstance(event, m.FileArrived) and event.get.name == "tdmrep.json":
            self._tdmrep_is_unused.add(key)
        if isinstance(event, m.FileArrived | m.SiteChanged):
            gap = self._gap(*key)
            if key in self._paced and gap != self._paced[key][1]:
                self._paced[key] = self.now, gap
        for action in actions:
            self.seen[type(action).__name__] += 1
            match action:
                case m.ClaimTurn():
                    self._claimed_gap[key] = self._gap(*key)
                    traffic.gap = min(traffic.gap, self._gap(*key))
                case m.SharePause(refusal) if refusal.until:
                    traffic.pauses.append((worker, self.now, refusal.until))
                    traffic.paused_at, traffic.probed_from = self.now, refusal.until
                case m.GivenUp(Pause(section="/") as refusal):
                    # Under a 429, a section that was once the whole site stays that.
                    serves_since = self._fleet.sites[origin.name].serves_since
                    was_down = max(serves_since, traffic.home_forbidden_at) > refusal.since
                    is_true = not traffic.is_only_broken or (refusal.asks_to_slow_down and was_down)
                    require(is_true, 3, "given up for a broken section")

    def decided(self, worker, request):
        """It has passed our middleware, or we have made it wait at the wire."""
        name, url, policy = request.origin, request.url, self._rules.policy
        site, robots = worker.origins[name].site, worker.records.get((name, "robots.txt"))
        if self._rules.is_dry_run or (site and not site.obey):
            return
        require(robots and robots.last_good, 1, f"{url} goes without robots.txt")
        require(not forbids(robots.last_good, url), 1, f"robots.txt forbids {url}")
        is_fresh = self.now <= robots.last_good.at + policy.ttl + EXPIRY_LAG
        is_long_outage = self.now >= (robots.outage_since or self.now) + policy.outage_stop
        is_kept = robots.outage_since and (is_long_outage or robots.last_attempt.challenge)
        require(is_fresh or is_kept, 1, f"{url} goes on an expired robots.txt")
        if self._rules.purposes and not request.is_own:
            tdmrep = worker.records.get((name, "tdmrep.json"))
            is_tried = tdmrep and (tdmrep.last_good or tdmrep.last_attempt.error is None)
            require(is_tried, 1, f"{url} goes although tdmrep.json was never asked for")
            require(not forbids(tdmrep.last_good, url), 1, f"tdmrep.json forbids {url}")
            lasts = policy.ttl if tdmrep.last_attempt.good else 30 * MINUTE
            is_fresh = self.now <= tdmrep.last_attempt.at + lasts + EXPIRY_LAG
            is_unused = (worker, name) in self._tdmrep_is_unused
            require(is_fresh or is_unused, 1, f"{url} goes on an expired tdmrep.json")

    def sent(self, worker, request):
        name, url, now = request.origin, request.url, self.now
        site, traffic, gap = worker.origins[name].site, self._traffic[name], self._gap(worker, name)
        self._note(worker, "sends", url)
        require(not self._rules.is_replay, 1, f"{url} is sent in a replay")
        require(not (site and site.block), 1, f"{url} is blocked")
        require(not (site and now < (site.hold_until or 0)), 1, f"{url} is held")
        if self._rules.is_dry_run:
            return
        if kept := min(gap, traffic.gap):
            is_alone = not any(had_gap for _, _, had_gap in traffic.on_wire.values())
            after = now - traffic.last_paced_end if is_alone else 0.0
            require(after >= kept - 1e-3, 2, f"{url} follows after {after:.2f} s, not {kept}")
        traffic.pauses = [pause for pause in traffic.pauses if now < pause[2] - 1e-3]
        for paused, since, until in traffic.pauses:
            is_news = paused is not worker and (now <= since + PAUSE_LAG)
            require(is_news, 2, f"{url} is sent {until - now:.2f} s before its pause ends")
        probes = [at for _, at, _ in traffic.on_wire.values() if at >= traffic.probed_from]
        require(not probes, 2, f"{url} is sent beside the probe")
        traffic.on_wire[request] = worker, now, gap
        if gap:
            traffic.gap = min(gap, self._claimed_gap.get((worker, name), gap))
        self._count_turn(worker, name, gap)

    def _count_turn(self, worker, name, gap):
        for (other, waits_for), (_, their_gap) in self._paced.items():
            if waits_for == name:
                last, turns = self._passed_over.get((other, name), (None, 0))
                turns = turns + 1 if last is worker and 0 < their_gap <= gap else 1
                self._passed_over[other, name] = worker, turns
                is_fair = other is worker or turns <= TURNS_IN_A_ROW
                require(is_fair, 5, f"{worker.name} keeps the turn at {name} from {other.name}")

    def answered(self, worker, request, reply, sent_at):
        traffic, backoff, now = self._traffic[request.origin], self._rules.backoff, self.now
        self._note(worker, "gets", request.url, *filter(None, reply))
        if traffic.on_wire.pop(request, (0, 0, 0))[2]:
            traffic.last_paced_end = now
        traffic.last_end = now
        is_probe = sent_at >= traffic.probed_from and (not request.is_own or request.url[-1] == "/")
        if is_probe and reply.kind in ("served", "denied"):
            traffic.probed_from = float("inf")
        if request.is_own and request.url[-1] == "/":
            traffic.is_home_served = reply.kind in ("served", "denied")
        if request.is_own:
            return
        if request.kind != "token":  # which is no page, but a step on a page's way
            self._tdmrep_is_unused.discard((worker, request.origin))
        robots = worker.records.get((request.origin, "robots.txt"))
        may_ask_home = robots and not forbids(robots.last_good, f"{request.origin}/")
        if robots and not may_ask_home:
            traffic.home_forbidden_at = self.now
        is_up = self._fleet.sites[request.origin].serves_since < traffic.paused_at
        traffic.is_only_broken = "/broken/" in request.url and is_up and may_ask_home
        traffic.refused += reply.kind in ("slower", "failing", "lost")
        # One that was on its way when a pause began shows nothing new, but for its Retry-After.
        is_first = traffic.probed_from == float("inf") or sent_at >= traffic.probed_from
        if reply.kind == "slower" and (reply.retry_after or is_first):
            seconds = min(reply.retry_after or backoff.first, backoff.longest)
            traffic.pauses.append((worker, now, now + seconds))

    def killed(self, worker):
        self._note(worker, "is killed")
        for name, traffic in self._traffic.items():
            traffic.on_wire = {r: sent for r, sent in traffic.on_wire.items() if sent[0] != worker}
            lease = LEASE_SECONDS + 1 + self._claimed_gap.get((worker, name), 0.0)
            traffic.used_until = max(traffic.used_until, self.now + lease)
            # What it had not written yet is lost.
            if any(p[0] is worker and self.now <= p[1] + WRITE_LAG for p in traffic.pauses):
                traffic.pauses, traffic.probed_from = [], float("inf")

    def ended(self, worker, request, end):
        url, cause = request.url, end.cause if isinstance(end, Deny) else None
        self._note(worker, "ends", url, cause)
        require(request not in self.ends, 3, f"{url} ends twice")
        self.ends[request], self._steps, self._moved_at = end, 0, self.now
        self.seen[cause or (end if isinstance(end, str) else "sent")] += 1
        if cause is None:
            return
        site = worker.origins[request.origin].site
        robots, tdmrep = (worker.records.get((request.origin, f)) for f in _FILES)
        is_true = {
            "blocked": site and site.block,
            "disallowed": robots and forbids(robots.last_good, url),
            "usage": tdmrep and forbids(tdmrep.last_good, url),
            "unreachable": robots and not robots.last_attempt.good,
            "refusing": self._traffic[request.origin].refused > 5,
        }[cause]
        require(is_true, 3, f"{url} is not {cause}")
        require(cause == "blocked" or not self._rules.is_dry_run, 3, f"a dry run drops {url}")
        if request.kind == "page" and self._fleet.can_keep and self._rules.holding.timeout:
            is_whole_site = cause == "refusing" and not self._traffic[request.origin].is_home_served
            is_lost = is_whole_site or (cause == "unreachable" and robots.last_good)
            require(not is_lost, 3, f"{url} fails as {cause}, but could be kept for a resume")

    def before_step(self):
        self._steps += 1
        is_moving = self.now < self._moved_at + LONGEST_STANDSTILL
        require(is_moving and self._steps < MOST_STEPS_IN_A_STANDSTILL, 4, "no request ends")
        for (worker, name), (since, gap) in self._paced.items():
            traffic = self._traffic[name]
            idle = self.now - max(since, traffic.used_until, traffic.last_end + gap)
            is_served = idle <= IDLE_LAG or traffic.on_wire or not worker.is_running
            require(is_served, 5, f"{worker.name} leaves {name} idle for {idle:.1f} s")

    def after_step(self, worker):
        for name, sleepers in worker.sleepers.items():
            if worker.is_running and any(s[2].reason in ("pace", "turn") for s in sleepers):
                self._paced.setdefault((worker, name), (self.now, self._gap(worker, name)))
            else:
                self._paced.pop((worker, name), None)
                self._passed_over.pop((worker, name), None)
            if not (self._fleet.is_asking and worker.is_running):
                continue
            wakes_at = worker.wakes_at(name)
            for _, ask, wait, _ in sleepers[:2] + sleepers[2:][-2:]:
                require(wakes_at <= wait.until < self.now + 2 * HOUR, 4, "a wait has no end")
                ask.origin.status(ask, self.now + self._steps % 2 * HOUR)
                status = ask.origin.status(ask, self.now)
                is_due = wakes_at <= self.now + WAKE_LAG or (wait.file and wait.file.is_coming)
                is_woken = isinstance(status, Wait) or is_due
                require(is_woken, 4, f"{ask.url} sleeps on after its wait for {wait.reason}")


_FILES = ("robots.txt", "tdmrep.json")


def _in_short(message):
    match message:
        case m.FileArrived(get, record) if record:
            return f"{get.name}: {record.last_attempt.version or record.last_attempt.outcome}"
        case m.SharePause() | m.PauseShared() | m.SiteChanged() | m.TurnClaimed():
            return message
        case m.ClaimTurn() | m.ReleaseTurn():
            return message
    return type(message).__name__
