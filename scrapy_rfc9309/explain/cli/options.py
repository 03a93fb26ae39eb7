"""The options that commands share."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial, wraps
from typing import Any

import click

from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.inputs import trimmed
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.origins.record import DAY, HOUR, MINUTE

Command = Callable[..., int | None]  # gives its exit status

AGENT_DEFAULT = "[default: the project's, else the one on record, else Scrapy's]"

_UNITS = {"s": 1.0, "m": MINUTE, "min": MINUTE, "h": HOUR, "d": DAY}
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f")
_TIME_FORMATS = [
    "%Y-%m-%d",
    *(f"%Y-%m-%d{gap}{clock}{zone}" for gap in " T" for clock in _CLOCKS for zone in ("", "%z")),
]


def seconds_in(typed: str) -> float:
    """Of a span such as 90s or 2h, and 0 if it is none."""
    parts = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]+)", trimmed(typed).lower())
    return float(parts[1]) * _UNITS.get(parts[2], 0) if parts else 0


def _timestamp(typed: str) -> float:
    """A span means so long ago. This takes the times that the commands and Scrapy print, too."""
    if seconds := seconds_in(typed):
        return max(time.time() - seconds, 0)
    text = re.sub(r"\s*(UTC|GMT)$", "Z", typed.strip().upper())
    for zone in time.tzname:
        text = text.removesuffix(f" {zone}")
    for pattern in _TIME_FORMATS:
        with suppress(ValueError, OverflowError):
            return datetime.strptime(text, pattern).timestamp()
    raise ValueError(
        "give a time such as 2026-12-01, '2026-12-01 18:00' or 2026-12-01T18:00Z, "
        "or how long ago, such as 2h."
    )


time_option = partial(click.option, type=_timestamp, metavar="TIME")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_store_option = click.option(
    "--store",
    metavar="STORE",
    help="A SQLite file, sqlite:///PATH or redis://...  [default: the project's]",
)
_set_option = click.option(
    "-s", "--set", "pairs", multiple=True, metavar="NAME=VALUE", help="Set a Scrapy setting."
)


def with_project(
    *, store: bool = True, spider_filters: bool = False, sure_of_store: bool = False
) -> Callable[[Command], Command]:
    """Add --store, --spider and -s, and hand the command the `project` that they describe.

    Where --spider also filters records, it may name a spider that the project does not have.
    `sure_of_store` is for commands that would do harm on another store than the crawls use.
    """
    lead = "Only this spider's records, and use its" if spider_filters else "Use this spider's"
    spider_option = click.option("--spider", metavar="NAME", help=f"{lead} custom_settings.")

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(
            pairs: tuple[str, ...], spider: str | None, store: str | None = None, **rest: Any
        ) -> int | None:
            overrides = dict(map(_setting, pairs))
            project = Project(store, overrides, spider, spider_must_exist=not spider_filters)
            if sure_of_store:
                project.refuse_doubtful_store()
            return command(project=project, **rest)

        with_settings = spider_option(_set_option(run))
        return _store_option(with_settings) if store else with_settings

    return decorate


def _setting(pair: str) -> tuple[str, str]:
    name, equals, value = pair.partition("=")
    if not (name.strip() and equals):
        raise Problem("-s takes NAME=VALUE, as in -s USER_AGENT=owlbot")
    return name.strip(), value
