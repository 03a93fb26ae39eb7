"""The user's own rules for single sites (RFC9309_SITES)."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from ipaddress import ip_address
from unicodedata import normalize

from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.origins.urls import origin_of, scrub_credentials

_FIELDS = ("obey", "block", "delay", "note")
_KEY = re.compile(
    r"(?:(?P<scheme>https?)://|(?P<wildcard>\*\.))?"
    r"(?P<host>\[[0-9a-f:.]+\]|[^\s/:@?#*\[\]\\,]+)(?P<port>:\d+)?(?(scheme)/?)"
)
_KEY_KINDS = 'an origin ("https://shop.example"), a host ("shop.example") or "*.shop.example"'


@dataclass(frozen=True, slots=True)
class SiteRule:
    """One entry of RFC9309_SITES, or what the `site` command has made of it."""

    entry: str  # its key, as the user wrote it
    obey: bool = True
    block: bool = False
    delay: float | None = None
    note: str | None = None
    hold_until: float | None = None  # requests wait until then
    min_delay: float = 0.0  # unlike `delay`, it never shortens the site's own
    by: str | None = None  # the user of the `site` command


@dataclass(frozen=True, slots=True)
class Sites:
    """An origin's entry beats its host's, which beats `*.host`; of those, the longest wins.

    The winner alone applies. `*.host` covers subdomains at any depth, but not the host itself.
    """

    _rules: Mapping[str, SiteRule]  # by origin, by host, and by ".host" for "*.host"

    @classmethod
    def parse(cls, entries: Mapping[str, object]) -> "Sites":
        """Raises ValueError, naming the entry, for any mistake."""
        rules: dict[str, SiteRule] = {}
        for key, value in entries.items():
            try:
                names, rule = names_of(key), _rule(key, value)
                if same := next((rules[name] for name in names if name in rules), None):
                    raise ValueError(f"it names the same site as {same.entry!r}")
            except ValueError as error:
                raise ValueError(f"entry {scrub_credentials(repr(key))}: {error}") from None
            rules.update(dict.fromkeys(names, rule))
        return cls(rules)

    @classmethod
    def of(cls, rules: Iterable[SiteRule]) -> "Sites":
        return cls({name: rule for rule in rules for name in names_of(rule.entry)})

    @property
    def rules(self) -> tuple[SiteRule, ...]:
        return tuple(dict.fromkeys(self._rules.values()))

    def __bool__(self) -> bool:
        return bool(self._rules)

    def rule_for(self, origin: str) -> SiteRule | None:
        """`origin` is spelt as `origin_of` gives it."""
        if not self._rules:
            return None
        return next(filter(None, map(self._rules.get, names_covering(origin))), None)


def names_covering(origin: str) -> Iterator[str]:
    """The most specific first."""
    scheme, host, port = _split(origin)
    yield f"{scheme}://{host}{port}"
    yield host
    dot = 0
    while (dot := host.find(".", dot + 1)) > 0:
        yield host[dot:]


def _split(origin: str) -> tuple[str, str, str]:
    """The scheme, the host without a final dot, and the port with its colon."""
    scheme, _, authority = origin.partition("://")
    if authority.startswith("["):
        host, _, port = authority[1:].partition("]")
        return scheme, f"[{ip_address(host)}]" if _is_address(host) else host, port
    host, colon, port = authority.partition(":")
    return scheme, host.removesuffix("."), colon + port


def _is_address(host: str) -> bool:
    try:
        ip_address(host.strip("[]"))
    except ValueError:
        return False
    return True


def names_of(key: object) -> set[str]:
    """The spellings under which an entry is looked up."""
    text = key.strip().lower() if isinstance(key, str) else ""
    parts = _KEY.fullmatch(f"[{text}]" if text.count(":") > 1 and _is_address(text) else text)
    if parts is None:
        raise ValueError(f"a key is {_KEY_KINDS}, without a path")
    if parts["port"] and not parts["scheme"]:
        raise ValueError('only an origin has a port, as in "https://shop.example:8443"')

    names: set[str] = set()
    for spelling in (parts["host"], _as_idna_2008(parts["host"])):
        try:
            origin = origin_of(f"{parts['scheme'] or 'http'}://{spelling}{parts['port'] or ''}")
        except ValueError:
            if names:
                break
            raise ValueError(f"its host or port is invalid; a key is {_KEY_KINDS}") from None
        scheme, host, port = _split(origin or "")
        if "" in host.split(".") or (parts["wildcard"] and _is_address(host)):
            raise ValueError(f"its host is invalid; a key is {_KEY_KINDS}")
        if parts["scheme"]:
            names.add(f"{scheme}://{host}{port}")
        else:
            names.add(f".{host}" if parts["wildcard"] else host)
    return names


def _as_idna_2008(host: str) -> str:
    """Links spell "straße" as browsers do, while an older w3lib makes it "strasse"."""
    if not {"ß", "ς"} & set(host):
        return host
    labels = normalize("NFKC", host).split(".")
    return ".".join(
        label if label.isascii() else f"xn--{label.encode('punycode').decode()}" for label in labels
    )


def _rule(key: str, value: object) -> SiteRule:
    if not isinstance(value, Mapping):
        raise ValueError(f'it must be a dict such as {{"block": True}}, not {value!r}')
    for name in value:
        if name not in _FIELDS:
            raise ValueError(f"{name!r} is unknown; an entry has obey, block, delay and note")
    obey, block = value.get("obey", True), value.get("block", False)
    delay, note = value.get("delay"), value.get("note")
    for name, switch in (("obey", obey), ("block", block)):
        if not isinstance(switch, bool):
            raise ValueError(f"{name} must be true or false, without quotes, not {switch!r}")
    if block and not obey:
        raise ValueError("it both blocks the site and exempts it from robots.txt")
    if delay is not None and (type(delay) not in (int, float) or not 0 <= delay <= DAY):
        raise ValueError(f"delay must be a number of seconds from 0 to {DAY:.0f}, not {delay!r}")
    if not isinstance(note, str | None):
        raise ValueError(f"note must be text, not {note!r}")
    return SiteRule(key.strip(), obey, block, None if delay is None else float(delay), note)
