"""Where the line that decided a skip stands in today's file, which may have changed since."""

from collections.abc import Sequence
from dataclasses import replace

from scrapy_rfc9309.explain.report.tallies import Tally, group_name, rule_of, spelt_plainly
from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.robots import RobotsTxt


def without_line_number(tally: Tally) -> Tally:
    """For a statement of an earlier version, whose number would point at another line today."""
    skip, refusal = tally.latest, tally.latest.decision.refusal
    if refusal is None:
        return tally
    decision = replace(skip.decision, refusal=replace(refusal, line=None))
    return replace(tally, latest=replace(skip, decision=decision))


def places_of(lines: Sequence[str], skips: list[Skip]) -> dict[tuple[str, str] | None, int]:
    """Finds each skip's rule in the present file, in a group of the same name.

    The matcher knows which lines belong to whom. So each line that spells such a rule is turned
    into one with a path of its own, and the matcher is asked about that path.
    """
    rules = set(filter(None, map(rule_of, skips)))
    numbers: dict[str, list[int]] = {text: [] for _, text in rules}
    marked = []
    for number, line in enumerate(lines if rules else (), 1):
        plain = spelt_plainly(line)
        if plain in numbers:
            numbers[plain].append(number)
            line = f"Disallow:/{number}$"
        elif plain.startswith(("allow:", "disallow:")):
            line = "Allow:"  # it must not outrank them, and it still ends a run of names
        marked.append(line.partition("#")[0])
    probe = RobotsTxt.parse("\n".join(marked))

    def belongs(number: int, name: str) -> bool:
        verdict = probe.check(f"/{number}", name)
        if not (verdict.rule and verdict.group):
            return False
        return verdict.rule.line == number and group_name(verdict.group.text) == name

    found = {rule: next((n for n in numbers[rule[1]] if belongs(n, rule[0])), 0) for rule in rules}
    return {rule: number for rule, number in found.items() if number}
