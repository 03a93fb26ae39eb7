"""`skipped`: the recorded skips, by origin and rule."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import get_args

import click

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import json_option, time_option, with_project
from scrapy_rfc9309.explain.cli.terminal import say
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.tallies import Tallies, forbidding_verdict
from scrapy_rfc9309.origins.decision import Cause, Skip
from scrapy_rfc9309.origins.wording import printable, skip_row


@click.command("skipped")
@click.option("--origin", metavar="ORIGIN", help="Only this origin, or both origins of a host.")
@click.option(
    "--cause",
    type=click.Choice(get_args(Cause)),
    help="Only this cause. The records of dry runs are listed only when asked for.",
)
@click.option("--rule", metavar="TEXT", help="Only skips by a rule that contains this text.")
@time_option(
    "--since",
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
    since: float | None,
    limit: int | None,
    urls: bool,
    project: Project,
    as_json: bool,
) -> None:
    """List skipped URLs by origin and rule."""
    if urls and limit:
        raise Problem("--limit counts origins, and --urls prints every URL: use --origin or `head`")
    origins = [None] if origin is None else inputs.origins_of(origin)
    with project.store() as opened:
        skips = (
            skip
            for skip in chain.from_iterable(map(opened.skips, origins))
            if skip.at >= (since or 0)
            and project.spider in (None, skip.spider)
            and (skip.cause == cause if cause else skip.cause != "dry_run")
            and (rule is None or rule.lower() in _rule_text(skip).lower())
        )
        if urls:
            _print_urls(sorted({skip.decision.url for skip in skips}), as_json)
            return
        by_origin = _tally(skips)

    if as_json:
        tallies = (t for _, one in by_origin[: limit or None] for t in one.largest_first())
        terminal.print_json(
            [
                {"origin": t.latest.origin, "count": t.count, "latest": skip_row(t.latest)}
                for t in tallies
            ]
        )
    else:
        noun = "dry-run record" if cause == "dry_run" else "skip"
        _print_tallies(by_origin, 20 if limit is None else limit, noun)


def _rule_text(skip: Skip) -> str:
    """The rule or statement that decided, as the site wrote it and in letters."""
    verdict, refusal = forbidding_verdict(skip), skip.decision.refusal
    text = "" if refusal is None else refusal.text
    if verdict is not None and verdict.rule:
        text = verdict.rule.text
    return f"{text}\n{words.in_letters(text)}"


def _tally(skips: Iterable[Skip]) -> list[tuple[str, Tallies]]:
    """Largest first."""
    origins: defaultdict[str, Tallies] = defaultdict(Tallies)
    for skip in skips:
        origins[skip.origin].add(skip)
    return sorted(origins.items(), key=lambda item: (-item[1].total, item[0]))


def _print_urls(urls: list[str], as_json: bool) -> None:
    if as_json:
        terminal.print_json(urls)
    else:
        click.echo("".join(f"{printable(url)}\n" for url in urls), nl=False)


def _print_tallies(by_origin: list[tuple[str, Tallies]], limit: int, noun: str) -> None:
    if not by_origin:
        say(f"No {noun} in the store matches.")
        return
    shown = by_origin[: limit or None]
    width = len(f"{by_origin[0][1].total:,}") + 2
    for origin, tallies in shown:
        say((origin, "bold"))
        for tally in tallies.largest_first():
            url, when = (
                words.in_letters(tally.latest.decision.url),
                words.local_time(tally.latest.at),
            )
            say((f"{tally.count:>{width},}  ", "bold"), tally.reason)
            say((f"{'':{width}}  latest {url}, {when}", "dim"))
        say()
    total = words.counted(sum(tallies.total for _, tallies in by_origin), noun)
    more = f" Showing {len(shown)}; --limit 0 shows all." if len(shown) < len(by_origin) else ""
    say(f"{total} on {words.counted(len(by_origin), 'origin')}.{more}")
