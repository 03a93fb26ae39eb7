"""`why`: the recorded decision on one URL, and what the stored copy says of it today."""

import time
from dataclasses import dataclass

import click
from w3lib.url import safe_url_string

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.agents import short_name
from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import AGENT_DEFAULT, json_option, with_project
from scrapy_rfc9309.explain.cli.rows import Json, record_row
from scrapy_rfc9309.explain.cli.terminal import field, say
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.copies import (
    Copy,
    basis_shown,
    newest_record,
    stored_copy,
    stored_file,
)
from scrapy_rfc9309.origins.decision import Decision, Skip
from scrapy_rfc9309.origins.policy import Basis, Policy
from scrapy_rfc9309.origins.record import Record
from scrapy_rfc9309.origins.wording import decision_row, grounds, skip_row, verdict_grounds
from scrapy_rfc9309.robots import RobotsTxt, Verdict, product_token
from scrapy_rfc9309.stores.protocol import Store

_NEIGHBOURS = 3

Excerpt = dict[int, str]  # lines by number


@dataclass(frozen=True, slots=True)
class Explained:
    skip: Skip
    excerpt: Excerpt  # of the version then in force
    newest: Decision | None  # by the newest good result, if there is one

    @property
    def decides_otherwise(self) -> bool:
        return self.newest is not None and self.newest.allowed != self.skip.decision.allowed


@click.command("why")
@click.argument("url")
@click.option(
    "--agent",
    metavar="AGENT",
    help=f"Only this crawler's skips. With no skip, the crawler to decide for.  {AGENT_DEFAULT}",
)
@with_project()
@json_option
def command(url: str, agent: str | None, project: Project, as_json: bool) -> int:
    """Say why a crawl skipped a URL.

    Reads the store, and fetches nothing.
    """
    now = time.time()
    candidates = [safe_url_string(one) for one in inputs.urls_of(url)]  # as a Request has it
    with project.store() as opened:
        url, record, skips = _find(opened, candidates, agent)
        copy = stored_copy(opened, record) if record else None
        explained = [_explain(project, opened, skip, copy) for skip in skips]

    policy, stored, excerpt = project.policy, None, {}
    if copy and not skips:
        crawler = project.agent_named(agent) if agent else project.agent(record)
        stored = copy.decide(url, crawler, basis_shown(policy, copy.record, now))
        excerpt = _excerpt(copy.robots, stored.verdict)

    if as_json:
        terminal.print_json(
            {
                "url": url,
                "skips": [_row(one) for one in explained],
                "stored": None if stored is None else decision_row(stored) | _lines(excerpt),
                "origin": record and record_row(policy, record, now),
            }
        )
    else:
        say((url, "bold"))
        for one in explained:
            _print_skip(one, now)
        if stored is not None:
            _print_stored(stored, excerpt, agent, now)
        if record:
            _print_origin(policy, record, now)
    return 0 if stored is not None and stored.allowed else 1


def _find(
    store: Store, candidates: list[str], agent: str | None
) -> tuple[str, Record | None, list[Skip]]:
    """The form of the URL of which the store knows most."""
    found = []
    for url in candidates:
        skips = store.skips_of(url)
        if agent:
            skips = [s for s in skips if product_token(s.decision.agent) == product_token(agent)]
        found.append((url, newest_record(store, inputs.origin_in(url)), skips))
    url, record, skips = max(found, key=lambda one: _knowledge(*one[1:]))
    if not skips and not record:
        raise Problem(
            f"no skip of {url} is on record, and no robots.txt of {inputs.origin_in(url)}; "
            "`check` asks the live site"
        )
    return url, record, skips


def _knowledge(record: Record | None, skips: list[Skip]) -> tuple[bool, bool, bool]:
    return bool(skips), bool(record and record.last_good), bool(record)


def _explain(project: Project, store: Store, skip: Skip, copy: Copy | None) -> Explained:
    then, newest = skip.decision, None
    if copy and copy.record.last_good:
        fresh = project.policy.basis(copy.record, copy.record.last_attempt.at) == "fresh"
        basis: Basis = "fresh" if fresh else "last_good"
        newest = copy.decide(then.url, project.crawling_as(then.agent), basis)
    robots = stored_file(store, skip.origin, then.version)
    return Explained(skip, _excerpt(robots, then.verdict), newest)


def _excerpt(robots: RobotsTxt | None, verdict: Verdict | None) -> Excerpt:
    if robots is None or verdict is None or verdict.group is None:
        return {}
    lines, centre = robots.lines, (verdict.rule or verdict.group).line
    numbers = {verdict.group.line, *range(centre - _NEIGHBOURS, centre + _NEIGHBOURS + 1)}
    return {number: lines[number - 1] for number in sorted(numbers) if 0 < number <= len(lines)}


def _lines(excerpt: Excerpt) -> Json:
    return {"lines": [{"line": number, "text": text} for number, text in excerpt.items()]}


def _row(one: Explained) -> Json:
    return {
        **skip_row(one.skip),
        **_lines(one.excerpt),
        "newest": None if one.newest is None else decision_row(one.newest),
        "decides_otherwise": one.decides_otherwise,
    }


def _print_skip(one: Explained, now: float) -> None:
    skip, decision = one.skip, one.skip.decision
    say()
    say(("Skipped", "bold red"), f": {words.CAUSES[skip.cause]}")
    field("When", words.time_and_age(skip.at, now))
    field("Spider", skip.spider)
    if skip.referer:
        field("Found on", skip.referer)
    _print_decision(decision, one.excerpt, now)
    if decision.verdict is not None and decision.verdict.group and not one.excerpt:
        field("", ("That version of the file is no longer kept.", "dim"))
    if one.newest is not None:
        say()
        _print_newest(one, one.newest, now)


def _print_newest(one: Explained, newest: Decision, now: float) -> None:
    then, verdict = one.skip.decision, terminal.verdict_part(newest.verdict)
    if then.verdict is None:
        say("The newest stored version says ", verdict, f": {grounds(newest, now)}")
    elif one.decides_otherwise:
        lead = ("The newest stored version decides otherwise: ", "bold")
        say(lead, verdict, f", {grounds(newest, now)}")
    elif newest.version == then.version:
        say("That is still the newest stored version.")
    else:
        say("The file has changed since, and it is still ", verdict, f": {grounds(newest, now)}")


def _print_stored(decision: Decision, excerpt: Excerpt, agent: str | None, now: float) -> None:
    say()
    whose = f" for {short_name(agent)}" if agent else ""
    say(f"No skip of this URL is on record{whose}.")
    say("By the stored copy it would be ", terminal.verdict_part(decision.verdict), ".")
    _print_decision(decision, excerpt, now)


def _print_decision(decision: Decision, excerpt: Excerpt, now: float) -> None:
    verdict = decision.verdict
    field("Agent", decision.agent or "(none)")
    if verdict is None or decision.outcome != "fetched" or decision.fetched_at is None:
        field("Because", grounds(decision, now))
        return
    kind = "last good copy, " if decision.basis == "last_good" else ""
    field("File", f"{decision.robots_url}, {kind}fetched {words.local_time(decision.fetched_at)}")
    field("Because", verdict_grounds(verdict))
    if excerpt:
        say()
    previous = None
    for number, text in excerpt.items():
        if previous and number > previous + 1:
            say((f"{'...':>9}", "dim"))
        if verdict.rule and number == verdict.rule.line:
            style = terminal.STYLES[words.verdict_word(verdict)]
            terminal.file_line(number, text, ">", f"bold {style}")
        else:
            is_group = verdict.group is not None and number == verdict.group.line
            terminal.file_line(number, text, style="bold" if is_group else "none")
        previous = number


def _print_origin(policy: Policy, record: Record, now: float) -> None:
    if outage := words.outage(policy, record, now):
        say()
        say((f"{record.origin}: ", "yellow"), outage)
    elif policy.next_attempt(record, now) <= now:
        say()
        say((f"The next crawl fetches the file again; `refresh {record.origin}` does now.", "dim"))
