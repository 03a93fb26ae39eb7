"""All that a site says about one page: in its files, its headers and its meta tags."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from scrapy_rfc9309.robots.agents import product_token
from scrapy_rfc9309.robots.preferences import SCHEMES, UNREADABLE, read_preferences
from scrapy_rfc9309.robots.tally import MAX_LENGTH, Tally, is_url, shortened

from .directives import MAY_REFUSE, refused_fields
from .tags import Page, meta_tags, tags_may_hold
from .tdmrep import reserves
from .values import NOTHING_SAID, Permissions, Statement

_TDM_NAMES = ("tdm-reservation", "tdm-policy")
_TELLING_WORDS = re.compile("|".join([MAY_REFUSE, *_TDM_NAMES]))
# The characters of statements that are read from a response's headers, and again from its tags.
MAX_IN_ALL = 32_768


class Headers(Protocol):
    """As Scrapy's are: a name has any letter case, and each of its lines is a value."""

    def getlist(self, key: str, /) -> Sequence[bytes]: ...


@dataclass(frozen=True, slots=True)
class _Said:
    """A line of a header, or a meta tag."""

    name: str
    value: str
    in_tag: bool = False

    @property
    def kind(self) -> str:
        """In lower case, and the same for all tags that hold directives."""
        name = self.name.lower()
        return "robots" if self.in_tag and name not in _TDM_NAMES else name

    @property
    def slug(self) -> str:
        return f"{self.kind.replace('-', '_')}_{'tag' if self.in_tag else 'header'}"

    def statement(self, allowed: bool) -> Statement:
        if self.in_tag:
            text = f'<meta name="{self.name}" content="{self.value}">'
            return Statement(allowed, f"{self.kind} meta tag", shortened(text))
        return Statement(allowed, f"{self.name} header", shortened(f"{self.name}: {self.value}"))


def page_permissions(
    *,
    robots: Permissions = NOTHING_SAID,
    tdmrep: Permissions = NOTHING_SAID,
    headers: Headers,
    page: Page | None,
    agent: str,
    now: float,
) -> Permissions:
    """Join what robots.txt and tdmrep.json say of a URL with what its response says.

    `page` is None unless the body is HTML. The media type is taken from `headers`.
    """
    name = product_token(agent)
    tally = Tally()
    tally.add_all(robots)
    is_image = _is_image(headers)
    for place in (_in_headers(headers), _in_tags(page, name, tally)):
        for said in _within_limits(place, tally):
            if said.kind in SCHEMES:
                _add_preferences(tally, said)
            elif said.kind in _TDM_NAMES:
                tdmrep = _replace_tdmrep(tdmrep, tally, said)
            else:
                of_image = is_image and not said.in_tag
                _add_refusals(
                    tally, said, refused_fields(said.value, name, is_image=of_image, now=now)
                )
    tally.add_all(tdmrep)
    return tally.permissions()


def _in_headers(headers: Headers) -> Iterator[_Said]:
    for scheme in SCHEMES.values():
        # The lines of a structured header are one value (RFC 9651, 4.2).
        if lines := headers.getlist(scheme.name):
            yield _Said(scheme.name, ", ".join(filter(None, map(_text, lines))))
    for name in ("X-Robots-Tag", *_TDM_NAMES):
        for line in headers.getlist(name):
            yield _Said(name, _text(line))


def _in_tags(page: Page | None, crawler: str, tally: Tally) -> Iterator[_Said]:
    if page is not None and tags_may_hold(page, _TELLING_WORDS):
        tags, are_all = meta_tags(page, {"robots", crawler or "robots", *_TDM_NAMES})
        if not are_all:
            tally.ignore("robots_tag")
        # A template may repeat one tag for each entry of a list.
        for name, content in dict.fromkeys(tags):
            yield _Said(name, content, in_tag=True)


def _within_limits(statements: Iterable[_Said], tally: Tally) -> Iterator[_Said]:
    """One that does not fit is passed over, and leaves its room to the shorter ones after it."""
    room = MAX_IN_ALL
    for said in statements:
        size = len(said.name) + len(said.value)
        if len(said.value) > MAX_LENGTH or size > room:
            tally.ignore(said.slug)
        else:
            room -= size
            yield said


def _text(line: bytes) -> str:
    return line.decode("utf-8", "backslashreplace").strip()


def _is_image(headers: Headers) -> bool:
    return any(_text(line).lower().startswith("image/") for line in headers.getlist("Content-Type"))


def _add_refusals(tally: Tally, said: _Said, fields: Iterable[str | None]) -> None:
    for field in set(fields):
        if field is None:
            tally.ignore(said.slug)
        else:
            tally.add(field, said.statement(False))


def _add_preferences(tally: Tally, said: _Said) -> None:
    preferences = read_preferences(SCHEMES[said.kind], said.value)
    if preferences is UNREADABLE:
        tally.ignore(said.slug)
    tally.add_use(preferences.use)
    for field, allowed in preferences.allows.items():
        tally.add(field, said.statement(allowed))


def _replace_tdmrep(before: Permissions, tally: Tally, said: _Said) -> Permissions:
    """A header replaces the file's value, and a tag replaces both."""
    if said.kind == "tdm-policy":
        if is_url(said.value):
            return replace(before, tdm_policy=said.value)
    elif said.value == "0" or reserves(said.value):
        statement, earlier = said.statement(said.value == "0"), before.ai_train
        if earlier is not None and earlier.source == statement.source and not earlier.allowed:
            return before  # of two headers or two tags, the refusal counts
        return replace(before, ai_train=statement)
    tally.ignore(said.slug)
    return before
