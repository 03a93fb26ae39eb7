"""The `scrapy-rfc9309` command. Scrapy, Twisted and Jinja2 load only when they are needed."""

import codecs
import io
import sys
from typing import NoReturn
from urllib.parse import quote

import click

from scrapy_rfc9309.explain.cli import (
    check,
    history,
    key,
    lint,
    refresh,
    report,
    runs,
    serve,
    site,
    skipped,
    status,
    why,
)
from scrapy_rfc9309.explain.errors import Problem, one_line

_NAME = "scrapy-rfc9309"
_COMMANDS = check, history, key, lint, refresh, report, runs, serve, site, skipped, status, why


@click.group(
    commands=[module.command for module in _COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 allowed or clean; 1 disallowed, incomplete or lint errors; 2 failed.",
)
@click.version_option(package_name=_NAME)
def cli() -> None:
    """Find out what robots.txt allows, and why a page is missing from a crawl.

    Inside a Scrapy project, the agent and the store come from the project's settings.
    """


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        codecs.register_error("as in a URL", _escape)
        sys.stdout.reconfigure(errors="as in a URL")
    status = 2
    try:
        status = cli.main(prog_name=_NAME, standalone_mode=False)
    except SystemExit as stop:  # click and rich exit with 1 on a closed pipe, as after `| head`
        status = 2 if stop.code else 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.ClickException as error:
        _complain(Problem(f"{error.format_message()} See --help."))
    except click.Abort:
        _complain(Problem("interrupted"))
    except Exception as error:  # Python's own exit status, 1, would read as "disallowed"
        _complain(error)
    sys.exit(status)


def _escape(error: UnicodeError) -> tuple[str, int]:
    """Where the output cannot hold a letter, a URL or a rule still means the same."""
    assert isinstance(error, UnicodeEncodeError)
    return quote(error.object[error.start : error.end], errors="replace"), error.end


def _complain(error: Exception) -> None:
    click.echo(f"{_NAME}: {one_line(error)}", err=True)
