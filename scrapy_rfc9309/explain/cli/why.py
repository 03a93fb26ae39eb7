"""`why`: the recorded decision on a URL, and what the stored copy says of it."""

import time
from dataclasses import asdict

import click

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import AGENT_DEFAULT, json_option, time_option, with_project
from scrapy_rfc9309.explain.cli.rows import Json, notes_row, record_row, standing_row, waiting_row
from scrapy_rfc9309.explain.cli.targets import read_targets, whole_lines_option
from scrapy_rfc9309.explain.cli.terminal import STYLES, say
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report.accounts import Account, accounts, closing_remarks
from scrapy_rfc9309.explain.report.explanation import Excerpt, Explainer, Explanation, Recorded
from scrapy_rfc9309.explain.report.fetched_file import Sent
from scrapy_rfc9309.explain.report.tallies import FETCHED_CAUSES
from scrapy_rfc9309.explain.report.words import counted, in_letters, sentence
from scrapy_rfc9309.origins.wording import decision_row, iso_time


@click.command("why")
@click.argument("urls", nargs=-1, required=True, metavar="URL...")
@click.option(
    "--agent",
    metavar="AGENT",
    help=f"Only this crawler's skips. With no skip, the crawler to decide for.  {AGENT_DEFAULT}",
)
@time_option("--at", help="Decide by the version of robots.txt in force at this time.")
@whole_lines_option
@with_project(spider_filters=True)
@json_option
def command(
    urls: tuple[str, ...],
    agent: str | None,
    at: float | None,
    whole_lines: bool,
    project: Project,
    as_json: bool,
) -> int:
    """Say why a crawl skipped URLs, or how they failed.

    Reads the store, and fetches nothing. - reads one URL a line from standard input.
    """
    now, several = time.time(), len(urls) > 1 or "-" in urls
    if at is not None and at > now:
        raise Problem("--at takes a time in the past")
    targets = read_targets(urls, _checked, project, whole_lines)
    with project.store() as store:
        explainer = Explainer(project, store, now, agent, at)
        found = explainer.explain_all(list(targets))
    unknown = [one.unknown for one in found if one.unknown and not one.sent]
    if unknown and not several:
        raise Problem(unknown[0])

    if as_json:
        rows = [_json(one, at) for one in found]
        terminal.print_json(rows if several else rows[0])
    else:
        for index, one in enumerate(found):
            if index:
                say()
            _print(explainer, one)
    if unknown:
        raise Problem(
            f"the store cannot answer for {len(unknown):,} of {counted(len(found), 'URL')}"
        )
    return 0 if all(map(_is_fine, found)) else 1


def _is_fine(found: Explanation) -> bool:
    if found.stored:
        return found.stored.decision.allowed
    return not (found.skips or found.dry_runs)


def _checked(typed: str) -> str:
    inputs.urls_of(typed)
    return typed


def _json(found: Explanation, at: float | None) -> Json:
    stored, standing = found.stored, found.standing
    return {
        "url": found.url,
        "at": None if at is None else iso_time(at),
        "skips": [_skip_json(one) for one in found.skips],
        "earlier_failures": [record_row(skip) for skip in found.earlier_failures],
        "dry_runs": [_skip_json(one) for one in found.dry_runs],
        "stored": stored
        and notes_row(stored.notes)
        | decision_row(stored.decision)
        | _lines(found.excerpt)
        | {"permissions": asdict(stored.permissions)},
        "origin": standing_row(standing) if standing and standing.record else None,
        "unknown": found.unknown,
        "last_request": found.sent and _sent_json(found.sent),
        "waiting": [
            {"spider": run.spider, **waiting_row(one, run.now)} for run, one in found.waiting
        ],
    }


def _sent_json(sent: Sent) -> Json:
    return {
        "requested_at": iso_time(sent.at),
        "spider": sent.spider,
        "page_status": sent.status,
        "user_agent": sent.user_agent,
        "proxy": sent.proxy,
        "count": sent.count,
    }


def _skip_json(one: Recorded) -> Json:
    cause = one.skip.cause
    return {
        **record_row(one.skip),
        **_lines(one.excerpt),
        "fetched": None if cause in ("dry_run", "failed") else cause in FETCHED_CAUSES,
        "newest": one.newest and decision_row(one.newest.decision),
        "decides_otherwise": one.decides_otherwise,
        "older_than_latest_run": one.later_run is not None,
    }


def _lines(excerpt: Excerpt) -> Json:
    return {"lines": [{"line": number, "text": text} for number, text in excerpt.items()]}


def _print(explainer: Explainer, found: Explanation) -> None:
    say((in_letters(found.url), "bold"))
    if found.unknown:
        say(sentence(found.unknown))
    for account in accounts(explainer, found):
        _print_account(account)
    for remark in closing_remarks(found):
        say()
        say((remark, "yellow"))


def _print_account(account: Account) -> None:
    stressed = f"bold {STYLES[account.tone]}"
    *above, before = account.before.split("\n")
    for line in ("", *above):
        say(line)
    say(before, (account.word, stressed), account.after)
    for label, text in account.facts:
        say((f"  {label:<9}", "dim"), text)
    if account.lines:
        say()
    looks = {"deciding": (">", stressed), "group": (" ", "bold"), "other": (" ", "none")}
    for quoted in account.lines:
        if quoted.follows_gap:
            terminal.gap_line()
        terminal.file_line(quoted.number, quoted.text, *looks[quoted.role])
    for remark in account.remarks:
        say()
        say(remark)
