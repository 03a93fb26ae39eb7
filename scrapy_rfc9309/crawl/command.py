"""How a session differs when it serves a command, such as `check`, and not a crawl."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from scrapy.exceptions import IgnoreRequest

from scrapy_rfc9309.crawl.gate.driver import Driver
from scrapy_rfc9309.crawl.gate.tickets import RequestTicket, Tickets
from scrapy_rfc9309.crawl.gate.waiting_room import WaitingRoom
from scrapy_rfc9309.crawl.scrapy_private.downloads import Abandoned
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.origins.messages import Status, Wait
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.stores.protocol import Store

# The agent that the user has named. It overrules ROBOTSTXT_USER_AGENT.
AGENT_KEY = "_rfc9309_agent"


class Command(NamedTuple):
    store: Store | None
    site_rule: Callable[[str], SiteRule | None]
    longest_pause: float  # or hold, that it sits out

    def sits_out(self, wait: Wait) -> bool:
        return wait.reason != "outage" and wait.ends - time.time() <= self.longest_pause


class Unsent(IgnoreRequest, Abandoned):
    """The request would have had to wait too long. Our own fetches take it for no answer."""

    def __init__(self, wait: Wait) -> None:
        super().__init__("The command does not wait for the site any longer")
        self.wait = wait


class CommandTickets(Tickets):
    def address(self, ticket: RequestTicket, agent: str | None = None) -> RequestTicket:
        return super().address(ticket, ticket.request.meta.get(AGENT_KEY, agent))


class CommandWaitingRoom(WaitingRoom):
    def __init__(self, engine: Engine, driver: Driver, command: Command) -> None:
        super().__init__(engine, driver)
        self._command = command

    async def wait(
        self, ticket: RequestTicket, wait: Wait, *, is_for_a_moment: bool = False
    ) -> Status:
        status = await super().wait(ticket, wait, is_for_a_moment=is_for_a_moment)
        if isinstance(status, Wait):
            raise Unsent(status)
        return status

    def _stays_until(self, waiter: Any, wait: Wait) -> float:
        if self._engine.closing or not self._command.sits_out(wait):
            return 0.0
        return super()._stays_until(waiter, wait)
