"""`key`: making a signing key, publishing it, and checking what was published."""

import os
import threading
import time
from concurrent import futures
from email.message import Message
from pathlib import Path
from typing import TYPE_CHECKING

import click

from scrapy_rfc9309.explain import inputs
from scrapy_rfc9309.explain.cli import terminal
from scrapy_rfc9309.explain.cli.options import with_project
from scrapy_rfc9309.explain.cli.terminal import say
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.origins.record import DAY

if TYPE_CHECKING:
    from scrapy_rfc9309.signatures import Key

_LARGEST_DIRECTORY = 500 * 1024

_paths_argument = click.argument("paths", metavar="[PATH]...", nargs=-1, type=Path)


@click.group("key")
def command() -> None:
    """Make and publish the key that signs requests (Web Bot Auth)."""


@command.command("new")
@click.argument("path", type=Path)
def new(path: Path) -> int:
    """Write a new private key, which only you can read."""
    from scrapy_rfc9309.signatures import Key, new_key_pem

    path = path.expanduser()
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(new_key_pem())
    except FileExistsError:
        raise Problem(f"{path} exists already, and a key is never overwritten") from None
    except OSError as error:
        raise Problem(f"cannot write {path}: {error.strerror}") from None
    say(f"Wrote the key {Key.read(path).id} to {path}.")
    return 0


@command.command("directory")
@_paths_argument
@click.option("--headers", is_flag=True, help="Print the signed headers to serve it with instead.")
@click.option("--nginx", is_flag=True, help="Print an nginx block that serves both instead.")
@click.option(
    "--days",
    type=click.IntRange(1, 3650),
    default=365,
    metavar="DAYS",
    help="How long the signed headers last.  [default: 365]",
)
@with_project(store=False)
def directory(
    paths: tuple[Path, ...], headers: bool, nginx: bool, days: int, project: Project
) -> int:
    """Print the public keys, as a JWK set.

    PATH is a private key, by default RFC9309_SIGNING_KEY. Headers are signed for
    RFC9309_SIGNATURE_AGENT.
    """
    from scrapy_rfc9309.explain import key_directory

    if not (keys := _keys(paths, project)):
        raise Problem("give the path of a key, or set RFC9309_SIGNING_KEY")
    body = key_directory.body_for(keys)
    if not (headers or nginx):
        click.echo(body, nl=False)
        return 0
    config, now = project.config, int(time.time())
    if not config.signature_agent:
        raise Problem("say where it will be served: -s RFC9309_SIGNATURE_AGENT=https://...")
    signed = key_directory.headers_for(
        keys, config.signature_agent, config.signature_form, now, now + int(days * DAY)
    )
    if nginx:
        click.echo(key_directory.nginx_location(body, signed))
    else:
        click.echo("\n".join(f"{name}: {value}" for name, value in signed.items()))
    return 0


@command.command("check")
@click.argument("url")
@_paths_argument
@with_project(store=False)
def check(url: str, paths: tuple[Path, ...], project: Project) -> int:
    """Tell whether a published directory is right and holds your key.

    PATH is a private key, by default RFC9309_SIGNING_KEY. Exits with 1 if anything is wrong.
    """
    from scrapy_rfc9309.explain import key_directory
    from scrapy_rfc9309.signatures import DIRECTORY_PATH, agent_origin

    if not (origin := agent_origin(inputs.urls_of(url)[0])):
        raise Problem(f"give an https origin, with no path or with {DIRECTORY_PATH}")
    own = [key.id for key in _keys(paths, project)]
    config, url = project.config, origin + DIRECTORY_PATH
    status, headers, body = _get(url, key_directory.MEDIA_TYPE, config.fetch_timeout)
    if status == 200:
        found = key_directory.examine(origin, headers, body, config.signature_form, time.time())
        found.faults += [f"it does not hold your key {key}" for key in own if key not in found.keys]
    else:
        hint = ", and verifiers follow no redirects" if 300 <= status < 400 else ""
        found = key_directory.Findings([f"it answers with HTTP {status}{hint}"])

    say((url, "bold"))
    for key, expires in found.keys.items():
        if expires:
            whose, days = "your key" if key in own else "the key", (expires - time.time()) // DAY
            say(f"  {whose} {key} is signed for {days:.0f} more days")
    for fault in found.faults:
        say("  ", terminal.verdict_part("error"), f": {fault}")
    if found.faults:
        return 1
    ending = ", and holds your key." if own else ". To look for your key in it, give its path."
    say(f"The directory is right{ending}")
    return 0


def _keys(paths: tuple[Path, ...], project: Project) -> "list[Key]":
    from scrapy_rfc9309.signatures import Key

    named = {str(path): path.expanduser() for path in paths}
    if not named and project.config.signing_key:
        named = {"RFC9309_SIGNING_KEY": project.config.signing_key}
    keys = {}
    for name, path in named.items():
        try:
            key = Key.read(path)
        except ValueError as error:
            raise Problem(f"{name}: {error}") from None
        keys[key.id] = key
    return list(keys.values())


def _get(url: str, media_type: str, timeout: float) -> tuple[int, Message, bytes]:
    """As a verifier does, unlike a crawl: unsigned, with no redirect or doubtful certificate."""
    from urllib.request import HTTPSHandler, OpenerDirector, ProxyHandler

    opener = OpenerDirector()
    opener.add_handler(ProxyHandler())
    opener.add_handler(HTTPSHandler())
    opener.addheaders = [("User-Agent", "scrapy-rfc9309"), ("Accept", media_type)]
    answer: futures.Future[tuple[int, Message, bytes]] = futures.Future()

    def get() -> None:
        try:
            with opener.open(url) as response:
                body = response.read(_LARGEST_DIRECTORY)
                answer.set_result((response.status, response.headers, body))
        except Exception as error:
            answer.set_exception(Problem(f"cannot get {url}: {getattr(error, 'reason', error)}"))

    threading.Thread(target=get, daemon=True).start()  # urllib's own time-out is for each read
    try:
        return answer.result(timeout)
    except futures.TimeoutError:
        raise Problem(f"cannot get {url}: it took longer than {timeout:g} seconds") from None
