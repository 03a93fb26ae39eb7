"""What a site has said about using a page."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Statement:
    """One thing that a site said. It is true when the use is allowed."""

    allowed: bool
    source: str  # the scheme, and where it stood
    text: str
    line: int | None = None  # in robots.txt

    def __bool__(self) -> bool:
        return self.allowed
