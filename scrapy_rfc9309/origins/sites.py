"""The user's own rules for single sites (RFC9309_SITES)."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class SiteRule:
    """One entry of RFC9309_SITES."""

    entry: str  # its key, as the user wrote it
    obey: bool = True
    block: bool = False
    delay: float | None = None
    note: str | None = None
