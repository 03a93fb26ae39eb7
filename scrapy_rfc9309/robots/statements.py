"""What robots.txt says about use: its Content-Usage, Content-Signal and License lines."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from heapq import merge

from .agents import names_in
from .paths import decode_query, normalise_pattern, path_of
from .patterns import Patterns, query_patterns
from .permissions import Permissions, Statement
from .preferences import SCHEMES, Scheme, read_preferences
from .source import BLANKS, Source, readable
from .syntax import AGENT, LICENSE, RULE, STATEMENT, value_of
from .tally import Tally, is_url, shortened

_PATH = re.compile(f"/[^{BLANKS}]*")
_AS_SPACES = str.maketrans(dict.fromkeys(BLANKS, " "))


@dataclass(frozen=True, slots=True)
class UsageLine:
    number: int
    text: str
    scheme: Scheme
    pattern: str  # normalised; "" if the line has no path
    statement: str
    preferences: Mapping[str, bool] | None  # None if the statement cannot be read


@dataclass(slots=True)
class UsageGroup:
    names: set[str]  # empty for the lines above the first User-agent
    lines: list[UsageLine]


def usage_groups(source: Source) -> Iterator[UsageGroup]:
    """The groups that hold statements. Here a statement, too, ends a run of User-agent lines."""
    text = source.text
    statements = list(STATEMENT.finditer(text))
    if not statements:
        return
    group, run_end = UsageGroup(set(), []), 0
    for record in merge(AGENT.finditer(text), statements, key=re.Match.start):
        if record.re is STATEMENT:
            group.lines.append(_usage_line(source, record))
            continue
        if group.lines:
            yield group
        if group.lines or RULE.search(text, run_end, record.start()):
            group = UsageGroup(set(), [])
        group.names.update(names_in(record["value"]))
        run_end = record.end()
    if group.lines:
        yield group


def _usage_line(source: Source, record: re.Match[str]) -> UsageLine:
    scheme, value = SCHEMES[record["key"].lower()], value_of(record)
    path = found[0] if (found := _PATH.match(value)) else ""
    statement = value.removeprefix(path).translate(_AS_SPACES).strip()
    return UsageLine(
        source.number(record.start()),
        shortened(readable(record["head"] + value)),
        scheme,
        normalise_pattern(path),
        statement,
        read_preferences(scheme, statement),
    )


class StatedUses:
    """The statements of a file for one name, ready to be asked about URLs."""

    __slots__ = ("_by_path", "_everywhere")

    def __init__(self, source: Source, name: str) -> None:
        tally = Tally()
        lines = []
        for group in usage_groups(source):
            if name in group.names:
                lines += group.lines
            elif not group.names:
                tally.ignore("robots_txt")
        if any(line.preferences is None for line in lines):
            tally.ignore("robots_txt")
        if licenses := tuple(filter(is_url, map(value_of, LICENSE.finditer(source.text)))):
            tally.add_all(Permissions(licenses=tuple(dict.fromkeys(licenses))))
        self._by_path: list[_LinesByPath] = []
        for scheme in SCHEMES.values():
            own = [line for line in lines if line.scheme is scheme and line.preferences is not None]
            if any(line.pattern for line in own):
                self._by_path.append(_LinesByPath(own))
            else:
                for line in own:
                    for field in line.preferences or ():
                        tally.add(field, _statement(line, field))
        self._everywhere = tally.permissions()

    def permissions(self, url: str) -> Permissions:
        if not self._by_path:
            return self._everywhere
        tally, path = Tally(), path_of(url)
        tally.add_all(self._everywhere)
        for lines in self._by_path:
            for field, statement in lines.deciding(path):
                tally.add(field, statement)
        return tally.permissions()


class _LinesByPath:
    """The lines of one scheme. Those with the longest path that matches decide, a refusal first."""

    def __init__(self, lines: list[UsageLine]) -> None:
        self._all = _Ranking(sorted(lines, key=lambda line: len(line.pattern)))
        self._by_field: dict[str, _Ranking] = {}
        for field in lines[0].scheme.fields.values():
            speaking = [line for line in lines if field in (line.preferences or ())]
            speaking.sort(
                key=lambda line: (len(line.pattern), not _allows(line, field), -line.number)
            )
            self._by_field[field] = _Ranking(speaking)

    def deciding(self, path: str) -> Iterator[tuple[str, Statement]]:
        if longest := self._all.best(path):
            for field, ranking in self._by_field.items():
                line = ranking.best(path)
                if line and len(line.pattern) == len(longest.pattern):
                    yield field, _statement(line, field)


class _Ranking:
    """Finds the last of some lines whose path matches, as a rule's would."""

    def __init__(self, lines: list[UsageLine]) -> None:
        ranks = {line.pattern or "*": rank for rank, line in enumerate(lines, 1)}
        self._lines = lines
        self._second_try = query_patterns(ranks)
        self._first_try = Patterns(ranks)

    def best(self, path: str) -> UsageLine | None:
        rank = self._first_try.best(path)
        if "?" in path:
            rank = max(rank, self._second_try.best(decode_query(path)))
        return self._lines[rank - 1] if rank else None


def _allows(line: UsageLine, field: str) -> bool:
    return bool(line.preferences and line.preferences[field])


def _statement(line: UsageLine, field: str) -> Statement:
    source = f"{line.scheme.name} in robots.txt"
    return Statement(_allows(line, field), source, line.text, line.number)
