"""What a parsed file hands out. Lines count from 1, and every text encodes as UTF-8."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Rule:
    """An Allow or Disallow line, without its comment and outer white space."""

    line: int
    text: str


@dataclass(frozen=True, slots=True)
class Group:
    """The User-agent line through which a group applies."""

    line: int
    text: str


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a file says about one URL for one crawler. It is true when the URL is allowed."""

    allowed: bool
    reason: Literal["rule", "no_match", "no_group", "robots_txt", "unreachable"]
    rule: Rule | None
    group: Group | None

    def __bool__(self) -> bool:
        # Otherwise `if robots.check(...)` would fetch everything.
        return self.allowed


@dataclass(frozen=True, slots=True)
class CrawlDelay:
    """The gap between requests that a site asks for, and the line that does so."""

    seconds: float
    line: int
    text: str


@dataclass(frozen=True, slots=True)
class OtherRecord:
    """A `key: value` line that the parser does not act on, such as Content-Signal."""

    line: int
    key: str
    value: str


@dataclass(frozen=True, slots=True)
class Finding:
    """A lint result. An error means that the line is not used, a warning that it is."""

    line: int
    code: str
    level: Literal["error", "warning"]
    message: str


@dataclass(frozen=True, slots=True)
class Oddity:
    """An odd reason why a crawler is left without the rules that a site may have meant for it."""

    code: str  # fit for the name of a stat
    message: str  # one sentence, with the cause and what follows from it
    line: int | None = None
