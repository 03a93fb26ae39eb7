"""The public face of a parsed file."""

import zlib
from collections.abc import Sequence

from .groups import Groups
from .paths import END, MARK_SPECIAL, is_plain, normalise_path, split_origin
from .selection import Selection
from .source import SIZE_LIMIT, Source, counted_bytes, readable
from .syntax import OTHER, SITEMAP, value_of
from .values import CrawlDelay, Finding, OtherRecord, Verdict

_WORTH_COMPRESSING = 8192


class _Compressed(bytes):
    """A body that is kept only so that it can be shown."""

    __slots__ = ()


class RobotsTxt:
    """A robots.txt file. Make one with `RobotsTxt.parse`.

    Only what `check` and `crawl_delay` need is kept ready, from their first call on.
    `sitemaps`, `other_records`, `lines` and `findings` are worked out each time they are read.
    """

    __slots__ = ("__weakref__", "_body", "_groups", "_latest", "_origin", "_truncated")

    def __init__(self, body: bytes | str) -> None:
        # Not a decoded copy, so that it takes no more memory if the caller keeps it too.
        self._body = counted_bytes(body)
        self._truncated = len(self._body) > SIZE_LIMIT
        self._groups: Groups | None = None
        # A crawl mostly asks as one agent, about one origin.
        self._latest: tuple[str, tuple[str, ...], Selection] | None = None
        self._origin = ""

    @classmethod
    def parse(cls, body: bytes | str) -> "RobotsTxt":
        """Read a file. Any content is accepted, and the first SIZE_LIMIT bytes count."""
        return cls(body)

    def check(self, url: str, agent: str, fallback_agents: Sequence[str] = ()) -> Verdict:
        """Say whether `agent`, a name or a User-Agent string, may fetch a URL or path.

        If no group names the agent, `fallback_agents` are tried in order, and then `*`.
        """
        # This runs for every request, so the common case is spelt out here.
        latest = self._latest
        if latest and latest[0] is agent and latest[1] is fallback_agents:
            selection = latest[2]
        else:
            selection = self._select(agent, fallback_agents)
        path = url.removeprefix(self._origin)
        if not path or path[0] != "/":
            self._origin, path = split_origin(url)
        if (path.isascii() and path.encode().translate(MARK_SPECIAL).isascii()) or is_plain(path):
            rank = selection.best_if_plain(path + END)
        else:
            rank = selection.rules.best(normalise_path(path))
        verdict = selection.verdicts.get(rank)
        return selection.add_verdict(rank) if verdict is None else verdict

    def crawl_delay(self, agent: str, fallback_agents: Sequence[str] = ()) -> CrawlDelay | None:
        """The longest Crawl-delay that applies to the agent, if any does."""
        return self._select(agent, fallback_agents).delay

    def pace(self, agent: str, fallback_agents: Sequence[str] = ()) -> CrawlDelay | None:
        """The longest gap that a Crawl-delay or a Request-rate asks of the agent, if any does."""
        return self._select(agent, fallback_agents).pace

    def _select(self, agent: str, fallback_agents: Sequence[str]) -> Selection:
        latest = self._latest
        if latest and latest[0] == agent and latest[1] == fallback_agents:
            return latest[2]
        groups = self._groups or self._read_groups()
        if latest:  # the index earns its memory only once a second agent has asked
            self._groups = groups
        selection = groups.select(agent, fallback_agents)
        self._latest = agent, tuple(fallback_agents), selection
        return selection

    def _read_groups(self) -> Groups:
        body = self._body
        groups = Groups(self._source())
        # A large body that names no crawler is nearly always a web page.
        if groups.is_empty and len(body) > _WORTH_COMPRESSING and type(body) is bytes:
            self._body = _Compressed(zlib.compress(body, 1))
        return groups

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
