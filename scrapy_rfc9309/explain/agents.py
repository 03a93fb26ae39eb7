"""Whom a URL is checked for: the user's crawler, or one of the well-known ones."""

import csv
import re
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

from scrapy_rfc9309.robots import RobotsTxt, product_token
from scrapy_rfc9309.usage.values import Permissions

_KEY = re.compile(r"""^["']?(robotstxt_)?user[-_ ]?agent["']?\s*[:=]""", re.IGNORECASE)
_AROUND = " \t\xa0,\"'`\u201c\u201d\u201e\u2018\u2019\xab\xbb"
# What a User-Agent string goes on with after the name: a version, a comment or an address.
_AFTER_NAME = re.compile(r"$|/|\s*([(#+]|v?\d|https?:)")


@dataclass(frozen=True, slots=True)
class Agent:
    name: str
    fallbacks: tuple[str, ...] = ()
    operator: str | None = None
    purpose: str | None = None
    foreign: bool = False  # someone else's, so the project's purpose and site rules are not for it

    def permissions(self, robots: RobotsTxt, url: str) -> Permissions:
        return robots.permissions(url, self.name, self.fallbacks)


@cache
def known_crawlers() -> tuple[Agent, ...]:
    table = files(__package__).joinpath("crawlers.csv").read_text(encoding="utf-8")
    return tuple(
        Agent(
            row["name"], tuple(row["falls_back_on"].split()), row["operator"], row["purpose"], True
        )
        for row in csv.DictReader(table.splitlines())
    )


def as_known(name: str) -> Agent:
    """The agent, with what is known of it if it is one of the well-known crawlers."""
    token = product_token(name)
    same = (replace(known, name=name) for known in known_crawlers() if known.name.lower() == token)
    return next(same, Agent(name))


def bare_name(typed: str) -> str:
    """A name or User-Agent, without what is copied with it from a robots.txt, header or setting."""
    return _KEY.sub("", typed).strip(_AROUND)


def doubt_about(agent: str) -> str | None:
    """Why the name that counts may not be the one that the user meant."""
    token = product_token(agent)
    if not token:
        return "This names no crawler, so only the groups for * apply."
    if agent.lower().startswith("mozilla/") or _AFTER_NAME.match(agent, len(token)):
        return None
    return (
        f'Only "{short_name(agent)}" counts as the name. '
        "A crawler has one name, made of Latin letters, digits, - and _."
    )


def short_name(agent: str) -> str:
    """The crawler's name out of a User-Agent string, in the letter case that it has there."""
    token = product_token(agent)
    start = agent.lower().find(token)
    return agent[start : start + len(token)] or "an unnamed crawler"
