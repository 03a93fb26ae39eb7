"""Lines that are well formed, but may not do what their author wants."""

import re
from collections.abc import Iterator
from itertools import islice

from ..agents import EVERYONE, names_in
from ..groups import Groups
from ..paths import END, normalise_pattern
from ..selection import Selection
from ..syntax import seconds_of
from ..values import Finding
from .grouping import WrittenGroup
from .lines import Line

# Shutting other crawlers out of a site's styles is a choice, and costs it nothing in search.
_RENDERERS = (EVERYONE, "googlebot", "bingbot")
_ASSET_FILE = re.compile(r"\.(?:css|js)[?*$]{0,2}$", re.IGNORECASE)
_ASSET_FOLDER = re.compile(r"/(?:(css|stylesheets)|js|javascripts?)/?\*?$", re.IGNORECASE)
_SECRET = re.compile(
    r"""
    / (?: \.(?:env|git|svn|hg|htpasswd|ssh|aws) | id_rsa | wp-config\.php | secrets?
        | (?:(?:db|database|sql|site)[_-]?)?backups? ) (?: [/$] | $ )
    | / (?:passwords?|passwd|credentials|secrets?) \. (?:txt|csv|json|xlsx?|ya?ml) \$? $
    | / (?:backup|dump)[\w-]{0,40} \. (?:zip|tar|tgz|tar\.gz) \$? $
    | \w \. (?:sql|sql\.gz|pem|kdbx) \$? $
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Stands for whatever a wildcard or the rest of a path may be, and is in nobody's rules.
_ANY = "%00"
# Each is tried against the whole file, so without a limit the work could grow with its square.
_MAX_ASSET_RULES = 100


def check_effects(
    lines: list[Line], written: list[WrittenGroup], groups: Groups
) -> Iterator[Finding]:
    yield from _delays([line for line in lines if line.kind and line.in_group])
    rules = [
        (line, normalise_pattern(line.value))
        for line in lines
        if line.kind == "Disallow" and line.in_group and line.value
    ]
    yield from _disallow_all(rules, written, groups.select([EVERYONE]))
    yield from _blocked_assets(rules, [groups.select([name]) for name in _RENDERERS])
    for group in written:
        yield from _contradictions(group)
    for line, pattern in rules:
        if _SECRET.search(pattern):
            yield line.warning(
                "secret-path",
                "Anyone can read robots.txt, so this line shows where something private is. "
                "Protect the path on the server and remove the line.",
            )


def _delays(lines: list[Line]) -> Iterator[Finding]:
    delays = (
        line for line in lines if line.kind == "Crawl-delay" and seconds_of(line.value) is not None
    )
    if first := next(delays, None):
        yield first.warning(
            "crawl-delay",
            "Some crawlers keep Crawl-delay, but Google ignores it. "
            "To slow Google down, answer 429 or 503.",
        )


def _disallow_all(
    rules: list[tuple[Line, str]], written: list[WrittenGroup], everyone: Selection
) -> Iterator[Finding]:
    deciding = _deciding_line(everyone, "/" + _ANY)
    for line, pattern in rules:
        if line.number == deciding and pattern.strip("*") in ("", "/"):
            group = next(group for group in written if line in group.body)
            last_name = [line for line in group.head if line.kind == "User-agent"][-1]
            advice = "Remove it if the site should be found."
            if (star := group.names.get(EVERYONE)) and EVERYONE not in names_in(last_name.value):
                advice = (
                    f"The * of line {star.number} is part of this group. If the rule is meant "
                    'only for the names after it, end the group of * with an empty "Disallow:".'
                )
            yield line.warning(
                "disallow-all",
                "This shuts every crawler without a group of its own out of the whole site, "
                f"except where an Allow says otherwise. {advice}",
            )


def _contradictions(group: WrittenGroup) -> Iterator[Finding]:
    rules = [(line, normalise_pattern(line.value)) for line in group.rules]
    allowing = {pattern: line for line, pattern in rules if line.kind == "Allow"}
    for line, pattern in rules:
        if line.kind == "Disallow" and pattern in allowing:
            yield line.warning(
                "contradiction",
                f"Line {allowing[pattern].number} allows the same path. Allow wins a tie, so this "
                "line forbids nothing. Remove one of the two.",
            )


def _blocked_assets(rules: list[tuple[Line, str]], renderers: list[Selection]) -> Iterator[Finding]:
    aimed = ((line, path) for line, pattern in rules if (path := _asset_path(pattern)))
    for line, path in islice(aimed, _MAX_ASSET_RULES):
        if any(_deciding_line(renderer, path) == line.number for renderer in renderers):
            yield line.warning(
                "blocked-assets",
                "This keeps search engines from CSS or JavaScript. "
                "Allow the files that pages need in order to render.",
            )


def _asset_path(pattern: str) -> str | None:
    """A path of a style sheet or script that the pattern is aimed at, if it is aimed at one."""
    path = pattern.rstrip("*$").replace("*", _ANY)
    if not path.startswith("/"):
        path = "/" + path
    if _ASSET_FILE.search(pattern):
        return path
    if folder := _ASSET_FOLDER.search(pattern):
        return f"{path.rstrip('/')}/{_ANY}.{'css' if folder[1] else 'js'}"
    return None


def _deciding_line(selection: Selection, path: str) -> int | None:
    rule = selection.verdict(path + END).rule
    return rule.line if rule else None
