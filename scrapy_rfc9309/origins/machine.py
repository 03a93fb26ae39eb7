"""One origin in one crawl: may this request go now? It has no I/O and no clock.

    origin.status(ask, now)      Go, Wait or Deny. It decides nothing anew and starts nothing.
    origin.receive(event, now)   The only way to change it. Returns what is to be done.

A request passes these questions in order. The first that does not say "go on" is the answer.

    the user's rule   blocked ............................................. Deny
                      held ................................................ Wait
    robots.txt        UNKNOWN ──► FETCHING ──► CURRENT ──► EXPIRED ──► FETCHING ...
                                     │ ▲          forbids the URL ......... Deny
                                     ▼ │ retry
                                   STOPPED ──► deadline ──► GIVEN UP ...... Deny, or keep
    tdmrep.json       the same, but a failure stops nothing
    its pages         SERVING ──► ten fail ──► ASKING HOME ──► served ──► SERVING
                         │ ▲                       │ not served
                     429 ▼ │ probe served          ▼
                       PAUSED ◄──────────────────────  probe fails: twice as long
                         └──► five probes and the deadline ──► GIVEN UP ... Deny, or keep
    the turn          FREE ──► CLAIMING ──► OURS ──► ON THE WIRE ──► gap ──► FREE
                      only under a gap, or for a probe

Every Wait has a time. One for a running action is cut short by the Wake at that action's end.
"""

from dataclasses import dataclass, replace
from typing import Any

from scrapy_rfc9309.origins import messages as m
from scrapy_rfc9309.origins.decision import cause_of
from scrapy_rfc9309.origins.files import File, Files, GetFile, Outage
from scrapy_rfc9309.origins.holding import Activity, HoldPolicy
from scrapy_rfc9309.origins.messages import Action, Ask, Deny, Event, Go, Status, Wait, Wake
from scrapy_rfc9309.origins.pacing import Turn
from scrapy_rfc9309.origins.pages import Pages
from scrapy_rfc9309.origins.pause import NO_REPLY, Backoff
from scrapy_rfc9309.origins.policy import MAX_RETRY_DELAY, Policy
from scrapy_rfc9309.origins.record import HOUR
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.snapshot import NO_RULES, Case, Snapshot

# A running action ends its waits with a Wake. This is only the net under that.
RECHECK = 30.0
_REMEMBERED_CASES = 32
_ROUTES = 8
_HEAD_START_OF_PAGES = 0.25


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
    __slots__ = ("__weakref__", "_activity", "_files", "_rules", "name", "pages", "site", "turn")

    def __init__(self, name: str, rules: Rules, activity: Activity, site: SiteRule | None) -> None:
        self.name, self.site = name, site
        self.turn = Turn()
        self.pages = Pages(name, rules.backoff)
        self._rules, self._activity = rules, activity
        self._files: dict[str, Files] = {}  # by crawler

    # Asking.

    def status(self, ask: Ask, now: float) -> Status:
        status = self._status(ask, now)
        if not self._rules.is_dry_run:
            return status
        # A dry run keeps to the user's own rules, and waits for an origin's first files.
        if isinstance(status, Deny):
            return status if status.cause == "blocked" or ask.is_own else Go(status.case)
        if isinstance(status, Go):
            return Go(status.case)
        is_first = status.file and status.reason == "fetch" and not status.file.was_attempted
        return status if is_first or status.reason == "hold" else Go(self.case(ask))

    def is_open(self, crawler: str, now: float) -> bool:
        """A quick look: whether no request of this crawler has to wait, whatever its URL."""
        files = self._files.get(crawler)
        return (
            files is not None
            and files.robots.is_current(now)
            and files.snapshot.basis != "stopped"
            and (files.tdmrep is None or files.tdmrep.is_current(now))
            and not (self.site or files.delay or self.pages.holds_back(now))
            and self.name not in self._activity.over_share
        )

    def is_in_use(self, now: float) -> bool:
        """Whether forgetting it would lose a gap, a pause or an outage's back-off."""
        turn = self.turn
        for files in self._files.values():
            if files.snapshot.basis == "stopped" and files.robots.is_current(now):
                return True
        return turn.state != "free" or turn.due(turn.gap, now) > now or self.pages.holds_back(now)

    def gap(self, crawler: str) -> float:
        site, line = self.site, self.files(crawler).delay
        gap = min(line.seconds, self._rules.longest_delay) if line and self._obeys else 0.0
        if site is None:
            return gap
        return max(gap if site.delay is None else site.delay, site.min_delay)

    def files(self, crawler: str) -> Files:
        if (files := self._files.get(crawler)) is None:
            tdmrep = File("tdmrep.json", None) if "ai-train" in self._rules.purposes else None
            files = Files(Snapshot(self.name), File("robots.txt", NO_RULES), tdmrep)
            self._files[crawler] = files
        return files

    def case(self, ask: Ask, snapshot: Snapshot | None = None) -> Case:
        """What a decision on the request would rest on just now."""
        files, rules = self.files(ask.crawler), self._rules
        snapshot = (snapshot or files.snapshot) if self._obeys else Snapshot(self.name, "site_rule")
        case = Case(ask.url, ask.agent, snapshot, rules.fallback_agents, self.site, ask.sent_as)
        if rules.purposes and self._obeys and not ask.is_own:
            case.purposes, case.is_sitemap = rules.purposes, ask.is_sitemap
            case.tdmrep = files.tdmrep.content if files.tdmrep else None
        if files.cases and (earlier := files.cases.get((ask.url, ask.agent))):
            case.take_over(earlier)
        return case

    @property
    def _obeys(self) -> bool:
        return self.site is None or (self.site.obey and not self.site.block)

    def _status(self, ask: Ask, now: float) -> Status:
        if site := self.site:
            if site.block:
                return _refuse(self.case(ask))
            is_spared = ask.already_downloaded or (ask.is_own and ask.is_exempt)
            if site.hold_until and now < site.hold_until and not is_spared:
                return Wait("hold", site.hold_until, site.hold_until)
        if ask.is_exempt:
            return Go(None)
        if ask.is_queued and self.name in self._activity.over_share:
            return Wait("files", now + RECHECK)
        files = self.files(ask.crawler)
        is_decided = ask.is_sending and not ask.has_waited
        status = Go(None) if is_decided else self._by_files(ask, files, now)
        if ask.already_downloaded or isinstance(status, Deny) or self._rules.is_dry_run:
            return status
        if isinstance(status, Wait):  # a site that has asked for a pause gets no fetch either
            return (status.reason == "fetch" and self._by_pause(ask, now)) or status

        gap = self.gap(ask.crawler)
        if not (gap or self.pages.holds_back(now)) or (ask.is_cached and ask.is_cached()):
            return status
        if case := status.case:
            _remember(files.cases, (ask.url, ask.agent), case, _REMEMBERED_CASES)
        elif not ask.is_sending:
            return status
        return self._by_pause(ask, now) or self._by_turn(ask, status, gap, now)

    def _by_files(self, ask: Ask, files: Files, now: float) -> Status:
        if not self._obeys:
            return Go(self.case(ask))
        robots, tdmrep = files.robots, files.tdmrep
        if not robots.is_current(now) or files.snapshot.basis == "stopped":
            if ask.is_unseen and not (robots.was_attempted or robots.is_coming):
                # The middlewares before ours may exempt it, or give it the proxy for the fetch.
                return Go(None)
            if self._is_replayed(ask):
                return self._by_copy_of_any_age(ask, robots, now)
            if robots.is_current(now):
                return self._by_outage(ask, files, now)
            return Wait("fetch", now + RECHECK, file=robots)

        case = self.case(ask)
        if tdmrep and not (ask.is_own or tdmrep.is_current(now) or self._is_replayed(ask)):
            # What an expired tdmrep.json refuses is no reason to keep it.
            without = replace(case, tdmrep=None)
            if without.take_over(case).is_allowed():
                _remember(files.cases, (ask.url, ask.agent), without, _REMEMBERED_CASES)
                return Wait("fetch", now + RECHECK, file=tdmrep)
            case = without
        return Go(case) if case.is_allowed() else _refuse(case)

    def _is_replayed(self, ask: Ask) -> bool:
        return self._rules.is_replay and ask.is_cached is not None and ask.is_cached()

    def _by_copy_of_any_age(self, ask: Ask, robots: File[Any], now: float) -> Status:
        """Nothing reaches the site, so a stored copy decides. Without one, all is allowed."""
        record = robots.record
        if not robots.was_looked_up:
            return Wait("fetch", now + RECHECK, file=robots)
        if record is None or record.last_good is None:
            return Go(self.case(ask, Snapshot(self.name, "no_rules", record)))
        is_fresh = self._rules.policy.basis(record, now) == "fresh"
        copy = Snapshot(self.name, "fresh" if is_fresh else "last_good", record, robots.content)
        case = self.case(ask, copy)
        return Go(case) if case.is_allowed() else _refuse(case)

    def _by_outage(self, ask: Ask, files: Files, now: float) -> Status:
        robots, outage = files.robots, files.outage
        assert robots.record
        if ask.is_own or self._rules.is_dry_run:  # another origin's pages may wait for ours
            return _refuse(self.case(ask))
        if robots.record.last_attempt.trouble == "project":  # waiting would not mend it
            return _refuse(self.case(ask))
        if outage and outage.is_given_up:
            if ask.can_keep and self._may_keep(files):
                # Pages that turn up elsewhere can make it one dead link among many.
                until = robots.valid_until if robots.record.last_good else now + 1
                return Wait("resume", min(until, robots.valid_until), file=robots)
            return _refuse(self.case(ask))
        deadline = self._deadline(ask, files, now)
        if deadline > now:
            return Wait("outage", min(deadline, robots.valid_until), deadline, file=robots)
        if robots.record.last_attempt.at < deadline and self._rules.holding.timeout:
            return Wait("fetch", now + RECHECK, file=robots)  # the last attempt
        return Wait("outage", now, deadline, file=robots)  # until it is next in line

    def _deadline(self, ask: Ask, files: Files, now: float) -> float:
        assert files.robots.record
        since = files.outage.held_since if files.outage else now
        return self._rules.holding.deadline(files.robots.record, since, self._free_until(ask))

    def _free_until(self, ask: Ask) -> float:
        """Holding costs nothing while there is other work, unless it stops another's pages."""
        stops_pages = ask.file_of != self.name and ask.file_of in self._activity.over_share
        return 0.0 if stops_pages else self._activity.last_busy

    def _may_keep(self, files: Files) -> bool:
        """Whether the outage has lost the crawl, rather than one dead link among many."""
        is_known = files.snapshot.last_good is not None
        return bool(self._rules.holding.timeout) and (is_known or not self._activity.has_pages)

    def _by_pause(self, ask: Ask, now: float) -> Deny | Wait | None:
        pages = self.pages
        if pages.is_asking_home and not ask.is_own:
            return Wait("pause", now + RECHECK)
        if not (refusal := pages.pause(now)):
            return None
        until = refusal.until
        if ask.is_direct and refusal.pauses % 2 == 0:  # or a bad file would be every probe
            until += self.gap(ask.crawler) + _HEAD_START_OF_PAGES
        if now >= until:
            return None
        # If only a section refuses, the pages outside it wait for the next probe, and to keep
        # those inside would keep the others behind them.
        if not pages.is_given_up or refusal.section_with(ask.url) != refusal.section:
            return Wait("pause", until, refusal.until, refusal=refusal)
        if ask.can_keep and self._rules.holding.timeout and refusal.section == "/":
            return Wait("resume", refusal.until, refusal=refusal)
        case = self.case(ask)
        return Deny("refusing", case, replace(case.decide(), answer=refusal.answer))

    def _by_turn(self, ask: Ask, go: Go, gap: float, now: float) -> Status:
        turn = self.turn
        if turn.holder is ask.request and not turn.is_on_wire:
            return Go(go.case, takes_turn=True)
        if not (gap or self.pages.pause(now)):
            return go
        # The turn covers the time on the wire. Until then it is only promised, and one that is
        # about to be sent takes it from one that is still on its way.
        if turn.is_on_wire or (turn.holder is not None and not ask.is_sending):
            return Wait("pace", now + RECHECK, gap=gap)
        if (due := turn.due(gap, now)) > now:
            return Wait("pace", due, gap=gap)
        if turn.state != "ours":
            return Wait("turn", now + RECHECK, gap=gap)
        return Go(go.case, takes_turn=True)

    # Changing.

    def receive(self, event: Event, now: float) -> list[Action]:
        turn = self.turn
        match event:
            case m.NextInLine(ask):
                return self._start_what_it_waits_for(ask, now)
            case m.TurnTaken(ask):
                turn.holder, turn.is_on_wire = ask.request, ask.is_sending
                return []
            case m.TurnClaimed(is_granted, seconds):
                turn.state = "ours" if is_granted else "free"
                turn.not_before = now + seconds if seconds else 0.0
                return [Wake()]
            case m.TurnUnused(is_spent):
                if turn.holder is not None and not is_spent:
                    turn.holder = None
                    return [Wake()]
                return self._end_turn(now, is_spent=is_spent)
            case m.Answered():
                return self._answered(event, now)
            case m.Recovered():
                return self.pages.vouch(now)
            case m.FileArrived():
                return self._file_arrived(event, now)
            case m.HomeAnswered(reply):
                return [*self.pages.home_answered(reply, now), Wake()]
            case m.PauseShared(refusal):
                return self.pages.take_over(refusal, now)
            case m.SiteChanged(site):
                self.site = site
                return [Wake()]
            case m.ShareUsedUp(is_used_up):
                over_share = self._activity.over_share
                (over_share.add if is_used_up else over_share.discard)(self.name)
                return [Wake()]
            case m.Closing():
                ended = (
                    self._end_turn(now, is_spent=turn.is_on_wire) if turn.state != "free" else []
                )
                return [*self.pages.close(now), *ended]

    def _start_what_it_waits_for(self, ask: Ask, now: float) -> list[Action]:
        wait, files = self._status(ask, now), self.files(ask.crawler)
        if not isinstance(wait, Wait):
            return []
        if wait.file is files.robots:
            _remember(files.routes, ask.proxy, ask.request, _ROUTES)
        if wait.file and wait.reason == "fetch":
            return [] if wait.file.is_coming else [self._get(wait.file, ask, now)]
        if wait.reason == "outage":
            return self._hold(ask, files, now)
        if wait.reason == "turn" and self.turn.state == "free":
            self.turn.state, self.turn.gap = "claiming", wait.gap
            home = self._ask_home(ask, now) if self.pages.are_probes_in_doubt(now) else []
            return [*home, m.ClaimTurn(wait.gap)]
        if self.pages.pause(now):
            holding = self._rules.holding
            deadline = holding.deadline_of_known(self.pages.held(now), self._free_until(ask))
            return self.pages.hold(ask.agent, deadline, bool(holding.timeout), now)
        if wait.reason == "pace":
            if ask.file_of or not ask.is_direct:
                self._activity.note_busy(min(self.turn.due(wait.gap, now), wait.until))
            if files.delay and self._obeys and not (self.site and self.site.delay is not None):
                return [m.Slowed(files.delay, wait.gap)]
        return []

    def _get(self, file: File[Any], ask: Ask, now: float) -> GetFile:
        files, cause = self.files(ask.crawler), ask.request
        if file is files.robots and file.record and file.was_attempted:
            cause = list(files.routes.values())[file.record.failures % len(files.routes)]
        # A crawl's first request and a hold's deadline do not wait for an earlier back-off.
        since = now if file.is_current(now) or not file.was_attempted else None
        file.is_coming, file.valid_until = True, 0.0
        known, policy, is_offline = file.record, self._policy(file), self._is_replayed(ask)
        return GetFile(file.name, ask.crawler, ask.agent, cause, known, policy, since, is_offline)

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
            file.valid_until += HOUR + self.gap(get.crawler) if self.gap(get.crawler) else 0.0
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

    def _hold(self, ask: Ask, files: Files, now: float) -> list[Action]:
        record, deadline = files.robots.record, self._deadline(ask, files, now)
        assert record
        is_new, files.outage = not files.outage, files.outage or Outage(record.outage_since, now)
        if deadline > now:
            return [m.Holding(record, deadline)] if is_new else []
        files.outage.is_given_up = True
        return [m.GivenUp(record, self._may_keep(files)), Wake()]

    def _answered(self, event: m.Answered, now: float) -> list[Action]:
        ask, actions = event.ask, []
        if not ask.is_own:
            files = self.files(ask.crawler)
            files.cases.pop((ask.url, ask.agent), None)
            if files.tdmrep and not ask.is_awaited:
                files.tdmrep.valid_until = min(files.tdmrep.valid_until, files.tdmrep_until)
            actions = self.pages.answered(event, now)
            if self.pages.is_in_doubt(now):
                actions += self._ask_home(ask, now)
        if self.turn.holder is ask.request:
            actions += self._end_turn(now, is_spent=True)
        return actions

    def _ask_home(self, cause: Ask, now: float) -> list[Action]:
        home = replace(cause, url=f"{self.name}/", sent_as=None, is_own=True)
        if self._rules.is_dry_run or not self.case(home).is_allowed():
            return self.pages.home_answered(NO_REPLY, now)
        return self.pages.ask_home(cause)

    def _end_turn(self, now: float, *, is_spent: bool) -> list[Action]:
        turn = self.turn
        turn.free(now if is_spent else None)
        after = turn.gap if is_spent else max(turn.not_before - now, 0.0)
        return [m.ReleaseTurn(after, turn.gap), Wake()]


def _refuse(case: Case) -> Deny:
    decision = case.decide()
    return Deny(cause_of(decision), case, decision)


def _remember(recent: dict[Any, Any], key: object, value: object, most: int) -> None:
    recent[key] = value
    if len(recent) > most:
        del recent[next(iter(recent))]
