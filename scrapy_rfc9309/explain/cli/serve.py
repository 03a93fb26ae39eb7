"""`serve`: the live report and the tester."""

import contextlib

import click

from scrapy_rfc9309.explain.cli.options import with_project
from scrapy_rfc9309.explain.project import Project


@click.command("serve")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=9309,
    metavar="PORT",
    help="The port on 127.0.0.1; 0 picks a free one.  [default: 9309]",
)
@with_project()
def command(port: int, project: Project) -> None:
    """Serve the live report and a tester on this machine."""
    from scrapy_rfc9309.explain import live
    from scrapy_rfc9309.explain.web import server

    if project.store_flag:  # one that the user named must open; the tester alone needs none
        with project.store():
            pass

    def announce(address: str) -> None:
        click.echo(f"Report: {address}/\nTester: {address}/tester\nPress Ctrl-C to stop.")

    with contextlib.suppress(KeyboardInterrupt):
        live.run(project, lambda site: server.serve(project, site, port, announce))
