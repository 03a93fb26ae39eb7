"""What the status of a response to a robots.txt request means (RFC 9309, 2.3.1)."""

from typing import Literal

# Departures: a 429 counts as a 5xx, as it does for Google, and Shopify's 430 means the same.
# A 407 comes from a proxy, and says nothing about the site.
_NO_SIGN_OF_A_MISSING_FILE = (407, 429, 430)


def outcome_of(status: int) -> Literal["fetched", "missing", "unreachable"]:
    """A redirect is the caller's to follow. One that was not followed leaves the rules unknown."""
    if 200 <= status < 300:
        return "fetched"
    if 400 <= status < 500 and status not in _NO_SIGN_OF_A_MISSING_FILE:
        return "missing"
    return "unreachable"
