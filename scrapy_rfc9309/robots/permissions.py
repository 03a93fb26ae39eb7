"""What a site has said about using a page."""

from dataclasses import dataclass

# How much of a page may be kept and reused, from least to most.
USE_LEVELS = ("immediate", "reference", "full")


@dataclass(frozen=True, slots=True)
class Statement:
    """One thing that a site said. It is true when the use is allowed."""

    allowed: bool
    source: str  # the scheme, and where it stood
    text: str
    line: int | None = None  # in robots.txt

    def __bool__(self) -> bool:
        return self.allowed


@dataclass(frozen=True, slots=True, kw_only=True)
class Permissions:
    """What a site said about one page. A statement is None where it said nothing."""

    index: Statement | None = None
    follow: Statement | None = None
    search: Statement | None = None
    ai_train: Statement | None = None
    ai_input: Statement | None = None
    use: str | None = None  # Content-Signal's level, one of USE_LEVELS
    tdm_policy: str | None = None  # the URL of TDMRep's terms
    licenses: tuple[str, ...] = ()  # the URLs of robots.txt's License lines
    ignored: tuple[str, ...] = ()  # the sources that were malformed or too large, as stat names


NOTHING_SAID = Permissions()
