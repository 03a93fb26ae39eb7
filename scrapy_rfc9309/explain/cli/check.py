"""`check`: may these URLs be fetched, by a given file or the live one?"""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.agents import Agent, known_crawlers, short_name
from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import AGENT_DEFAULT, json_option, with_project
from scrapy_rfc9309.explain.cli.rows import Json
from scrapy_rfc9309.explain.cli.targets import read_targets, whole_lines_option
from scrapy_rfc9309.explain.cli.terminal import say
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.copies import Copy
from scrapy_rfc9309.origins.decision import Decision
from scrapy_rfc9309.origins.wording import decision_row, failure, verdict_grounds
from scrapy_rfc9309.robots import RobotsTxt

if TYPE_CHECKING:
    from scrapy_rfc9309.explain.live import Live

_FETCHES_AT_ONCE = 16


@dataclass(frozen=True, slots=True)
class Answer:
    decision: Decision  # with no `robots_url` if it comes from --file
    agent: Agent
    truncated: bool


@click.command("check")
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@click.option("--file", metavar="FILE", help="Use this robots.txt instead of the live one.")
@click.option(
    "--agent",
    "names",
    multiple=True,
    metavar="AGENT",
    help=f"A crawler's name or User-Agent string; may be repeated.  {AGENT_DEFAULT}",
)
@click.option("--crawlers", is_flag=True, help="Check for well-known search and AI crawlers.")
@whole_lines_option
@with_project()
@json_option
def command(
    targets: tuple[str, ...],
    file: str | None,
    names: tuple[str, ...],
    crawlers: bool,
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
    parse = inputs.live_url if file is None else inputs.path_or_url
    urls = read_targets(targets, parse, whole_lines)
    named = [*map(project.agent_named, names), *(known_crawlers() if crawlers else ())]
    by_origin = defaultdict(list)
    for url in urls:
        by_origin[inputs.origin_in(url)].append(url)

    with terminal.progress("Checking", len(urls)) as advance:
        checker = _Checker(project, by_origin, named, advance)
        if file is None:
            from scrapy_rfc9309.explain import live

            live.run(project, checker.against_live_files)
        else:
            checker.against(RobotsTxt.parse(inputs.read_robots_file(file)))
    answers = [answer for url in urls for answer in checker.answers[url]]

    if as_json:
        terminal.print_json([_row(answer) for answer in answers])
    else:
        if crawlers:
            _print_tables([checker.answers[url] for url in urls])
        else:
            _print_lines(answers)
        for source in sorted({a.decision.robots_url for a in answers if a.truncated}):
            say((f"{source or file}: {words.CUT}", "yellow"))
    return 0 if all(answer.decision.allowed for answer in answers) else 1


class _Checker:
    def __init__(
        self,
        project: Project,
        by_origin: dict[str, list[str]],
        named: list[Agent],
        advance: Callable[[int], None],
    ) -> None:
        self._project, self._by_origin = project, by_origin
        self._named, self._advance = named, advance
        self._records = project.records(set(by_origin))
        self.answers: dict[str, list[Answer]] = {}

    def against(self, robots: RobotsTxt) -> None:
        def decide(url: str, agent: Agent) -> Decision:
            verdict = agent.check(robots, url)
            return Decision(
                url=url, agent=agent.name, verdict=verdict, basis="fresh", robots_url=""
            )

        for origin in self._by_origin:
            self._answer(origin, decide, robots.truncated)

    async def against_live_files(self, live: "Live") -> None:
        import asyncio

        waiting = iter(self._by_origin)

        async def work() -> None:
            for origin in waiting:
                await self._against_live_file(live, origin)

        await asyncio.gather(*(work() for _ in range(_FETCHES_AT_ONCE)))

    async def _against_live_file(self, live: "Live", origin: str) -> None:
        # We ask as ourselves, whomever we check for: a site may ban a false Googlebot.
        record, body = await live.fetch(origin, self._own_agent(origin).name)
        copy = Copy(record, RobotsTxt.parse(body))
        basis = self._project.policy.basis(record, record.last_attempt.at)
        self._answer(origin, lambda u, agent: copy.decide(u, agent, basis), copy.robots.truncated)

    def _own_agent(self, origin: str) -> Agent:
        return self._project.agent(self._records.get(origin))

    def _answer(self, origin: str, decide: Callable[[str, Agent], Decision], cut: bool) -> None:
        agents = self._named or [self._own_agent(origin)]
        for url in self._by_origin[origin]:
            self.answers[url] = [Answer(decide(url, agent), agent, cut) for agent in agents]
            self._advance(1)


def _row(answer: Answer) -> Json:
    row = decision_row(answer.decision) | {"truncated": answer.truncated}
    if not answer.decision.robots_url:
        row |= {"basis": None, "robots_url": None}
    return row | {"operator": answer.agent.operator, "purpose": answer.agent.purpose}


def _grounds(decision: Decision) -> str:
    if decision.verdict is not None and decision.outcome in (None, "fetched"):
        return verdict_grounds(decision.verdict)
    return f"robots.txt is {decision.outcome} ({failure(decision)})"


def _print_lines(answers: list[Answer]) -> None:
    for answer in answers:
        decision = answer.decision
        say(
            terminal.verdict_part(decision.verdict, width=12),
            (decision.url, "bold"),
            (f"  for {short_name(decision.agent)}  ", "dim"),
            _grounds(decision),
        )
    if len(answers) > 10:
        totals = Counter(words.verdict_word(answer.decision.verdict) for answer in answers)
        say((", ".join(f"{count:,} {word}" for word, count in sorted(totals.items())), "dim"))


def _print_tables(answers_by_url: list[list[Answer]]) -> None:
    for index, answers in enumerate(answers_by_url):
        if index:
            say()
        say((answers[0].decision.url, "bold"))
        terminal.table(
            ("Crawler", "Operator", "Purpose", "Verdict", "Why"),
            [
                (
                    short_name(answer.agent.name),
                    answer.agent.operator or "",
                    answer.agent.purpose or "",
                    terminal.verdict_part(answer.decision.verdict),
                    _grounds(answer.decision),
                )
                for answer in answers
            ],
        )
