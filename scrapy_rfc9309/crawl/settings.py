"""The settings, read and checked once at the start."""

import difflib
import logging
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from scrapy_rfc9309.origins.holding import HoldPolicy
from scrapy_rfc9309.origins.policy import MAX_RETRY_DELAY, Policy
from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.robots import product_token
from scrapy_rfc9309.signatures import FORMS, agent_origin
from scrapy_rfc9309.usage.values import PURPOSES

logger = logging.getLogger("scrapy_rfc9309")

KEY_EXPECTED = "the path of a key such as `scrapy-rfc9309 key new` writes"

_PREFIX = "RFC9309_"
_LONGEST_DURATION = 36500 * DAY
_FETCH_TIMEOUT = 30.0
_FETCH_META = (
    "impersonate",
    "impersonate_args",
    "impersonate_curl_options",
    "zyte_api",
    "zyte_api_automap",
)


@dataclass(frozen=True, slots=True)
class Config:
    policy: Policy
    store: str | None
    fetch_timeout: float
    holding: HoldPolicy
    max_held: int | None
    obey_crawl_delay: bool
    max_crawl_delay: float
    cache_size: int
    fallback_agents: tuple[str, ...]
    skipped_file: Path | None
    fetch_meta: tuple[str, ...]
    max_backoff: float
    keep_days: float
    sites: Mapping[str, object] | Path | str  # unchecked; text is JSON from the command line
    dry_run: bool
    fetched_file: Path | None
    purpose: tuple[str, ...]
    obey_nofollow: bool
    signing_key: Path | None  # unread: whoever only looks at the store may not be allowed to
    signature_agent: str | None
    signature_form: str

    @property
    def reads_pages(self) -> bool:
        """Whether what pages say in their headers and tags has an effect."""
        return bool(self.purpose) or self.obey_nofollow

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> "Config":
        """Raises ValueError, naming the setting, for an invalid value."""
        _warn_of_unknown_settings(settings)
        read, default = _Reader(settings), Policy()
        return cls(
            policy=Policy(
                ttl=read.seconds("TTL", default.ttl, zero=False),
                outage_stop=read.seconds("OUTAGE_STOP", default.outage_stop),
                last_good_ttl=read.seconds("LAST_GOOD_TTL", default.last_good_ttl),
                allow_without_copy=read.switch("ALLOW_WITHOUT_COPY", default.allow_without_copy),
                retry_delay=read.seconds(
                    "RETRY_DELAY", default.retry_delay, zero=False, most=MAX_RETRY_DELAY
                ),
                crawl_began=time.time(),
            ),
            store=read.text("STORE"),
            fetch_timeout=read.seconds(
                "FETCH_TIMEOUT", _default_fetch_timeout(settings), zero=False
            ),
            holding=read.holding("HOLD_TIMEOUT"),
            max_held=read.count("MAX_HELD", 0, 0) if read.is_set("MAX_HELD") else None,
            obey_crawl_delay=read.switch("OBEY_CRAWL_DELAY", True),
            max_crawl_delay=read.seconds("MAX_CRAWL_DELAY", 60),
            cache_size=read.count("CACHE_SIZE", 10_000, 1),
            fallback_agents=read.agents("FALLBACK_AGENTS"),
            skipped_file=read.export_path("SKIPPED_FILE"),
            fetch_meta=read.names("FETCH_META", _FETCH_META, "meta keys"),
            max_backoff=read.seconds("MAX_BACKOFF", 600),
            keep_days=read.days("KEEP_DAYS", 30),
            sites=read.sites("SITES"),
            dry_run=is_dry_run(settings),
            fetched_file=read.export_path("FETCHED_FILE"),
            purpose=read.purposes("PURPOSE"),
            obey_nofollow=obeys_nofollow(settings),
            signing_key=read.key_path("SIGNING_KEY"),
            signature_agent=read.https_origin("SIGNATURE_AGENT"),
            signature_form=read.choice("SIGNATURE_FORM", FORMS),
        )

    def __post_init__(self) -> None:
        if self.fetched_file and self.fetched_file == self.skipped_file:
            raise ValueError("RFC9309_FETCHED_FILE must not be the same as RFC9309_SKIPPED_FILE")


def is_dry_run(settings: BaseSettings) -> bool:
    return _Reader(settings).switch("DRY_RUN", False)


def obeys_nofollow(settings: BaseSettings) -> bool:
    return _Reader(settings).switch("OBEY_NOFOLLOW", False)


def is_switched_on(settings: BaseSettings) -> bool:
    return settings.getbool("ROBOTSTXT_OBEY") or is_dry_run(settings)


def _default_fetch_timeout(settings: BaseSettings) -> float:
    """A DOWNLOAD_TIMEOUT counts if the user has set it. Scrapy's default is too long a wait."""
    if settings.getpriority("DOWNLOAD_TIMEOUT") in (None, SETTINGS_PRIORITIES["default"]):
        return _FETCH_TIMEOUT
    return min(max(_FETCH_TIMEOUT, settings.getfloat("DOWNLOAD_TIMEOUT")), _LONGEST_DURATION)


def _warn_of_unknown_settings(settings: BaseSettings) -> None:
    known = {field.name.upper() for field in (*fields(Config), *fields(Policy))}
    known = known - {"POLICY", "HOLDING", "CRAWL_BEGAN"} | {"HOLD_TIMEOUT"}
    for name in map(str, settings):
        if name.startswith(_PREFIX) and name.removeprefix(_PREFIX) not in known:
            close = difflib.get_close_matches(name.removeprefix(_PREFIX).upper(), known, n=1)
            hint = f" Did you mean {_PREFIX}{close[0]}?" if close else ""
            logger.warning("%s is no setting, and has no effect.%s", name, hint)


class _Reader:
    def __init__(self, settings: BaseSettings) -> None:
        self._settings = settings

    def seconds(
        self, name: str, default: float, *, zero: bool = True, most: float = _LONGEST_DURATION
    ) -> float:
        value = self._number(name, default)
        if not 0 <= value <= most or (value == 0 and not zero):
            least = "0 or more" if zero else "above 0"
            limit = f" and at most {most:.0f}" if value > most else ""
            raise self._invalid(name, f"a number of seconds, {least}{limit}")
        return value

    def is_set(self, name: str) -> bool:
        return self._settings.get(_PREFIX + name) is not None

    def holding(self, name: str) -> HoldPolicy:
        if not self.is_set(name):
            return HoldPolicy()
        timeout = self.seconds(name, 0)
        return HoldPolicy(timeout, dead_timeout=timeout)

    def count(self, name: str, default: int, least: int) -> int:
        value = self._number(name, default)
        if not value.is_integer() or value < least:
            raise self._invalid(name, f"a whole number, {least} or more")
        return int(value)

    def switch(self, name: str, default: bool) -> bool:
        word = str(self._settings.get(_PREFIX + name, default)).strip().lower()
        if word not in ("true", "1", "false", "0"):
            raise self._invalid(name, "True or False")
        return word in ("true", "1")

    def text(self, name: str) -> str | None:
        value = self._settings.get(_PREFIX + name, "")
        if not isinstance(value, str | Path):
            raise self._invalid(name, "text")
        return str(value).strip() or None

    def days(self, name: str, default: float) -> float:
        value = self._number(name, default)
        if not 0 < value <= _LONGEST_DURATION / DAY:
            raise self._invalid(name, "a number of days, above 0 and at most 36500")
        return value

    def sites(self, name: str) -> Mapping[str, object] | Path | str:
        value = self._settings.get(_PREFIX + name) or {}
        if isinstance(value, Mapping):
            return value
        if not isinstance(value, str | Path):
            raise self._invalid(name, "a dict, or the path of a JSON file")
        text = str(value).strip()
        return text if text.startswith("{") else Path(text).expanduser()

    def agents(self, name: str) -> tuple[str, ...]:
        expected = 'crawler names, such as ["Googlebot"]'
        agents = self.names(name, (), expected)
        if not all(map(product_token, agents)):
            raise self._invalid(name, f"a list of {expected}")
        return agents

    def purposes(self, name: str) -> tuple[str, ...]:
        expected = "one or more of " + ", ".join(map(repr, PURPOSES))
        purposes = [word.lower().replace("_", "-") for word in self.names(name, (), expected)]
        if not PURPOSES.keys() >= set(purposes):
            raise self._invalid(name, expected)
        return tuple(purposes)

    def names(self, name: str, default: tuple[str, ...], expected: str) -> tuple[str, ...]:
        value = self._settings.get(_PREFIX + name, default)
        if isinstance(value, str):
            value = re.findall(r"[^,\s][^,]*", value)
        if not isinstance(value, list | tuple | set) or not all(isinstance(v, str) for v in value):
            raise self._invalid(name, f"a list of {expected}")
        return tuple(word.strip() for word in value)

    def export_path(self, name: str) -> Path | None:
        path = self.text(name)
        if path and not path.lower().endswith((".jsonl", ".csv")):
            raise self._invalid(name, "a path that ends in .jsonl or .csv")
        return Path(path).expanduser() if path else None

    def key_path(self, name: str) -> Path | None:
        try:
            path = self.text(name)
        except ValueError:  # its message quotes the value, which may be the key itself
            raise ValueError(f"{_PREFIX}{name} must be {KEY_EXPECTED}") from None
        return Path(path).expanduser() if path else None

    def https_origin(self, name: str) -> str | None:
        if not (url := self.text(name)):
            return None
        if not (origin := agent_origin(url)):
            raise self._invalid(name, "an https origin, such as 'https://kitebot.example'")
        return origin

    def choice(self, name: str, words: tuple[str, ...]) -> str:
        """The first is the default."""
        word = (self.text(name) or words[0]).lower()
        if word not in words:
            raise self._invalid(name, " or ".join(map(repr, words)))
        return word

    def _number(self, name: str, default: float) -> float:
        value = self._settings.get(_PREFIX + name, default)
        try:
            return math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            return math.nan

    def _invalid(self, name: str, expected: str) -> ValueError:
        value = self._settings[_PREFIX + name]
        return ValueError(f"{_PREFIX}{name} must be {expected}, not {value!r}")
