"""One origin in one crawl: may this request go now? It has no I/O and no clock.

    origin.status(ticket, now)   Go, Wait or Deny. It decides nothing anew and starts nothing.
    origin.receive(event, now)   The only way to change it. Returns what is to be done.

A request passes these questions in order. The first that does not say "go on" is the answer.

    1. the user's rule   blocked: Deny      held: Wait
    2. robots.txt        being fetched: Wait      forbids the URL: Deny
                         unreachable: Wait, and after the deadline Deny or keep for a resume
       tdmrep.json       the same, but a failure stops nothing
    3. its pages         fail (see pages.py): Wait, and after the deadline Deny or keep
    4. the pace          a delay or the throttle's gap (see pacing.py): Wait

Every Wait has a time. One for a running action is cut short by the Wake at that action's end.
"""

from dataclasses import dataclass, replace
from typing import Any

from scrapy_rfc9309.origins import messages as m
from scrapy_rfc9309.origins.decision import cause_of
from scrapy_rfc9309.origins.files import File, Files, GetFile, Outage
from scrapy_rfc9309.origins.holding import Activity, HoldPolicy
from scrapy_rfc9309.origins.messages import Action, Deny, Event, Go, Status, Wait, Wake
from scrapy_rfc9309.origins.pacing import Lease, Release, Turn
from scrapy_rfc9309.origins.pages import Pages, State
from scrapy_rfc9309.origins.policy import MAX_RETRY_DELAY, Policy
from scrapy_rfc9309.origins.record import HOUR
from scrapy_rfc9309.origins.reply import Reply
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.snapshot import NO_RULES, Case, Snapshot
from scrapy_rfc9309.origins.throttle import Backoff
from scrapy_rfc9309.origins.ticket import Stage, Ticket

# A running action ends its waits with a Wake. This is only the net under that.
RECHECK = 30.0
_REMEMBERED_CASES = 32
_ROUTES = 8


@dataclass(frozen=True, slots=True)
class Rules:
    """The crawl's settings, as far as they bear on an origin."""

    policy: Policy
    holding: HoldPolicy
    backoff: Backoff
    longest_delay: float  # 0 if Crawl-delay is not obeyed
    fallback_agents: tuple[str, ...] = ()
    purposes: tuple[str, ...] = ()
    is_dry_run: bool = False
    is_replay: bool = False  # the HTTP cache drops what it does not have


class Origin:
    __slots__ = (
        "__weakref__",
        "_activity",
        "_files",
        "_last_start",
        "_release",
        "_rules",
        "name",
        "pages",
        "site",
        "turn",
    )

    def __init__(self, name: str, rules: Rules, activity: Activity, site: SiteRule | None) -> None:
        self.name, self.site = name, site
        self.turn, self._release = Turn(), Release()
        self._last_start = float("-inf")  # of a paced request, in the download handler
        self.pages = Pages(name, rules.backoff, activity)
        self._rules, self._activity = rules, activity
        self._files: dict[str, Files] = {}  # by crawler

    # Asking.

    def status(self, ticket: Ticket, now: float) -> Status:
        status = self._status(ticket, now)
        if not self._rules.is_dry_run:
            return status
        # A dry run keeps to the user's own rules, and waits for an origin's first files.
        if isinstance(status, Deny):
            return status if status.cause == "blocked" or ticket.kind == "own" else Go(status.case)
        if isinstance(status, Go):
            return Go(status.case)
        is_first = status.file and status.reason == "fetch" and not status.file.was_attempted
        return status if is_first or status.reason == "hold" else Go(self.case(ticket))

    def is_open(self, crawler: str, now: float) -> bool:
        """A quick look: whether no request of this crawler has to wait, whatever its URL."""
        files = self._files.get(crawler)
        return (
            files is not None
            and files.robots.is_current(now)
            and files.snapshot.basis != "stopped"
            and (files.tdmrep is None or files.tdmrep.is_current(now))
            and not (self.site or files.delay)
            and self.pages.state is State.SERVING
            and self.name not in self._activity.over_share
        )

    def is_in_use(self, now: float) -> bool:
        """Whether forgetting it would lose a turn, a pause or an outage's back-off."""
        for files in self._files.values():
            if files.snapshot.basis == "stopped" and files.robots.is_current(now):
                return True
        turn = self.turn
        is_taken = turn.holder is not None or turn.lease is not Lease.FREE
        return is_taken or max(turn.due(turn.delay, now), self.pages.paused_until) > now

    def delay(self, crawler: str) -> float:
        """The seconds from the end of one download to the next, by robots.txt or the user."""
        site, line = self.site, self.files(crawler).delay
        delay = min(line.seconds, self._rules.longest_delay) if line and self._obeys else 0.0
        if site is None:
            return delay
        return max(delay if site.delay is None else site.delay, site.min_delay)

    def files(self, crawler: str) -> Files:
        if (files := self._files.get(crawler)) is None:
            tdmrep = File("tdmrep.json", None) if "ai-train" in self._rules.purposes else None
            files = Files(Snapshot(self.name), File("robots.txt", NO_RULES), tdmrep)
            self._files[crawler] = files
        return files

    def case(self, ticket: Ticket, snapshot: Snapshot | None = None) -> Case:
        """What a decision on the request would rest on just now."""
        files, rules = self.files(ticket.crawler), self._rules
        snapshot = (snapshot or files.snapshot) if self._obeys else Snapshot(self.name, "site_rule")
        case = Case(
            ticket.url, ticket.agent, snapshot, rules.fallback_agents, self.site, ticket.sent_as
        )
        if rules.purposes and self._obeys and ticket.kind != "own":
            case.purposes, case.is_sitemap = rules.purposes, ticket.is_sitemap
            case.tdmrep = files.tdmrep.content if files.tdmrep else None
        earlier = ticket.case or files.cases.get((ticket.url, ticket.agent))
        if earlier and earlier.url == ticket.url:
            case.take_over(earlier)
        return case

    @property
    def _obeys(self) -> bool:
        return self.site is None or (self.site.obey and not self.site.block)

    def _status(self, ticket: Ticket, now: float) -> Status:
        stage = ticket.stage
        if by_user := self._by_site_rule(ticket, now):
            return by_user
        if ticket.is_exempt:
            return Go(None)
        if stage is Stage.QUEUED and self.name in self._activity.over_share:
            return Wait("files", now + RECHECK)

        files = self.files(ticket.crawler)
        # A decision lasts through Scrapy's own queue before the download handler, however long.
        status = Go(ticket.case) if stage is Stage.SENDING else self._by_files(ticket, files, now)
        if stage is Stage.LANDED or isinstance(status, Deny) or self._rules.is_dry_run:
            return status
        if isinstance(status, Wait):
            # A site that has asked for a pause gets no fetch of robots.txt either.
            by_pause = self._by_pause(ticket, now) if status.reason == "fetch" else None
            return by_pause or status

        if not self._is_paced(ticket.crawler) or status.case is None or self._is_cached(ticket):
            return status
        if stage is Stage.QUEUED:
            _remember(files.cases, (ticket.url, ticket.agent), status.case, _REMEMBERED_CASES)
        return self._by_pause(ticket, now) or self._by_pace(ticket, status, now)

    def _by_site_rule(self, ticket: Ticket, now: float) -> Deny | Wait | None:
        site = self.site
        if site is None:
            return None
        if site.block:
            return _deny(self.case(ticket))
        # Another origin's robots.txt may redirect here, and its pages are not on hold.
        is_spared = ticket.stage is Stage.LANDED or (ticket.kind == "own" and ticket.is_exempt)
        if site.hold_until and now < site.hold_until and not is_spared:
            return Wait("hold", site.hold_until, site.hold_until)
        return None

    def _by_files(self, ticket: Ticket, files: Files, now: float) -> Status:
        if not self._obeys:
            return Go(self.case(ticket))
        robots, tdmrep = files.robots, files.tdmrep
        if not robots.is_current(now) or files.snapshot.basis == "stopped":
            if not (ticket.has_met_middlewares or robots.was_attempted or robots.is_coming):
                # The middlewares before ours may exempt it, or give it the proxy for the fetch.
                return Go(None)
            if self._is_cached(ticket):
                return self._by_copy_of_any_age(ticket, robots, now)
            if robots.is_current(now):
                return self._by_outage(ticket, files, now)
            return Wait("fetch", now + RECHECK, file=robots)

        case = self.case(ticket)
        needs_tdmrep = tdmrep and ticket.kind != "own" and not tdmrep.is_current(now)
        if needs_tdmrep and not (self._rules.is_replay and self._is_cached(ticket)):
            # What an expired tdmrep.json refuses is no reason to keep it.
            without = replace(case, tdmrep=None)
            if without.take_over(case).is_allowed():
                _remember(files.cases, (ticket.url, ticket.agent), without, _REMEMBERED_CASES)
                return Wait("fetch", now + RECHECK, file=tdmrep)
            case = without
        return Go(case) if case.is_allowed() else _deny(case)

    def _is_cached(self, ticket: Ticket) -> bool:
        """Whether the HTTP cache, which comes after our middleware, keeps it from the site."""
        return ticket.stage < Stage.PASSED and ticket.is_cached is not None and ticket.is_cached()

    def _by_copy_of_any_age(self, ticket: Ticket, robots: File[Any], now: float) -> Status:
        """Nothing reaches the site, so no fresh file is needed.

        Without any copy, one attempt is made. If that fails too, the cached page is allowed.
        """
        record = robots.record
        if record is None or record.last_good is None:
            has_tried = robots.was_attempted or (robots.was_looked_up and self._rules.is_replay)
            if not has_tried:
                return Wait("fetch", now + RECHECK, file=robots)
            return Go(self.case(ticket, Snapshot(self.name, "no_rules", record)))
        is_fresh = self._rules.policy.basis(record, now) == "fresh"
        copy = Snapshot(self.name, "fresh" if is_fresh else "last_good", record, robots.content)
        case = self.case(ticket, copy)
        return Go(case) if case.is_allowed() else _deny(case)

    def _by_outage(self, ticket: Ticket, files: Files, now: float) -> Status:
        robots, outage = files.robots, files.outage
        assert robots.record
        # Another origin's pages may be waiting for a request of our own.
        if ticket.kind == "own" or self._rules.is_dry_run:
            return _deny(self.case(ticket))
        if robots.record.last_attempt.trouble == "project":  # waiting would not mend it
            return _deny(self.case(ticket))
        if outage and outage.is_given_up:
            if ticket.can_keep and self._may_keep(files):
                # Pages that turn up elsewhere can make it one dead link among many.
                until = robots.valid_until if robots.record.last_good else now + 1
                return Wait("resume", min(until, robots.valid_until), file=robots)
            return _deny(self.case(ticket))
        deadline = self._deadline(ticket, files, now)
        if deadline > now:
            return Wait("outage", min(deadline, robots.valid_until), deadline, file=robots)
        if robots.record.last_attempt.at < deadline and self._rules.holding.timeout:
            return Wait("fetch", now + RECHECK, file=robots)  # the last attempt
        return Wait("outage", now, deadline, file=robots)  # until it is next in line

    def _deadline(self, ticket: Ticket, files: Files, now: float) -> float:
        assert files.robots.record
        since = files.outage.held_since if files.outage else now
        return self._rules.holding.deadline(files.robots.record, since, self._free_until(ticket))

    def _free_until(self, ticket: Ticket) -> float:
        """The give-up timer starts when the crawl goes idle, or at once if this media host blocks
        another site.
        """
        stops_pages = ticket.file_of != self.name and ticket.file_of in self._activity.over_share
        return 0.0 if stops_pages else self._activity.last_busy

    def _may_keep(self, files: Files) -> bool:
        """Whether the outage has lost the crawl, rather than one dead link among many."""
        is_known = files.snapshot.last_good is not None
        return bool(self._rules.holding.timeout) and (is_known or not self._activity.has_pages)

    def _by_pause(self, ticket: Ticket, now: float) -> Deny | Wait | None:
        pages = self.pages
        if now >= pages.paused_until and not pages.is_asking_witness:
            return None
        until, deadline = pages.paused_until, self._deadline_of_pause(ticket, now)
        if pages.is_asking_witness:
            if not ticket.is_awaited:  # the witness may itself be waiting for such a token
                return Wait("pause", now + RECHECK, until, answer=pages.answer)
            is_last_witness = pages.throttle.witnessed_at < deadline <= now
            if pages.throttle.is_first_witness or is_last_witness:
                until = pages.throttle.asked_until  # it goes at once, unless the site objects
            if now >= until:
                return None
        if pages.state is not State.GIVEN_UP or pages.is_asking_witness:
            ask_at = deadline if now < deadline < until else until
            return Wait("pause", ask_at, until, answer=pages.answer)
        if ticket.can_keep and self._rules.holding.timeout:
            return Wait("resume", until, until, answer=pages.answer)
        case = self.case(ticket)
        return Deny("refusing", case, replace(case.decide(), answer=pages.answer))

    def _deadline_of_pause(self, ticket: Ticket, now: float) -> float:
        since = self.pages.held_since(now)
        return self._rules.holding.deadline_of_known(since, self._free_until(ticket))

    def _by_pace(self, ticket: Ticket, go: Go, now: float) -> Status:
        turn, pages = self.turn, self.pages
        is_released = ticket.is_released or ticket.is_awaited
        if is_released and ticket.stage < Stage.AT_WIRE:
            return go

        delay, gap = self.delay(ticket.crawler), pages.throttle.gap.seconds
        if ticket.kind == "own" and pages.is_asking_witness and pages.throttle.is_first_witness:
            gap = 0.0  # straight after a refusal, only a site without a limiter will serve it
        answer = pages.answer if pages.is_failing or gap > delay else None
        wait = Wait("pace", now + RECHECK, gap=max(delay, gap), answer=answer)
        is_one_at_a_time = self._is_one_at_a_time(ticket)
        # With twice the gap, a limiter is very unlikely to cost a page all its retries.
        due = min(self._last_start, now) + (2 * gap if ticket.was_charged else gap)
        if not is_released:
            due = max(due, self._release.next_at(wait.gap, now, is_one_at_a_time=is_one_at_a_time))
        if is_one_at_a_time and turn.holder is not ticket:
            if turn.holder is not None:
                return wait
            due = max(due, turn.due(delay, now))
        if due > now:
            return wait._replace(until=due)
        # A delay and a long pause hold for a whole fleet. The throttle is each worker's own.
        if (delay or pages.pause) and turn.lease is not Lease.OURS:
            return wait._replace(reason="turn")
        return Go(go.case, is_paced=True)

    def _is_paced(self, crawler: str) -> bool:
        return self.delay(crawler) > 0 or self.pages.state is not State.SERVING

    def _is_one_at_a_time(self, ticket: Ticket) -> bool:
        return self.pages.is_failing or self.delay(ticket.crawler) > 0

    # Changing.

    def receive(self, event: Event, now: float) -> list[Action]:
        turn = self.turn
        match event:
            case m.Answered(ticket, reply):
                return self._answered(ticket, reply, now)
            case m.NextInLine(ticket):
                return [*self._withdraw(ticket, now), *self._start_what_it_waits_for(ticket, now)]
            case m.Released(ticket):
                self._released(ticket, now)
                return []
            case m.Left(ticket, may_have_asked):
                return self._left(ticket, may_have_asked, now)
            case m.TurnClaimed(is_granted, seconds):
                turn.lease = Lease.OURS if is_granted else Lease.FREE
                turn.leased_from = now + seconds
                turn.not_before = now + seconds if seconds else 0.0
                return [Wake()]
            case m.LeaseChecked(is_crawl_busy):
                # A middleware may be downloading the last request by itself, within its delay.
                is_covered = now < self._release.next_at(turn.delay, now, is_one_at_a_time=True)
                if is_covered or not turn.is_unused(now, is_crawl_busy=is_crawl_busy):
                    return []
                return self._end_turn(now, is_spent=False)
            case m.Recovered():
                return self.pages.served(now)
            case m.FileArrived():
                return self._file_arrived(event, now)
            case m.WitnessAnswered(reply):
                return self.pages.witness_answered(reply, now)
            case m.PauseShared(pause):
                return self.pages.take_over(pause, self._activity.began, now)
            case m.SiteChanged(site):
                self.site = site
                return [Wake()]
            case m.ShareUsedUp(is_used_up):
                over_share = self._activity.over_share
                (over_share.add if is_used_up else over_share.discard)(self.name)
                return [Wake()]
            case m.Closing():
                if turn.lease is Lease.FREE:
                    return []
                return self._end_turn(now, is_spent=turn.holder is not None)

    def _start_what_it_waits_for(self, ticket: Ticket, now: float) -> list[Action]:
        wait, files = self._status(ticket, now), self.files(ticket.crawler)
        if not isinstance(wait, Wait):
            return []
        if wait.file is files.robots:
            _remember(files.routes, ticket.proxy, ticket.request, _ROUTES)
        if wait.file and wait.reason == "fetch":
            return [] if wait.file.is_coming else [self._get(wait.file, ticket, now)]
        if wait.reason == "outage":
            return self._hold(ticket, files, now)
        if wait.reason == "turn" and self.turn.lease is Lease.FREE:
            self.turn.lease, self.turn.delay = Lease.CLAIMING, self.delay(ticket.crawler)
            return [m.ClaimTurn(self.turn.delay)]
        if self.pages.is_failing:
            was_asking, may_keep = self.pages.is_asking_witness, bool(self._rules.holding.timeout)
            deadline = self._deadline_of_pause(ticket, now)
            actions = self.pages.hold(ticket.agent, deadline, may_keep, now)
            return [*actions, *self._ask_witness_if_due(ticket, was_asking, now)]
        if wait.reason != "pace":
            return []
        if ticket.is_work:
            self._activity.note_busy(min(self.turn.due(wait.gap, now), wait.until))
        is_replaced = self.site is not None and self.site.delay is not None
        is_obeyed = self._obeys and not is_replaced and self._rules.longest_delay
        if is_obeyed and files.delay and files.delay.seconds:
            return [m.Slowed(files.delay, self.delay(ticket.crawler))]
        return []

    def _released(self, ticket: Ticket, now: float) -> None:
        if not (ticket.is_released or ticket.is_awaited):
            self._release = Release(now, on_its_way=ticket)
        ticket.is_released = True
        if ticket.stage >= Stage.AT_WIRE:
            if self._release.on_its_way is ticket:
                self._release.on_its_way = None
            if self._is_one_at_a_time(ticket):
                self.turn.holder = ticket
        if ticket.stage is Stage.SENDING:
            self._last_start = now

    def _withdraw(self, ticket: Ticket, now: float) -> list[Action]:
        """A request that has to wait after all holds nothing meanwhile."""
        if not ticket.is_released or not isinstance(self.status(ticket, now), Wait):
            return []
        ticket.is_released = False
        if self._release.on_its_way is ticket:
            self._release = Release()
        return self._end_turn(now, is_spent=False) if self.turn.holder is ticket else []

    def _left(self, ticket: Ticket, may_have_asked: bool, now: float) -> list[Action]:
        if self._release.on_its_way is ticket:
            self._release = Release(self._release.at) if may_have_asked else Release()
        if self.turn.holder is ticket or (may_have_asked and self.turn.holder is None):
            return self._end_turn(now, is_spent=may_have_asked)
        return [Wake()]

    def _get(self, file: File[Any], ticket: Ticket, now: float) -> GetFile:
        files, cause = self.files(ticket.crawler), ticket.request
        if file is files.robots and file.record and file.was_attempted:
            cause = list(files.routes.values())[file.record.failures % len(files.routes)]
        # A crawl's first request and a hold's deadline do not wait for an earlier back-off.
        since = now if file.is_current(now) or not file.was_attempted else None
        file.is_coming, file.valid_until = True, 0.0
        is_offline = self._is_cached(ticket) and (self._rules.is_replay or not file.was_looked_up)
        is_offline = is_offline and file is files.robots
        policy = self._policy(file)
        return GetFile(
            file.name, ticket.crawler, ticket.agent, cause, file.record, policy, since, is_offline
        )

    def _policy(self, file: File[Any]) -> Policy:
        policy = self._rules.policy
        if file.name == "robots.txt":
            return policy
        return replace(policy, retry_delay=min(policy.ttl, MAX_RETRY_DELAY))

    def _file_arrived(self, event: m.FileArrived, now: float) -> list[Action]:
        get, files = event.get, self.files(event.get.crawler)
        file = files.robots if get.name == "robots.txt" else files.tdmrep
        assert file
        replaced = Snapshot(self.name, files.snapshot.basis, file.record, files.robots.content)
        before = files.snapshot if file.was_attempted else None
        file.record = event.record or file.record
        file.content = file.content if event.content is None else event.content
        if event.as_of is None:
            return []
        file.is_coming, file.was_looked_up = False, True
        if get.is_offline or event.record is None:
            return [Wake()]
        file.settle(get.policy, event.as_of, now)
        if file is not files.robots:
            # It took a turn, so the page that waited for it must get one before it expires.
            files.tdmrep_until = file.valid_until
            if self._is_paced(get.crawler):
                file.valid_until += HOUR + self.delay(get.crawler)
            return [Wake()]

        basis = get.policy.basis(event.record, event.as_of)
        files.snapshot = Snapshot(self.name, basis, event.record, file.content)
        # Requests that were let pass before an outage still keep the delay.
        paced_by = file.content if basis == "stopped" else files.snapshot.robots
        files.delay = paced_by.pace(get.agent, self._rules.fallback_agents)
        if files.outage and files.outage.began != event.record.outage_since:
            files.outage = None
        if basis != "stopped":
            files.routes.clear()
        read = m.RulesRead(
            get.agent, before, files.snapshot, replaced if event.is_fetched else None
        )
        return [read, Wake()]

    def _hold(self, ticket: Ticket, files: Files, now: float) -> list[Action]:
        record, deadline = files.robots.record, self._deadline(ticket, files, now)
        assert record
        is_new, files.outage = not files.outage, files.outage or Outage(record.outage_since, now)
        if deadline > now:
            return [m.Holding(record, deadline)] if is_new else []
        files.outage.is_given_up = True
        return [m.GivenUp(record, self._may_keep(files)), Wake()]

    def _answered(self, ticket: Ticket, reply: Reply | None, now: float) -> list[Action]:
        actions: list[Action] = []
        if ticket.kind != "own" and reply is not None:
            files = self.files(ticket.crawler)
            files.cases.pop((ticket.url, ticket.agent), None)
            if files.tdmrep and ticket.kind != "awaited":
                files.tdmrep.valid_until = min(files.tdmrep.valid_until, files.tdmrep_until)
            was_asking = self.pages.is_asking_witness
            actions = self.pages.answered(ticket, reply, now)
            actions += self._ask_witness_if_due(ticket, was_asking, now)
        if self.turn.holder is ticket:
            actions += self._end_turn(now, is_spent=True)
        return actions

    def _ask_witness_if_due(self, failing: Ticket, was_asking: bool, now: float) -> list[Action]:
        if was_asking or not self.pages.is_asking_witness:
            return []
        url, like = self.pages.throttle.witness or (f"{self.name}/", failing.request)
        witness = replace(failing, kind="own", url=url, sent_as=None)
        if self._rules.is_dry_run or not self.case(witness).is_allowed():
            return self.pages.witness_answered(None, now)
        return [m.GetWitness(url, like)]

    def _end_turn(self, now: float, *, is_spent: bool) -> list[Action]:
        turn = self.turn
        turn.holder = None
        if is_spent:
            turn.last_ended = now
        if turn.lease is not Lease.OURS:
            return [Wake()]
        turn.lease = Lease.FREE
        after = turn.delay if is_spent else max(turn.not_before - now, 0.0)
        return [m.ReleaseTurn(after, turn.delay), Wake()]


def _deny(case: Case) -> Deny:
    decision = case.decide()
    return Deny(cause_of(decision), case, decision)


def _remember(recent: dict[Any, Any], key: object, value: object, most: int) -> None:
    recent[key] = value
    if len(recent) > most:
        del recent[next(iter(recent))]
