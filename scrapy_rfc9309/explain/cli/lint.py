"""`lint`: what is wrong with a robots.txt."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path

import click

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import json_option, with_project
from scrapy_rfc9309.explain.cli.terminal import say
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.origins.urls import robots_url
from scrapy_rfc9309.robots import RobotsTxt


@click.command("lint")
@click.argument("source", metavar="FILE_OR_URL")
@with_project(store=False)
@json_option
def command(source: str, project: Project, as_json: bool) -> int:
    """Find mistakes in a robots.txt.

    Takes a file, - for standard input, or any URL of a site.
    """
    if inputs.is_url(source):
        [origin] = inputs.origins_of(source)
        source, body = robots_url(origin), _fetch(project, origin)
    elif source != "-" and not Path(source).exists():
        raise Problem(f"there is no file {source}; for a site, give a URL with http:// or https://")
    else:
        body = inputs.read_robots_file(source)
    robots = RobotsTxt.parse(body)
    findings, lines = robots.findings, robots.lines
    levels = Counter(finding.level for finding in findings)

    if as_json:
        terminal.print_json(
            {
                "source": source,
                "errors": levels["error"],
                "warnings": levels["warning"],
                "truncated": robots.truncated,
                "findings": [asdict(finding) for finding in findings],
            }
        )
    else:
        for finding in findings:
            level = (finding.level, f"bold {terminal.STYLES[finding.level]}")
            code = (f" [{finding.code}]", "dim")
            say((f"{source}:{finding.line}: ", "bold"), level, f": {finding.message}", code)
            if finding.line <= len(lines):
                terminal.file_line(finding.line, lines[finding.line - 1])
        errors, warnings = (words.counted(levels[name], name) for name in ("error", "warning"))
        say(f"{errors} and {warnings} in {words.counted(len(lines), 'line')}.")
    return 1 if levels["error"] else 0


def _fetch(project: Project, origin: str) -> bytes:
    from scrapy_rfc9309.explain import live

    record, body, _ = live.run(project, lambda site: site.fetch(origin, project.agent().name))
    if record.last_attempt.outcome != "fetched":
        fetch = record.last_attempt
        place = fetch.redirected_to or robots_url(origin)
        raise Problem(f"nothing to lint at {place}: {words.fetch_status(fetch)}")
    return body
