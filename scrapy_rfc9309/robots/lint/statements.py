"""Statements about use that cannot be read, or that contradict each other."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Literal

from ..preferences import FIELD_OF_ANY_KEY, UNREADABLE, Scheme, loose_pairs, refusals_in
from ..source import Source
from ..statements import UsageLine, usage_groups
from ..syntax import LICENSE, value_of
from ..tally import MAX_LENGTH, is_url
from ..values import Finding

# Each line is compared for each name of its group, which without a limit could take very long.
_MAX_NAMES = 50


def check_statements(source: Source) -> Iterator[Finding]:
    first_to_say: dict[tuple[str, str, str, bool], int] = {}  # by name, path, field and answer
    for group in usage_groups(source):
        names = sorted(group.names)[:_MAX_NAMES]
        for line in group.lines:
            if group.is_above_groups:
                yield _above_groups(line)
                continue
            yield from _unreadable(line)
            opposed = []
            for field, allowed in line.preferences.allows.items():
                for name in names:
                    first_to_say.setdefault((name, line.pattern, field, allowed), line.number)
                    opposed.append(first_to_say.get((name, line.pattern, field, not allowed)))
            if other := next(filter(None, opposed), None):
                message = (
                    f"Line {other} says the opposite to the same crawler about the same pages. "
                    "The refusal counts. Remove one of the two."
                )
                yield Finding(line.number, "contradiction", "warning", message)
    for record in LICENSE.finditer(source.text):
        if not is_url(value_of(record)):
            message = "Give the full URL of the licence, starting with https://."
            yield Finding(source.number(record.start()), "bad-license", "error", message)


def _above_groups(line: UsageLine) -> Finding:
    cause, advice = "No User-agent line stands above this one", 'Put "User-agent: *" before it.'
    if refusals_in(line.preferences) is UNREADABLE:
        message = f"{cause}, so it applies to nobody. {advice}"
        return Finding(line.number, "outside-group", "error", message)
    message = f"{cause}, so only its refusals count, and other crawlers may miss them. {advice}"
    return Finding(line.number, "outside-group", "warning", message)


def _unreadable(line: UsageLine) -> Iterator[Finding]:
    scheme = line.scheme
    yes, no = scheme.answers
    advice = f'Write it like "search={yes}, {_key_for(scheme, "ai_train")}={no}".'
    if line.preferences is UNREADABLE:
        why = "is too long" if len(line.statement) > MAX_LENGTH else "does not parse"
        message = f"This statement {why}, so it says nothing. {advice}"
        yield Finding(line.number, "bad-statement", "error", message)
        return
    if line.preferences.is_loose:
        message = f"This refusal is not well formed, so other crawlers may miss it. {advice}"
        yield Finding(line.number, "bad-statement", "warning", message)
        return
    pairs = loose_pairs(line.statement)
    if fault := _first_fault(line, pairs):
        says_something = line.preferences.allows or line.preferences.use
        level: Literal["error", "warning"] = "warning" if says_something else "error"
        yield Finding(line.number, "bad-statement", level, fault)
    elif not pairs and not line.pattern:
        yield Finding(line.number, "bad-statement", "error", f"This says nothing. {advice}")
    elif both := [key for key in scheme.fields if (key, yes) in pairs and (key, no) in pairs]:
        message = f'This line both allows and refuses "{both[0]}". The last counts. Remove one.'
        yield Finding(line.number, "contradiction", "warning", message)


def _first_fault(line: UsageLine, pairs: list[tuple[str, str]]) -> str | None:
    """Unknown keys are legal, so only those that seem meant as a known one are faults."""
    scheme = line.scheme
    for key, value in dict(pairs).items():
        if key in scheme.fields:
            if value not in scheme.answers or scheme.fields[key] not in line.preferences.allows:
                return f'"{key}" says nothing unless it is {" or ".join(scheme.answers)}.'
        elif key == "use" and scheme.use_levels:
            if line.preferences.use is None:
                return f'"use" says nothing unless it is {" or ".join(scheme.use_levels)}.'
        elif close := get_close_matches(key[:40], FIELD_OF_ANY_KEY, n=1, cutoff=0.8):
            meant = _key_for(scheme, FIELD_OF_ANY_KEY[close[0]])
            return f'"{key[:40]}" is no key of {scheme.name}. Write "{meant}" if that is meant.'
    return None


def _key_for(scheme: Scheme, field: str) -> str:
    return next(key for key, known in scheme.fields.items() if known == field)
