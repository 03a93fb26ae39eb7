"""`site`: rules for single sites, which every crawl on the store obeys."""

import getpass
import math
import time
from dataclasses import replace

import click

from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import json_option, seconds_in, with_project
from scrapy_rfc9309.explain.cli.rows import Json, time_or_none
from scrapy_rfc9309.explain.cli.terminal import say
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.inputs import shown, trimmed
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report.words import counted, local_time
from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.origins.site_orders import Action, SiteOrder, standing_orders
from scrapy_rfc9309.origins.sites import names_covering, names_of
from scrapy_rfc9309.origins.wording import iso_time
from scrapy_rfc9309.stores.protocol import Batch, Store

_LONGEST_HOLD = 30 * DAY
_TO_THE_SECOND = "%Y-%m-%d %H:%M:%S %Z"


def _key(typed: str) -> str:
    try:
        names_of(trimmed(typed))
    except ValueError as error:
        raise ValueError(f"{shown(typed)}: {error}.") from None
    return trimmed(typed)


def _hold_time(typed: str) -> float:
    seconds = seconds_in(typed)
    if not 0 < seconds <= _LONGEST_HOLD:
        raise ValueError("give a time such as 90s, 30m, 2h or 1d, of 30d at most.")
    return seconds


def _delay(typed: str) -> float:
    try:
        seconds = float(trimmed(typed).lower().removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= DAY:
        raise ValueError(f"give a number of seconds above 0, and of {DAY:.0f} at most.")
    return seconds


_host_argument = click.argument("host", type=_key)
_note_option = click.option(
    "--note", metavar="TEXT", help="Your reason, which stays with the rule."
)


@click.group("site")
def command() -> None:
    """Block, slow down or hold a site in every crawl on the store.

    HOST is a host (shop.example), its subdomains ('*.shop.example') or an origin
    (https://shop.example:8443).
    """


@command.command()
@_host_argument
@_note_option
@with_project(sure_of_store=True)
def block(host: str, note: str | None, project: Project) -> None:
    """Send the site nothing, and record its requests as skipped."""
    _order(project, host, "block", 0.0, note)


@command.command()
@_host_argument
@click.argument("seconds", type=_delay)
@_note_option
@with_project(sure_of_store=True)
def delay(host: str, seconds: float, note: str | None, project: Project) -> None:
    """Leave at least SECONDS between the site's pages."""
    _order(project, host, "delay", seconds, note)


@command.command()
@_host_argument
@click.option(
    "--for", "seconds", type=_hold_time, required=True, metavar="TIME", help="90s, 30m, 2h or 1d."
)
@_note_option
@with_project(sure_of_store=True)
def hold(host: str, seconds: float, note: str | None, project: Project) -> None:
    """Keep the site's requests waiting for a time, and lose none."""
    _order(project, host, "hold", seconds, note)


@command.command()
@_host_argument
@with_project(sure_of_store=True)
def clear(host: str, project: Project) -> None:
    """Remove the store's rules with this key, and end the site's pause."""
    now = time.time()
    with project.store() as store:
        orders, pauses = _with_key(store, host, now), _pauses_under(store, host)
    if not (orders or pauses):
        raise Problem(
            f"{store.name} has no rule for {shown(host)}, and no pause: `site list` shows the rules"
        )
    with project.store(create=True) as store:
        cleared = [replace(order, cleared=now) for order in orders]
        lifted = {pause.origin: _lifted(pause, now) for pause in pauses}
        store.write(Batch(site_orders=cleared, pauses=lifted), now)
        for order in orders:
            say(("Cleared ", "bold"), f"{order.entry}: {_effect(order)}")
        for pause in pauses:
            say(("Lifted ", "bold"), f"{pause.origin}: its pause after {pause.answer}")
        _tell_of_the_rest(store, host, now)


@command.command("list")
@with_project(sure_of_store=True)
@json_option
def list_rules(project: Project, as_json: bool) -> None:
    """List the store's rules."""
    now = time.time()
    with project.store() as store:
        orders = standing_orders(store.site_orders(now), now)
        running = _running(store, now)
    if as_json:
        terminal.print_json([_json(order) for order in orders])
        return
    if orders:
        rows = [(o.entry, _effect(o), local_time(o.at), o.user, o.note or "") for o in orders]
        terminal.table(("Site", "Rule", "Set", "By", "Note"), rows, optional=("Note",))
    else:
        say("There are no rules for sites.")
    say(f"The store is {store.name}, with {counted(running, 'running worker')}.")


def _order(project: Project, host: str, action: Action, seconds: float, note: str | None) -> None:
    with project.store(create=True) as store:
        now = time.time()
        order = SiteOrder(host, action, now, _user(), seconds, note)
        earlier = [
            replace(o, cleared=now) for o in _with_key(store, host, now) if o.action == action
        ]
        store.write(Batch(site_orders=[*earlier, order]), now)
        say((f"{host}: ", "bold"), _effect(order))
        _tell_of_the_rest(store, host, now, order)


def _with_key(store: Store, key: str, now: float) -> list[SiteOrder]:
    orders = standing_orders(store.site_orders(now), now)
    return [order for order in orders if names_of(order.entry) & names_of(key)]


def _pauses_under(store: Store, key: str) -> list[Pause]:
    names = names_of(key)
    return [
        pause
        for pause in store.pauses(0)
        if pause.state in ("paused", "given_up") and names & set(names_covering(pause.origin))
    ]


def _lifted(pause: Pause, now: float) -> Pause:
    at = max(now, pause.at + 0.001)  # the later one wins, and a worker's clock may be ahead
    return replace(pause, state="over", at=at, until=0.0, asked_until=0.0, is_lifted=True)


def _running(store: Store, now: float) -> int:
    return sum(run.state(now) == "running" for run in store.runs())


def _tell_of_the_rest(store: Store, key: str, now: float, new: SiteOrder | None = None) -> None:
    """Enough to notice a mistaken store, or a rule that is still in the way."""
    covering = {
        one
        for name in names_of(key)
        for one in names_covering(name if "://" in name else f"http://{name}")
    }
    for order in standing_orders(store.site_orders(now), now):
        if order != new and names_of(order.entry) & (covering | names_of(key)):
            say(f"Also in force, {order.entry}: {_effect(order)}")
    if running := _running(store, now):
        say(f"{counted(running, 'running worker')} on {store.name} will obey within 2 s.")
    else:
        say(f"No crawl is running on {store.name}. Later ones will obey.")


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "an unnamed user"


def _effect(order: SiteOrder) -> str:
    if order.action == "hold":
        return f"held until {local_time(order.at + order.seconds, _TO_THE_SECOND)}"
    return "blocked" if order.action == "block" else f"at least {order.seconds:g} s between pages"


def _json(order: SiteOrder) -> Json:
    return {
        "site": order.entry,
        "rule": order.action,
        "delay": order.seconds if order.action == "delay" else None,
        "until": time_or_none(order.end if order.action == "hold" else None),
        "note": order.note,
        "set_at": iso_time(order.at),
        "user": order.user,
    }
