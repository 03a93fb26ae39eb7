"""Groups that look apart but are one, since only a rule ends a run of User-agent lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from ..agents import EVERYONE, TRAINING, names_in
from ..source import BLANKS, Source
from ..syntax import STATEMENT
from ..values import Finding
from .lines import Line

_RULES = ("Allow", "Disallow")
_PACES = ("Crawl-delay", "Request-rate")
_BLANK_LINE = re.compile(rf"\n[{BLANKS}]*(?=\n)")
_RULE_IN_COMMENT = re.compile(rf"\n[{BLANKS}]*#[#{BLANKS}]*(?:dis)?allow *:", re.IGNORECASE)


@dataclass(slots=True)
class WrittenGroup:
    """A group as the parser reads it."""

    head: list[Line] = field(default_factory=list)  # the lines before its first rule
    body: list[Line] = field(default_factory=list)
    names: dict[str, Line] = field(default_factory=dict)  # each with its first line

    @property
    def rules(self) -> list[Line]:
        return [line for line in self.body if line.kind in _RULES and line.value]


def written_groups(lines: list[Line]) -> list[WrittenGroup]:
    groups: list[WrittenGroup] = []
    for line in lines:
        if line.kind == "User-agent":
            if not groups or groups[-1].body:
                groups.append(WrittenGroup())
            for name in names_in(line.value):
                groups[-1].names.setdefault(name, line)
        if groups:
            group = groups[-1]
            (group.body if group.body or line.kind in _RULES else group.head).append(line)
    return groups


def check_grouping(groups: list[WrittenGroup], source: Source) -> Iterator[Finding]:
    for group in groups:
        run_ons = list(_run_ons(group, source))
        yield from run_ons
        if TRAINING in group.names:
            yield from _training_group(group, runs_on=bool(run_ons))


def check_last_group(group: WrittenGroup, earlier: list[Finding]) -> Iterator[Finding]:
    """Only the last group can be without a rule, as any other runs on into the next."""
    if group.body or any(line.kind in _PACES or _is_statement(line) for line in group.head):
        return
    line = [line for line in group.head if line.kind == "User-agent"][-1]
    if EVERYONE in names_in(line.value):
        return  # many sites allow everything in this way
    if TRAINING in group.names:
        return  # it has a finding of its own
    if any(found.line >= line.number for found in earlier):
        return  # such as a misspelt rule, which is the cause
    yield line.warning(
        "empty-group",
        "No rule follows, so this group forbids nothing, yet it frees its crawler from the rules "
        'of *. Add rules below it, or an empty "Disallow:" if that is meant.',
    )


def _is_statement(line: Line) -> bool:
    return line.record is not None and line.record.re is STATEMENT


def _run_ons(group: WrittenGroup, source: Source) -> Iterator[Finding]:
    head = group.head
    agents = [nth for nth, line in enumerate(head) if line.kind == "User-agent"]
    has_paces = any(line.kind in _PACES for line in (*head, *group.body))
    if len(group.names) < 2 or not (group.rules or has_paces):
        return  # there is nobody to share with, or nothing to share
    # Some files have a blank line after every line, and there it parts nothing.
    usual_gap = _blank_lines(source, head[-1], group.body[0]) if group.body else 0
    is_first_gap, is_for_everyone = True, False
    for above, below in pairwise(agents):
        between, following = head[above + 1 : below], head[below]
        is_for_everyone = is_for_everyone or head[above] is group.names.get(EVERYONE)
        gap = _blank_lines(source, head[above], following)
        if between:
            line = next((line for line in reversed(between) if line.kind in _PACES), between[-1])
            yield _run_on(line, line.kind or "This line", following, is_for_everyone)
        elif _RULE_IN_COMMENT.search(source.text, head[above].offset, following.offset):
            yield _run_on(head[above], "A rule that is commented out", following, is_for_everyone)
        elif (gap and is_for_everyone) or (gap > usual_gap and is_first_gap):
            yield _run_on(head[above], "A blank line", following, is_for_everyone)
            is_first_gap = False  # a list of crawlers may have one after each
        else:
            continue
        is_for_everyone = False


def _run_on(line: Line, cause: str, following: Line, is_for_everyone: bool) -> Finding:
    who = "every crawler under * gets" if is_for_everyone else "the crawlers named so far get"
    return line.warning(
        "group-runs-on",
        f"{cause} does not end a group, so {who} the rules and delays after line "
        f'{following.number} as well. Add an empty "Disallow:" below this line to end the group.',
    )


def _blank_lines(source: Source, above: Line, below: Line) -> int:
    return len(_BLANK_LINE.findall(source.text, above.offset, below.offset + 1))


def _training_group(group: WrittenGroup, runs_on: bool) -> Iterator[Finding]:
    named, everyone = group.names[TRAINING], group.names.get(EVERYONE)
    if not group.rules:
        yield named.warning(
            "training-opt-out",
            'With no path in a rule, this group says nothing. "Disallow: /" refuses AI training.',
        )
    elif everyone and not runs_on and any(line.kind == "Disallow" for line in group.rules):
        yield named.warning(
            "training-opt-out",
            f"This shares a group with the * of line {everyone.number}, so its rules also stop "
            "fetching. To refuse only AI training, give it a group of its own.",
        )
    if len(group.names) == 1:
        for line in (*group.head, *group.body):
            if line.kind in _PACES or _is_statement(line):
                yield line.error(
                    "training-opt-out",
                    f"{TRAINING} is no crawler, so only Allow and Disallow count in its group. "
                    'Move this line to a crawler\'s group, such as "User-agent: *".',
                )
