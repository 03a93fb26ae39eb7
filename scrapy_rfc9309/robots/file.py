"""The public face of a parsed file."""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from .agents import product_token
from .groups import MAX_KEPT, Groups
from .oddities import find_oddity
from .paths import path_of
from .permissions import Permissions
from .selection import Selection
from .source import SIZE_LIMIT, Source, compressed, counted_bytes, readable
from .status import outcome_of
from .syntax import OTHER, SITEMAP, value_of
from .values import CrawlDelay, Finding, Oddity, OtherRecord, Verdict

if TYPE_CHECKING:
    from .statements import StatedUses

_WORTH_COMPRESSING = 8192


class _Compressed(bytes):
    """A body that is kept only so that it can be shown."""

    __slots__ = ()


class RobotsTxt:
    """A robots.txt file. Make one with `RobotsTxt.parse` or `RobotsTxt.from_response`.

    The groups of a crawler are compiled when it first asks, and kept.
    `sitemaps`, `other_records`, `lines` and `findings` are worked out each time they are read.
    """

    __slots__ = (
        "__weakref__",
        "_body",
        "_groups",
        "_selections",
        "_truncated",
        "_uses",
    )

    def __init__(self, body: bytes | str) -> None:
        # Not a decoded copy, so that it takes no more memory if the caller keeps it too.
        self._body = counted_bytes(body)
        self._truncated = len(self._body) > SIZE_LIMIT
        self._groups: Groups | None = None
        self._selections: dict[tuple[str, ...], Selection] = {}  # by the names that ask
        self._uses: dict[str, StatedUses] | None = None  # by the name that the groups are for

    @classmethod
    def parse(cls, body: bytes | str) -> "RobotsTxt":
        """Read a file. Any content is accepted, and the first SIZE_LIMIT bytes count."""
        return cls(body)

    @classmethod
    def from_response(cls, status: int, body: bytes | str) -> "RobotsTxt":
        """Read the response to a request for robots.txt, after its redirects were followed.

        A missing file (most 4xx) allows everything. An unreachable one, as with a 429, a 5xx
        or a redirect that was not followed, allows nothing.
        """
        if not isinstance(status, int):
            raise TypeError(f"A status is an int, not {type(status).__name__}")
        outcome = outcome_of(status)
        if outcome == "unreachable":
            return _Unreachable(b"")
        return cls(body if outcome == "fetched" else b"")

    def check(self, url: str, agent: str, fallback_agents: Sequence[str] = ()) -> Verdict:
        """Say whether `agent`, a name or a User-Agent string, may fetch a URL or path.

        If no group names the agent, `fallback_agents` are tried in order, and then `*`.
        """
        return self._select(agent, fallback_agents).verdict(path_of(url))

    def crawl_delay(self, agent: str, fallback_agents: Sequence[str] = ()) -> CrawlDelay | None:
        """The longest Crawl-delay that applies to the agent, if any does."""
        return self._select(agent, fallback_agents).delay

    def pace(self, agent: str, fallback_agents: Sequence[str] = ()) -> CrawlDelay | None:
        """The longest gap that a Crawl-delay or a Request-rate asks of the agent, if any does."""
        return self._select(agent, fallback_agents).pace

    def oddity(self, agent: str, fallback_agents: Sequence[str] = ()) -> Oddity | None:
        """Why the agent gets none of the rules meant for it, or not all, if the reason is odd."""
        selection = self._select(agent, fallback_agents)
        return find_oddity(self._source(), selection, product_token(agent))

    def permissions(self, url: str, agent: str, fallback_agents: Sequence[str] = ()) -> Permissions:
        """What the file says about the use of a page, whether or not it may be fetched."""
        name = self._select(agent, fallback_agents).name
        if self._uses is None or len(self._uses) > MAX_KEPT:
            self._uses = {}
        if name not in self._uses:
            # Here, so that a crawl without a purpose does not load the parsers.
            from .statements import StatedUses

            self._uses[name] = StatedUses(self._source(), name)
        return self._uses[name].permissions(url)

    def _select(self, agent: str, fallback_agents: Sequence[str]) -> Selection:
        names: tuple[str, ...] = (product_token(agent),)
        if fallback_agents:
            if isinstance(fallback_agents, str):
                raise TypeError("fallback_agents is a list of names, not one str")
            names += tuple(map(product_token, fallback_agents))
        return self._selections.get(names) or self._compile(names)

    def _compile(self, names: tuple[str, ...]) -> Selection:
        groups = self._groups or Groups(self._source())
        if self._selections:  # the index earns its memory only once a second crawler asks
            self._groups = groups
        body = self._body
        if groups.is_empty and len(body) > _WORTH_COMPRESSING and type(body) is bytes:
            # A large body that names no crawler is nearly always a web page.
            self._body = _Compressed(compressed(body))
        if len(self._selections) >= MAX_KEPT:
            self._selections.clear()
        selection = self._selections[names] = groups.select(names)
        return selection

    @lru_cache(maxsize=1)  # noqa: B019 (a crawl reads a new file several times in a row)
    def _source(self) -> Source:
        body = self._body
        return Source(zlib.decompress(body) if isinstance(body, _Compressed) else body)

    @property
    def truncated(self) -> bool:
        """Whether the body went on past SIZE_LIMIT."""
        return self._truncated

    @property
    def sitemaps(self) -> tuple[str, ...]:
        """The values of the Sitemap lines, as written."""
        values = map(value_of, SITEMAP.finditer(self._source().text))
        return tuple(readable(value) for value in values if value)

    @property
    def other_records(self) -> tuple[OtherRecord, ...]:
        """The records other than User-agent, Allow, Disallow, Crawl-delay and Sitemap."""
        source = self._source()
        return tuple(
            OtherRecord(source.number(record.start()), record["key"], readable(value_of(record)))
            for record in OTHER.finditer(source.text)
        )

    @property
    def lines(self) -> tuple[str, ...]:
        """The lines that counted, for display: `lines[n - 1]` is line n."""
        return tuple(map(readable, self._source().lines()))

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What lint finds, in the order of the lines."""
        from .lint import lint  # here, to spare a crawl the compiling of its patterns

        return lint(self._source())


class _Unreachable(RobotsTxt):
    """Stands for a file that could not be had, which forbids all but itself (RFC 9309, 2.3.1.4)."""

    __slots__ = ()

    def check(self, url: str, agent: str, fallback_agents: Sequence[str] = ()) -> Verdict:
        verdict = super().check(url, agent, fallback_agents)
        if verdict.reason == "robots_txt":
            return verdict
        return Verdict(False, "unreachable", None, None)


def paths_with_statements(robots: RobotsTxt) -> list[str]:
    """The patterns that statements about use single out, for any crawler."""
    from .statements import stated_paths

    return list(stated_paths(robots._source()))
