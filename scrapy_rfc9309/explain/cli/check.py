"""`check`: may these URLs be fetched, by a given file or the live one?"""

from collections import Counter, defaultdict
from dataclasses import asdict
from functools import partial

import click

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.agents import doubt_about, known_crawlers, short_name
from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import AGENT_DEFAULT, json_option, with_project
from scrapy_rfc9309.explain.cli.rows import Json, fetch_row, notes_row
from scrapy_rfc9309.explain.cli.targets import read_targets, whole_lines_option
from scrapy_rfc9309.explain.cli.terminal import say
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.checker import Checker
from scrapy_rfc9309.explain.report.reading import Answer
from scrapy_rfc9309.explain.report.uses import Use, level_in, terms_in, use_for, uses_in
from scrapy_rfc9309.origins.wording import decision_row, quoted, statement_grounds
from scrapy_rfc9309.robots import RobotsTxt


@click.command("check")
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@click.option("--file", metavar="FILE", help="Use this robots.txt instead of the live one.")
@click.option(
    "--agent",
    "names",
    multiple=True,
    metavar="AGENT",
    help=f"The name or User-Agent to check for and to send; may be repeated.  {AGENT_DEFAULT}",
)
@click.option("--crawlers", is_flag=True, help="Check for well-known search and AI crawlers.")
@click.option(
    "--page", is_flag=True, help="Also fetch each allowed page, for its headers and tags."
)
@whole_lines_option
@with_project()
@json_option
def command(
    targets: tuple[str, ...],
    file: str | None,
    names: tuple[str, ...],
    crawlers: bool,
    page: bool,
    whole_lines: bool,
    project: Project,
    as_json: bool,
) -> int:
    """Check URLs against the live robots.txt, or a file.

    A TARGET is a URL or, with --file, a path. - reads one a line from standard input.
    """
    if file == "-" and "-" in targets:
        raise Problem("standard input can hold the file or the targets, not both")
    if file and inputs.is_url(file):
        raise Problem("--file takes a file on disk; without it, whole URLs are checked live")
    if file and page:
        raise Problem("--page fetches a page only if the live robots.txt allows it: drop --file")
    guessed = set()  # the origins that were typed without a scheme

    def parse(typed: str) -> str:
        url = inputs.live_url(typed) if file is None else inputs.path_or_url(typed)
        if not inputs.is_url(typed):
            guessed.add(inputs.origin_in(url))
        return url

    urls = read_targets(targets, parse, project, whole_lines)
    named = [project.agent_named(name) for name in names]
    with terminal.progress("Checking", len(urls)) as advance:
        checker = Checker(project, urls, named, known_crawlers() if crawlers else (), advance)
        if file is None:
            from scrapy_rfc9309.explain import live

            live.run(project, partial(checker.against_live_files, pages=page))
        else:
            checker.against(RobotsTxt.parse(inputs.read_robots_file(file)))
    answers = [answer for url in urls for answer in checker.answers[url]]

    if as_json:
        terminal.print_json([_row(answer, from_file=file is not None) for answer in answers])
    else:
        if crawlers:
            _print_tables([checker.answers[url] for url in urls])
        else:
            _print_lines(answers)
        _print_notes(answers, file, guessed, paces=not crawlers)
        for agent in named:
            if doubt := doubt_about(agent.name):
                say((f"--agent {quoted(agent.name)}: ", "yellow"), doubt)
    return 0 if all(answer.decision.allowed for answer in answers) else 1


def _row(answer: Answer, from_file: bool) -> Json:
    fetch = fetch_row(answer.fetch) if answer.fetch else {}
    return {
        **decision_row(answer.decision),
        **({"basis": None, "robots_url": None} if from_file else {}),
        **{key: fetch.get(key) for key in ("trouble", "fetched_as", "redirected_to")},
        **notes_row(answer.notes),
        "permissions": asdict(answer.permissions),
        "page": answer.page and asdict(answer.page),
        "operator": answer.agent.operator,
        "purpose": answer.agent.purpose,
    }


def _print_lines(answers: list[Answer]) -> None:
    for answer in answers:
        say(
            terminal.verdict_part(answer.word, width=12),
            (words.in_letters(answer.decision.url), "bold"),
            (f"  for {short_name(answer.agent.name)}  ", "dim"),
            answer.because,
        )
        _print_page(answer)
        for use in uses_in(answer.permissions):
            word = (use.word, _use_style(use, answer))
            say(f"{'':12}{use.name} is ", word, f": {statement_grounds(use.statement)}")
        _print_terms(answer)
    if len(answers) > 10:
        totals = Counter(answer.word for answer in answers)
        say((", ".join(f"{count:,} {word}" for word, count in sorted(totals.items())), "dim"))


def _print_page(answer: Answer) -> None:
    if page := answer.page:
        moved = (
            "" if page.url == answer.decision.url else f" redirects to {words.in_letters(page.url)}"
        )
        in_file = all(use.statement.line for use in uses_in(answer.permissions))
        result = "read; its headers and tags add nothing" if in_file else "read"
        say((f"{'':12}The page{moved}: {page.problem or result}.", "dim"))


def _print_terms(answer: Answer) -> None:
    if level := level_in(answer.permissions):
        say(f"{'':12}Level of use: {level}")
    for label, url in terms_in(answer.permissions):
        say(f"{'':12}{label}: {url}")
    if ignored := answer.permissions.ignored:
        lead = "A statement about use is malformed or too large, and is ignored"
        say((f"{'':12}{lead} (source: {', '.join(ignored)}).", "yellow"))


def _use_cell(answer: Answer) -> terminal.Part:
    use = use_for(answer.agent, answer.permissions)
    if use is None:
        return ""
    place = f"line {use.statement.line}" if use.statement.line else use.statement.source
    return f"{use.name} {use.word} ({place})", _use_style(use, answer)


def _use_style(use: Use, answer: Answer) -> str:
    """Green would read as a go-ahead, though the page may not be fetched."""
    moot = use.statement.allowed and not answer.decision.verdict
    return "dim" if moot else terminal.STYLES[use.word]


def _print_tables(answers_by_url: list[list[Answer]]) -> None:
    for index, answers in enumerate(answers_by_url):
        if index:
            say()
        say((words.in_letters(answers[0].decision.url), "bold"))
        terminal.table(
            ("Crawler", "Operator", "Purpose", "Verdict", "Use", "Delay", "Why"),
            [
                (
                    short_name(answer.agent.name),
                    answer.agent.operator or "",
                    answer.agent.purpose or "",
                    terminal.verdict_part(answer.word),
                    _use_cell(answer),
                    answer.notes.pace.brief if answer.notes.pace else "",
                    answer.because,
                )
                for answer in answers
            ],
            optional=("Use", "Delay"),
        )
        said = (use_for(answer.agent, answer.permissions) for answer in answers)
        for text in dict.fromkeys(statement_grounds(use.statement) for use in said if use):
            say(f"{'':12}{text}")
        _print_page(answers[0])
        _print_terms(answers[0])


def _print_notes(answers: list[Answer], file: str | None, guessed: set[str], paces: bool) -> None:
    """Once for each file, what holds for all of its URLs."""
    notes: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for answer in answers:
        origin, fetch, pace = inputs.origin_in(answer.decision.url), answer.fetch, answer.notes.pace
        told = [] if answer.decision.basis == "site_rule" else answer.notes.warnings
        if fetch and fetch.version and fetch.redirected_to:
            told.insert(0, f"Its rules come from {words.in_letters(fetch.redirected_to)}.")
        if fetch and fetch.agent != answer.agent.name:
            told.append(f"Fetched as {short_name(fetch.agent)}. Others may be sent another file.")
        if fetch and origin in guessed:
            told += words.plain_http_hint(origin, fetch)
        if pace and paces:
            told.append(f"For {short_name(answer.agent.name)}: {pace}")
        notes[file or answer.decision.robots_url].update(dict.fromkeys(told))
    for source, texts in notes.items():
        for text in texts:
            say((f"{source}: ", "yellow"), text)
