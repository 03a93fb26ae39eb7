"""Whom a URL is checked for: the user's crawler, or one of the well-known ones."""

import csv
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from scrapy_rfc9309.robots import RobotsTxt, Verdict, product_token
from scrapy_rfc9309.usage.values import Permissions


@dataclass(frozen=True, slots=True)
class Agent:
    name: str
    fallbacks: tuple[str, ...] = ()
    operator: str | None = None
    purpose: str | None = None

    def check(self, robots: RobotsTxt, url: str) -> Verdict:
        return robots.check(url, self.name, fallback_agents=self.fallbacks)

    def permissions(self, robots: RobotsTxt, url: str) -> Permissions:
        return robots.permissions(url, self.name, self.fallbacks)


@cache
def known_crawlers() -> tuple[Agent, ...]:
    table = files(__package__).joinpath("crawlers.csv").read_text(encoding="utf-8")
    return tuple(
        Agent(row["name"], tuple(row["falls_back_on"].split()), row["operator"], row["purpose"])
        for row in csv.DictReader(table.splitlines())
    )


def known_fallbacks(name: str) -> tuple[str, ...]:
    token = product_token(name)
    return next((known.fallbacks for known in known_crawlers() if known.name.lower() == token), ())


def short_name(agent: str) -> str:
    """The crawler's name out of a User-Agent string, in the letter case that it has there."""
    token = product_token(agent)
    start = agent.lower().find(token)
    return agent[start : start + len(token)] or "an unnamed crawler"
