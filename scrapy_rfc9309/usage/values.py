"""The purposes of a crawl, and the statements that refuse them."""

from collections.abc import Iterable

from scrapy_rfc9309.robots.permissions import NOTHING_SAID, Permissions, Statement

# Pickles, such as those in a JOBDIR, may name this module as the home of the two classes.
__all__ = ["NOTHING_SAID", "PURPOSES", "Permissions", "Statement", "refusal"]

# The fields of Permissions that can refuse each purpose.
PURPOSES = {"search": ("search", "index"), "ai-train": ("ai_train",), "ai-input": ("ai_input",)}


def refusal(permissions: Permissions, purposes: Iterable[str]) -> Statement | None:
    """The statement that refuses one of the purposes. It is false, so test it with `is None`."""
    for purpose in purposes:
        for field in PURPOSES[purpose]:
            statement: Statement | None = getattr(permissions, field)
            if statement is not None and not statement.allowed:
                return statement
    return None
