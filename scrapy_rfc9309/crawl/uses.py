"""Obeying what a fetched page says about its use, in its headers and tags."""

from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.http import Response

from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.engine import Engine
from scrapy_rfc9309.crawl.judge import Judge
from scrapy_rfc9309.crawl.proof import permissions_in
from scrapy_rfc9309.crawl.recording.dry_run import DryRun
from scrapy_rfc9309.crawl.recording.skips import Skips
from scrapy_rfc9309.origins.decision import Cause, Decision
from scrapy_rfc9309.origins.snapshot import Case
from scrapy_rfc9309.usage.values import Statement, refusal


@dataclass(frozen=True, slots=True)
class _Refusals:
    of_purpose: Statement | None
    of_links: Statement | None


class Uses:
    def __init__(
        self, engine: Engine, config: Config, judge: Judge, skips: Skips, dry_run: DryRun | None
    ) -> None:
        self._engine = engine
        self._obeys_nofollow = config.obey_nofollow
        self._judge = judge
        self._skips = skips
        self._dry_run = dry_run
        self._refusing: WeakKeyDictionary[Request, _Refusals] = WeakKeyDictionary()

    def read(self, request: Request, response: Response, case: Case) -> Decision | None:
        """Take in what a page says. Returns the decision if it is not to be used."""
        self._refusing.pop(request, None)
        if case.snapshot.basis == "site_rule":
            return None
        permissions = permissions_in(response, case.agent, case)
        for source in permissions.ignored:
            self._engine.stats.inc_value(f"robotstxt/usage/ignored/{source}")
        refused, follow = refusal(permissions, case.purposes), permissions.follow
        of_links = follow if self._obeys_nofollow and follow is not None and not follow else None
        if refused is None and of_links is None:
            return None
        self._refusing[response.request or request] = _Refusals(refused, of_links)
        if refused is None or not case.is_allowed():  # a dry run has recorded the latter
            return None
        decision = replace(case.decide(), refusal=refused)
        if 200 <= response.status < 300:  # error pages often say noindex, and cost nothing
            self._record(request, decision, "usage_fetched")
        return None if self._dry_run else decision

    def lets_through(self, output: Any, response: Response) -> bool:
        """Whether an item or request that a callback made of `response` goes on."""
        refusals = None if response.request is None else self._refusing.get(response.request)
        if refusals is None or output is None:
            return True
        if not isinstance(output, Request):
            if refusals.of_purpose is None or self._dry_run:
                return True
            self._engine.stats.inc_value("robotstxt/usage/items_dropped")
            return False
        try:
            visit = None if refusals.of_links is None else self._judge.visit(output)
        except ValueError:  # the downloader will fail it
            return True
        if visit is None:
            return True
        decision = replace(self._judge.case(visit).decide(), refusal=refusals.of_links)
        self._record(output, decision, "nofollow")
        return self._dry_run is not None

    def _record(self, request: Request, decision: Decision, cause: Cause) -> None:
        if self._dry_run:
            self._dry_run.would_skip(request, decision, cause)
        else:
            self._skips.add(request, decision, cause)
