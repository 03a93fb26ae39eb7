"""The names of crawlers: in a User-Agent header, and on a User-agent line (RFC 9309, 2.2.1)."""

import re
from collections.abc import Iterator
from functools import lru_cache

from .source import BLANKS

EVERYONE = "*"
# No crawler: the rules of its group say what a model may be trained on.
TRAINING = "__usage_ai-training"

# Departure from the RFC and Google: a name may hold digits, as MJ12bot does.
_TOKEN = re.compile(r"[A-Za-z0-9_-]*")
_NAMED = re.compile(rf"\*(?![^{BLANKS}])|([A-Za-z_-]*)[A-Za-z0-9_-]*")

_COMPATIBLE = re.compile(r"compatible *; *([a-z0-9_-]+)")
_WORD_OR_BRACKET = re.compile(r"[()]|[^\s()]+")
_PRODUCT = re.compile(r"([a-z][a-z0-9_-]*)(?:(?P<version>/\d)|[/;,]|$)")
_COMMENT = re.compile(r"\(([^()]*(?:\([^()]*\)[^()]*)*)")
_VERSIONED = re.compile(r"(?<![^\s,])([a-z][a-z0-9_-]*)/v?\d")
_CONTACT = re.compile(r"\+|https?://|www\.|mailto:|[^\s@]+@")
_CRAWLER_WORD = re.compile(r"(?!cubot)[a-z0-9_-]*(?:bot|spider|crawler|scraper)[a-z0-9_-]*")

_BROWSER_WORDS = frozenset(
    """
    mozilla applewebkit webkit khtml gecko like trident presto goanna qtwebengine version mobile
    safari chrome chromium headlesschrome crios firefox fxios focus klar seamonkey waterfox
    librewolf palemoon iceweasel edg edge edga edgios msie iemobile opera opr opt opx opios
    samsungbrowser yabrowser yowser ucbrowser miuibrowser xiaomi huaweibrowser qqbrowser
    mqqbrowser vivaldi brave whale silk gsa duckduckgo ddg electron epiphany konqueror falkon
    maxthon avast ubuntu fedora debian
    x11 linux android windows macintosh iphone ipad x64 x86_64 win64 wow64 wv u compatible
    mini mobi tablet chromeframe sleipnir symbian symbianos series40 series60 profile configuration
    """.split()  # noqa: SIM905
)


@lru_cache(maxsize=4096)
def product_token(agent: str) -> str:
    """The crawler's name in a User-Agent string, in lower case; "" if it names no crawler."""
    if not isinstance(agent, str):
        raise TypeError(f"An agent is a str, not {type(agent).__name__}")
    agent = agent.strip()
    if agent[:8].lower() == "mozilla/":
        return next((name for name in _products(agent.lower()) if name not in _BROWSER_WORDS), "")
    token = _TOKEN.match(agent)
    return token[0].lower() if token else ""


def _products(agent: str) -> Iterator[str]:
    """The words of a browser-like string that may be a crawler's name, likeliest first."""
    yield from _COMPATIBLE.findall(agent)
    depth, previous = 0, ""
    for word in _WORD_OR_BRACKET.findall(agent):
        depth = max(0, depth + (word == "(") - (word == ")"))
        product = _PRODUCT.match(word)
        # Comments describe the platform, but one may open with a product, as Applebot's does.
        if product and (depth == 0 or (previous == "(" and product["version"])):
            yield product[1]
        previous = word
    for comment in _COMMENT.findall(agent):
        yield from _products_in_comment([part.strip() for part in comment.split(";")])


def _products_in_comment(parts: list[str]) -> Iterator[str]:
    """Among the platform's words, a crawler shows by a version, its name or an address after it."""
    for part, following in zip(parts, [*parts[1:], ""], strict=True):
        if "build/" in part:  # a phone's model and firmware
            continue
        yield from _VERSIONED.findall(part)
        yield from filter(_CRAWLER_WORD.fullmatch, part.split())
        if part and _TOKEN.fullmatch(part) and _CONTACT.match(following):
            yield part


def names_in(value: str) -> tuple[str, ...]:
    """The names that a User-agent line stands for: with its digits, and as Google cuts it."""
    if value == EVERYONE:
        return (EVERYONE,)
    named = _NAMED.match(value)
    if not named or not named[0]:
        return ()
    whole, cut = named[0].lower(), (named[1] or "").lower()
    return (whole, cut) if cut not in ("", whole, TRAINING) else (whole,)
