"""Add up statements from several sources, of which a refusal wins."""

import re

from .permissions import NOTHING_SAID, USE_LEVELS, Permissions, Statement

MAX_LENGTH = 8192  # of a line, a header or a tag's content
_LONGEST_TEXT = 500
_FIELDS = ("index", "follow", "search", "ai_train", "ai_input")
_URL = re.compile(r"https?://[^/\s]\S*", re.IGNORECASE)


def is_url(text: str) -> bool:
    return len(text) <= MAX_LENGTH and text.isprintable() and _URL.fullmatch(text) is not None


def shortened(text: str) -> str:
    """A statement's text, at a length fit to be stored with every skip."""
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "..."


class Tally:
    def __init__(self) -> None:
        self._statements: dict[str, Statement] = {}
        self._ignored: list[str] = []
        self._licenses: tuple[str, ...] = ()
        self._use: str | None = None
        self._tdm_policy: str | None = None

    def add(self, field: str, statement: Statement) -> None:
        """Among statements that agree, the first is kept."""
        before = self._statements.get(field)
        if before is None or (before.allowed and not statement.allowed):
            self._statements[field] = statement

    def add_use(self, level: str | None) -> None:
        """The least level counts."""
        self._use = min(filter(None, (self._use, level)), key=USE_LEVELS.index, default=None)

    def add_all(self, permissions: Permissions) -> None:
        if permissions is NOTHING_SAID:
            return
        for field in _FIELDS:
            if (statement := getattr(permissions, field)) is not None:
                self.add(field, statement)
        self.add_use(permissions.use)
        self.ignore(*permissions.ignored)
        self._licenses += permissions.licenses
        self._tdm_policy = permissions.tdm_policy or self._tdm_policy

    def ignore(self, *sources: str) -> None:
        self._ignored += sources

    def permissions(self) -> Permissions:
        if not (
            self._statements or self._ignored or self._licenses or self._use or self._tdm_policy
        ):
            return NOTHING_SAID
        return Permissions(
            **self._statements,
            use=self._use,
            tdm_policy=self._tdm_policy,
            licenses=self._licenses,
            ignored=tuple(dict.fromkeys(self._ignored)),
        )
