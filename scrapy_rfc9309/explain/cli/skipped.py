"""`skipped`: the recorded skips, by origin and rule."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import chain

import click

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import json_option, with_project
from scrapy_rfc9309.explain.cli.terminal import say
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.origins.wording import printable, skip_row, verdict_grounds

# These take the times that the commands print, too.
_TIMES = [
    "%Y-%m-%d",
    *(f"%Y-%m-%d{gap}{clock}" for gap in " T" for clock in ("%H:%M", "%H:%M:%S")),
    "%Y-%m-%dT%H:%M:%S%z",
]


@dataclass(slots=True)
class Tally:
    latest: Skip
    count: int = 0


@click.command("skipped")
@click.option("--origin", metavar="ORIGIN", help="Only this origin, or both origins of a host.")
@click.option("--cause", type=click.Choice(list(words.CAUSES)), help="Only skips of this cause.")
@click.option("--rule", metavar="TEXT", help="Only skips by a rule that contains this text.")
@click.option(
    "--since",
    type=click.DateTime(_TIMES),
    metavar="DATE",
    help="From this time on, such as 2026-12-01 or '2026-12-01 18:00'.",
)
@click.option(
    "--limit",
    type=click.IntRange(min=0),
    metavar="N",
    help="Origins to show; 0 for all.  [default: 20; all with --json]",
)
@click.option("--urls", is_flag=True, help="Print every matching URL, one a line.")
@with_project(spider_filters=True)
@json_option
def command(
    origin: str | None,
    cause: str | None,
    rule: str | None,
    since: datetime | None,
    limit: int | None,
    urls: bool,
    project: Project,
    as_json: bool,
) -> None:
    """List skipped URLs by origin and rule."""
    if urls and limit:
        raise Problem("--limit counts origins, and --urls prints every URL: use --origin or `head`")
    origins = [None] if origin is None else inputs.origins_of(origin)
    earliest = since.timestamp() if since else 0
    with project.store() as opened:
        skips = (
            skip
            for skip in chain.from_iterable(map(opened.skips, origins))
            if skip.at >= earliest
            and project.spider in (None, skip.spider)
            and cause in (None, skip.cause)
            and (rule is None or rule.lower() in words.rule_text(skip).lower())
        )
        if urls:
            _print_urls(sorted({skip.decision.url for skip in skips}), as_json)
            return
        by_origin = _tally(skips)

    if as_json:
        tallies = chain.from_iterable(by_origin[: limit or None])
        terminal.print_json(
            [
                {"origin": t.latest.origin, "count": t.count, "latest": skip_row(t.latest)}
                for t in tallies
            ]
        )
    else:
        _print_tallies(by_origin, 20 if limit is None else limit)


def _tally(skips: Iterable[Skip]) -> list[list[Tally]]:
    """Largest first. Rules are told apart by text, as their lines move between versions."""
    origins: defaultdict[str, dict[tuple[str, str, str], Tally]] = defaultdict(dict)
    for skip in skips:
        verdict, rule = skip.decision.verdict, words.rule_text(skip)
        group = verdict.group.text if rule and verdict is not None and verdict.group else ""
        tally = origins[skip.origin].setdefault((skip.cause, rule, group), Tally(skip))
        tally.count += 1
        if skip.at > tally.latest.at:
            tally.latest = skip
    ranked = (sorted(rules.values(), key=lambda t: -t.count) for rules in origins.values())
    return sorted(ranked, key=lambda tallies: (-_total(tallies), tallies[0].latest.origin))


def _total(tallies: Iterable[Tally]) -> int:
    return sum(tally.count for tally in tallies)


def _print_urls(urls: list[str], as_json: bool) -> None:
    if as_json:
        terminal.print_json(urls)
    else:
        click.echo("".join(f"{printable(url)}\n" for url in urls), nl=False)


def _print_tallies(by_origin: list[list[Tally]], limit: int) -> None:
    if not by_origin:
        say("No skip on record matches.")
        return
    shown = by_origin[: limit or None]
    width = len(f"{_total(by_origin[0]):,}") + 2
    for tallies in shown:
        say((tallies[0].latest.origin, "bold"))
        for tally in tallies:
            skip, verdict = tally.latest, tally.latest.decision.verdict
            reason = words.CAUSES[skip.cause]
            if words.rule_text(skip) and verdict is not None:
                reason = verdict_grounds(verdict)
            say((f"{tally.count:>{width},}  ", "bold"), reason)
            say((f"{'':{width}}  latest {skip.decision.url}, {words.local_time(skip.at)}", "dim"))
        say()
    skips = words.counted(_total(chain.from_iterable(by_origin)), "skip")
    more = f" Showing {len(shown)}; --limit 0 shows all." if len(shown) < len(by_origin) else ""
    say(f"{skips} on {words.counted(len(by_origin), 'origin')}.{more}")
