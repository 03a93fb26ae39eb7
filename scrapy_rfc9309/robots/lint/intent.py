"""Names and patterns that are legal, but cannot do what was meant. Each gives a code and a message.

Real names and paths hold spaces and punctuation, so only the clear signs count.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache

from ..agents import TRAINING, product_token
from ..source import readable
from ..syntax import ANOTHER_RECORD
from ..tally import shortened

Problem = tuple[str, str]

_ANY_CASE = re.ASCII | re.IGNORECASE

_CRAWLER = r"[\w-]+(?:bot|spider|crawler)"
_SECOND_NAME = re.compile(
    rf"""
      [\w*-]+ \s* [,;|] \s* \w
    | {_CRAWLER} (?:-\w+)? \s+ (?! v\d | (?:bot|robot|spider|crawler)\b )
      [a-z]\w*(?:-\w+)? (?:\s|$)
    | (?: \* | \w+-[\w-]+ ) \s+ {_CRAWLER} \b
    """,
    _ANY_CASE | re.VERBOSE,
)
# Many crawlers do have a space in their name, so only these are known to have none.
_SPLIT_NAME = re.compile(
    r"(google|bing|msn|yandex|baidu|apple|amazon|duckduck|gpt|claude|cc|perplexity|byte|petal"
    r"|ahrefs|semrush|mj12|twitter|facebook|ads)[ _-]+(bot|spider)\b",
    _ANY_CASE,
)
_WELL_KNOWN = (
    "Amazonbot",
    "Applebot",
    "Applebot-Extended",
    "Baiduspider",
    "Bingbot",
    "Bytespider",
    "CCBot",
    "ChatGPT-User",
    "ClaudeBot",
    "DuckDuckBot",
    "Google-Extended",
    "Googlebot",
    "GPTBot",
    "Meta-ExternalAgent",
    "OAI-SearchBot",
    "PerplexityBot",
    "YandexBot",
)
_NOT_A_LETTER = re.compile("[^a-z]")
_TRAINING_LETTERS = ("usageaitraining", "usageaitrain")

_SECOND_URL = re.compile(r"[\s,;|](?:https?://|www\.|/\w)|\.(?:xml|gz|txt)https?://", _ANY_CASE)
# "/a# a remark" is a comment, but "/#/admin", "/a#top" and "/*#" are meant as paths.
_FRAGMENT = re.compile(r"#(?:[^\s#]|[ \t]*(?:\n|\Z))")
_SECOND_PATH = re.compile(r"\S(?:,? +|,)/\w", re.ASCII)
_REMARK = re.compile(r"\s(?://|/\*|;|--|<)|[/*]\s|</\w+>", re.ASCII)
# Sites do write "/products;" and "/*;" on purpose, for path parameters such as ";jsessionid".
_FINAL_SEMICOLON = re.compile(r"[/$];$")
_REGULAR_EXPRESSION = re.compile(r"\[\w-\w|\([\w.-]+\|[\w.|-]+\)|\\[.?d]", re.ASCII)
_DOT_SEGMENT = re.compile(r"[^?*]*/\.\.?/")


def _run_together(value: str) -> Iterator[Problem]:
    if found := ANOTHER_RECORD.search(value):
        yield (
            "several-values",
            f'A second record, "{found[0]}", runs into this line and is not read. '
            "Give each record a line of its own.",
        )


def is_like_training(name: str) -> bool:
    """Whether a name seems meant as `__usage_ai-training`."""
    letters = _NOT_A_LETTER.sub("", name[:40].lower())
    if letters in ("aitraining", "aitrain"):
        return True
    return "ai" in letters and bool(get_close_matches(letters, _TRAINING_LETTERS, n=1, cutoff=0.85))


@cache
def _names_by_slip() -> dict[str, str]:
    """The well-known names with two letters swapped, one left out or one doubled.

    A wrong letter is no sure sign, and nor is a missing first one: Pingbot is not Bingbot.
    """
    names = {}
    for name in _WELL_KNOWN:
        word = name.lower()
        for at in range(1, len(word)):
            before, letter, after = word[:at], word[at], word[at + 1 :]
            names[before[:-1] + letter + before[-1] + after] = name
            names[before + after] = name
            names[before + letter + letter + after] = name
    return {slip: name for slip, name in names.items() if slip != name.lower()}


def check_agent(value: str) -> Iterator[Problem]:
    if ANOTHER_RECORD.search(value):
        yield from _run_together(value)
    elif _SECOND_NAME.match(value):
        yield _several("only the first name counts")
    elif value.lower() != TRAINING and is_like_training(value):
        yield (
            "training-opt-out",
            f'The opt-out from AI training needs the exact name "{TRAINING}". Write that.',
        )
    elif split := _SPLIT_NAME.match(value):
        yield (
            "misread-agent",
            f'This misses the crawler "{split[1]}{split[2]}", whose name is one word. Write that.',
        )
    elif meant := _names_by_slip().get(value.partition("/")[0].lower()):
        yield "misread-agent", f'This misses the crawler "{meant}". Write that if it is meant.'
    elif value[:8].lower() == "mozilla/" and product_token(value[:300]):
        yield (
            "misread-agent",
            'A whole User-Agent string names only "Mozilla". Write the crawler\'s name alone.',
        )


def check_pattern(value: str) -> Iterator[Problem]:
    if ANOTHER_RECORD.search(value):
        yield from _run_together(value)
    elif _SECOND_PATH.search(value):
        yield _several("they are read as one pattern")
    elif _REMARK.search(value):
        yield (
            "misread-pattern",
            "All of this is the pattern, with its spaces and any remark or tag, so it is unlikely "
            "to match. Only # starts a comment.",
        )
    elif _FINAL_SEMICOLON.search(value):
        yield (
            "misread-pattern",
            'The ";" is part of the pattern, so this matches only URLs that have it too. '
            "Remove it if it is meant to end the line.",
        )
    elif _REGULAR_EXPRESSION.search(value):
        yield (
            "misread-pattern",
            "This looks like a regular expression, but only * and a final $ are special.",
        )
    elif _DOT_SEGMENT.match(value):
        yield (
            "misread-pattern",
            'Crawlers resolve "." and ".." in a URL before they match it. Write the path without.',
        )


def check_sitemap(value: str) -> Iterator[Problem]:
    if ANOTHER_RECORD.search(value):
        yield from _run_together(value)
    elif _SECOND_URL.search(value):
        yield _several("they are read as one URL")


def check_cut(record: re.Match[str]) -> Iterator[Problem]:
    """For a record whose value is a pattern, with nothing after it."""
    value = record["value"]
    if value and not value[-1].isspace() and _FRAGMENT.match(record.string, record.end()):
        yield (
            "misread-pattern",
            f'# starts a comment, so the pattern is only "{shortened(readable(value))}". Crawlers '
            "never send the part of a URL after #. Write %23 for a # within a path, or put a "
            "space before a comment.",
        )


def _several(effect: str) -> Problem:
    return (
        "several-values",
        f"This line seems to hold several values, but {effect}. Give each a line of its own.",
    )
