"""What robots.txt says about use: Content-Usage, Content-Signal, License and the training group."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from heapq import merge

from .agents import TRAINING, names_in
from .groups import Groups
from .paths import decode_query, normalise_pattern, path_of
from .patterns import Patterns, query_patterns
from .permissions import Permissions, Statement
from .preferences import SCHEMES, UNREADABLE, Preferences, Scheme, read_preferences, refusals_in
from .selection import Selection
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
    preferences: Preferences


@dataclass(slots=True)
class UsageGroup:
    names: set[str]
    lines: list[UsageLine]
    is_above_groups: bool = False  # no User-agent line stands above these lines


def usage_groups(source: Source) -> Iterator[UsageGroup]:
    """The groups that hold statements. Here a statement, too, ends a run of User-agent lines."""
    text = source.text
    statements = list(STATEMENT.finditer(text))
    if not statements:
        return
    group, run_end = UsageGroup(set(), [], is_above_groups=True), 0
    for record in merge(AGENT.finditer(text), statements, key=re.Match.start):
        if record.re is STATEMENT:
            group.lines.append(_usage_line(source, record))
            continue
        if group.lines:
            yield group
        if group.lines or group.is_above_groups or RULE.search(text, run_end, record.start()):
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


def training_group(source: Source) -> Selection | None:
    """The groups of `User-agent: __usage_ai-training`. `*` does not stand in for them."""
    if TRAINING not in source.text.lower():  # which spares most files a second reading
        return None
    selection = Groups(source).select([TRAINING])
    return selection if selection.name == TRAINING else None


def stated_paths(source: Source) -> Iterator[str]:
    """The patterns, as written, for which the file has a statement of their own."""
    if training := training_group(source):
        yield from training.rules.values
    for record in STATEMENT.finditer(source.text):
        if path := _PATH.match(record["value"]):
            yield path[0]


class StatedUses:
    """The statements of a file for one name, ready to be asked about URLs."""

    __slots__ = ("_by_path", "_everywhere", "_training")

    def __init__(self, source: Source, name: str) -> None:
        tally = Tally()
        lines = []
        for group in usage_groups(source):
            if name in group.names:
                lines += group.lines
            elif group.is_above_groups:
                # Departure: these name no crawler, but a refusal there is plainly meant for all.
                lines += [
                    replace(line, preferences=refusals_in(line.preferences)) for line in group.lines
                ]
            elif not group.names:
                tally.ignore("robots_txt")
        if any(line.preferences is UNREADABLE for line in lines):
            tally.ignore("robots_txt")
            lines = [line for line in lines if line.preferences is not UNREADABLE]
        if licenses := tuple(filter(is_url, map(value_of, LICENSE.finditer(source.text)))):
            tally.add_all(Permissions(licenses=tuple(dict.fromkeys(licenses))))
        self._by_path: list[_LinesByPath] = []
        for scheme in SCHEMES.values():
            own = [line for line in lines if line.scheme is scheme]
            if any(line.pattern for line in own):
                self._by_path.append(_LinesByPath(own))
            else:
                for line in own:
                    tally.add_use(line.preferences.use)
                    for field in line.preferences.allows:
                        tally.add(field, _statement(line, field))
        self._everywhere = tally.permissions()
        self._training = training_group(source)

    def permissions(self, url: str) -> Permissions:
        if not (self._by_path or self._training):
            return self._everywhere
        tally, path = Tally(), path_of(url)
        tally.add_all(self._everywhere)
        for lines in self._by_path:
            lines.add_deciding(path, tally)
        if self._training and (rule := (verdict := self._training.verdict(path)).rule):
            source = f"{TRAINING} in robots.txt"
            tally.add(
                "ai_train", Statement(verdict.allowed, source, shortened(rule.text), rule.line)
            )
        return tally.permissions()


class _LinesByPath:
    """The lines of one scheme. Those with the longest path that matches decide, a refusal first."""

    def __init__(self, lines: list[UsageLine]) -> None:
        lines = sorted(lines, key=lambda line: len(line.pattern))
        # A loosely written line adds its refusals, but does not lift those of shorter paths.
        self._well_formed = _Ranking([line for line in lines if not line.preferences.is_loose])
        self._by_field: dict[str, _Ranking] = {}
        for field in lines[0].scheme.fields.values():
            speaking = [line for line in lines if field in line.preferences.allows]
            speaking.sort(
                key=lambda line: (
                    len(line.pattern),
                    not line.preferences.allows[field],
                    -line.number,
                )
            )
            self._by_field[field] = _Ranking(speaking)
        self._by_use = {
            level: _Ranking([line for line in lines if line.preferences.use == level])
            for level in {line.preferences.use for line in lines} - {None}
        }

    def add_deciding(self, path: str, tally: Tally) -> None:
        longest = self._well_formed.best(path)
        length = len(longest.pattern) if longest else 0
        for field, ranking in self._by_field.items():
            if (line := ranking.best(path)) and len(line.pattern) >= length:
                tally.add(field, _statement(line, field))
        for level, ranking in self._by_use.items():
            if (line := ranking.best(path)) and len(line.pattern) >= length:
                tally.add_use(level)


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


def _statement(line: UsageLine, field: str) -> Statement:
    source = f"{line.scheme.name} in robots.txt"
    return Statement(line.preferences.allows[field], source, line.text, line.number)
