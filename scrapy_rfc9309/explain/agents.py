"""Whom a URL is checked for: the user's crawler, or one of the well-known ones."""

import csv
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

from scrapy_rfc9309.robots import RobotsTxt, product_token
from scrapy_rfc9309.usage.values import Permissions


@dataclass(frozen=True, slots=True)
class Agent:
    name: str
    fallbacks: tuple[str, ...] = ()
    operator: str | None = None
    purpose: str | None = None

    def permissions(self, robots: RobotsTxt, url: str) -> Permissions:
        return robots.permissions(url, self.name, self.fallbacks)


@cache
def known_crawlers() -> tuple[Agent, ...]:
    table = files(__package__).joinpath("crawlers.csv").read_text(encoding="utf-8")
    return tuple(
        Agent(row["name"], tuple(row["falls_back_on"].split()), row["operator"], row["purpose"])
        for row in csv.DictReader(table.splitlines())
    )


def as_known(name: str) -> Agent:
    """The agent, with what is known of it if it is one of the well-known crawlers."""
    token = product_token(name)
    same = (replace(known, name=name) for known in known_crawlers() if known.name.lower() == token)
    return next(same, Agent(name))


def short_name(agent: str) -> str:
    """The crawler's name out of a User-Agent string, in the letter case that it has there."""
    token = product_token(agent)
    start = agent.lower().find(token)
    return agent[start : start + len(token)] or "an unnamed crawler"
