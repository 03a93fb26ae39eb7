"""What an errback receives for a request that robots.txt kept back."""

from typing import Any

from scrapy.exceptions import IgnoreRequest

from scrapy_rfc9309.origins.decision import Decision
from scrapy_rfc9309.origins.wording import deciding_line, failure, printable


class _Refusal(IgnoreRequest):
    def __init__(self, decision: Decision, message: str) -> None:
        super().__init__(message)
        self.decision = decision

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.decision,)


class RobotsDisallowed(_Refusal):
    """A rule forbids the URL."""

    def __init__(self, decision: Decision) -> None:
        line = "" if decision.verdict is None else f", by {deciding_line(decision.verdict)}"
        # It begins with Scrapy's words, for errbacks that look for them.
        super().__init__(decision, f"Forbidden by robots.txt: {printable(decision.url)}{line}")


class RobotsUnreachable(_Refusal):
    """The origin is stopped, and its requests were given up."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision, f"{decision.robots_url} is unreachable ({failure(decision)})")
