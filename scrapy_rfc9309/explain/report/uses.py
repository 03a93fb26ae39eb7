"""What a site says about the use of a page, as rows for people."""

from dataclasses import dataclass

from scrapy_rfc9309.explain.agents import Agent
from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.robots.file import paths_with_statements
from scrapy_rfc9309.usage.values import Permissions, Statement

FIELDS = {
    "search": "Search",
    "ai_train": "AI training",
    "ai_input": "AI input",
    "index": "Indexing",
    "follow": "Following its links",
}
# The fields that speak to a well-known crawler, by its purpose.
_CONCERNS = {"search": ("search", "index"), "training": ("ai_train",), "user fetch": ("ai_input",)}
_MOST_PATHS = 20
_LEVELS = {
    "immediate": "immediate, so nothing may be stored or reused",
    "reference": "reference, the middle one of the three levels",
    "full": "full, the most that Content-Signal grants",
}


@dataclass(frozen=True, slots=True)
class Use:
    name: str
    statement: Statement

    @property
    def word(self) -> str:
        return "allowed" if self.statement.allowed else "refused"


def uses_in(permissions: Permissions, fields: tuple[str, ...] = tuple(FIELDS)) -> list[Use]:
    said = ((FIELDS[field], getattr(permissions, field)) for field in fields)
    return [Use(name, statement) for name, statement in said if statement is not None]


def use_for(agent: Agent, permissions: Permissions) -> Use | None:
    """What is said of the crawler's purpose, or of any if that is unknown. A refusal goes first."""
    said = uses_in(permissions, _CONCERNS.get(agent.purpose or "", tuple(FIELDS)))
    return min(said, key=lambda use: use.statement.allowed, default=None)


def terms_in(permissions: Permissions) -> list[tuple[str, str]]:
    """The addresses of terms that the site points to, each with a label."""
    policy = [("TDM policy", permissions.tdm_policy)] if permissions.tdm_policy else []
    return [*(("License", url) for url in permissions.licenses), *policy]


def level_in(permissions: Permissions) -> str | None:
    """Content-Signal's `use`, in words."""
    return _LEVELS.get(permissions.use or "")


def uses_across(robots: RobotsTxt, agent: Agent) -> list[Use]:
    """What a file says of the home page, and of each path that a statement names."""
    named = (pattern.rstrip("$") for pattern in paths_with_statements(robots))
    paths = [*dict.fromkeys(("/", *named))]
    found = (uses_in(agent.permissions(robots, path)) for path in paths[:_MOST_PATHS])
    return [*dict.fromkeys(use for uses in found for use in uses)]
