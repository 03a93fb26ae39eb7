"""`check`: may these URLs be fetched, by a given file or the live one?"""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial

import click

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.agents import doubt_about, known_crawlers, short_name
from scrapy_rfc9309.explain.checking import Question, answer_all
from scrapy_rfc9309.explain.checking.checker import Agents
from scrapy_rfc9309.explain.cli import corpus, terminal
from scrapy_rfc9309.explain.cli.options import AGENT_DEFAULT, json_option, with_project
from scrapy_rfc9309.explain.cli.rows import Json, fetch_row, notes_row
from scrapy_rfc9309.explain.cli.targets import read_targets, whole_lines_option
from scrapy_rfc9309.explain.cli.terminal import say
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.reading import Answer
from scrapy_rfc9309.explain.report.uses import Use, level_in, terms_in, use_for, uses_in
from scrapy_rfc9309.origins.wording import decision_row, quoted, statement_grounds
from scrapy_rfc9309.robots import RobotsTxt

_Run = Callable[[Iterable[Question]], None]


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
@click.option(
    "--cached", is_flag=True, help="Use the store's fresh copies, and store those that are fetched."
)
@click.option(
    "--jsonl", is_flag=True, help="Read JSON objects with a url, and write each with its result."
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
    cached: bool,
    jsonl: bool,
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
    if file and cached:
        raise Problem("--cached is for the sites' own files: drop it, or --file")
    if jsonl and (targets != ("-",) or crawlers or len(names) > 1 or as_json or whole_lines):
        raise Problem(
            "--jsonl takes - as its only target, and one agent; "
            "it does not go with --crawlers, --json or --whole-lines"
        )
    parse = inputs.live_url if file is None else inputs.path_or_url
    guessed = set()  # the origins that were typed without a scheme

    def parse_listed(typed: str) -> str:
        url = parse(typed)
        if not inputs.is_url(typed):
            guessed.add(inputs.origin_in(url))
        return url

    named = [project.agent_named(name) for name in names]
    robots = None if file is None else RobotsTxt.parse(inputs.read_robots_file(file))
    with project.agent_by_origin(must_exist=not cached) as own:
        agents = Agents(named, known_crawlers() if crawlers else (), own)
        run = partial(answer_all, project, agents, robots, pages=page, cached=cached)
        if jsonl:
            return _check_corpus(run, corpus.rows(parse), from_file=file is not None)
        urls = read_targets(targets, parse_listed, project, whole_lines)
        by_url = _check_list(run, urls)
    answers = [answer for found in by_url for answer in found]

    if as_json:
        terminal.print_json_list(_row(answer, from_file=file is not None) for answer in answers)
    else:
        if crawlers:
            _print_tables(by_url)
        else:
            _print_lines(answers)
        _print_notes(answers, file, guessed, paces=not crawlers)
        for agent in named:
            if doubt := doubt_about(agent.name):
                say((f"--agent {quoted(agent.name)}: ", "yellow"), doubt)
    return 0 if all(answer.decision.allowed for answer in answers) else 1


def _check_list(run: _Run, urls: list[str]) -> list[list[Answer]]:
    found: dict[str, list[Answer]] = {}
    with terminal.progress("Checking", len(urls)) as advance:

        def keep(answers: list[Answer], url: str) -> None:
            found[url] = answers
            advance(1)

        run(Question(url, 0, partial(keep, url=url)) for url in urls)
    return [found[url] for url in urls]


def _check_corpus(run: _Run, rows: Iterable[corpus.Row], *, from_file: bool) -> int:
    status = 0
    # On a terminal, the rows themselves show the progress.
    with terminal.progress("Checking", None, shown=not sys.stdout.isatty()) as advance:

        def write(answers: list[Answer], row: corpus.Row) -> None:
            nonlocal status
            result = (
                _row(answers[0], from_file) if answers else {"allowed": None, "error": row.error}
            )
            row.write(result)
            status = status if result["allowed"] else 1
            advance(1)

        run(Question(row.url, row.size, partial(write, row=row)) for row in rows)
    return status


def _row(answer: Answer, from_file: bool) -> Json:
    fetch = fetch_row(answer.fetch) if answer.fetch else {}
    return {
        **decision_row(answer.decision),
        **({"basis": None, "robots_url": None} if from_file else {}),
        **{key: fetch.get(key) for key in ("trouble", "fetched_as", "redirected_to")},
        **({"error": answer.because} if answer.unasked else {}),
        **notes_row(answer.notes),
        "permissions": asdict(answer.permissions),
        "page": answer.page and asdict(answer.page),
        "tdmrep": answer.tdmrep and asdict(answer.tdmrep),
        "unread": answer.unread,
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
        unread = Counter(name for answer in answers for name in answer.unread)
        say(
            (", ".join(f"{count:,} {word}" for word, count in sorted(totals.items())), "dim"),
            *((f"; for {n:,}, the {name} was not read", "yellow") for name, n in unread.items()),
        )


def _print_page(answer: Answer) -> None:
    if page := answer.page:
        moved = (
            "" if page.url == answer.decision.url else f" redirects to {words.in_letters(page.url)}"
        )
        in_file = all(use.statement.line for use in uses_in(answer.permissions))
        result = "read; its headers and tags add nothing" if in_file else "read"
        if "page" not in answer.unread:
            say((f"{'':12}The page{moved}: {page.problem or result}.", "dim"))
        else:
            told = f"The page{moved}: {page.problem}. Its headers and tags may still refuse a use."
            say((f"{'':12}{told}", "yellow"))
    if answer.tdmrep and "tdmrep.json" in answer.unread:
        told = (
            f"tdmrep.json was not read: {answer.tdmrep.problem}. It may still refuse AI training."
        )
        say((f"{'':12}{told}", "yellow"))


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
