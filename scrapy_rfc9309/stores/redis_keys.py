"""The keys of a store in Redis. They have the prefix, and all but site orders expire.

The "v2" and "v3" in their names are the formats that brought them in.

format             the format version
lease:NAME         the lease's owner
v2:upgrading       there while an upgrade is unfinished
v2:origin:ORIGIN   hash: record, versions, keep_until, requests, skips, dry_runs, and
                   body:VERSION for each file; every field ends in :CRAWLER
v2:records         sorted set: "ORIGIN CRAWLER", by expiry
v2:skips:ORIGIN    hash: "PAGE\\nREQUESTED\\nDRY_RUN\\nOWNER" to the skip (see SkipRow)
v2:tier:N          sorted set: those fields, of all origins, by expiry
v2:redirects       sorted set: "URL\\nFIELD" for both URLs of a skip that has two
v2:spiders         set: the owners of skips
v2:paces           hash: "ORIGIN\\nRUN\\nSPIDER" to a dry run's pace
v2:paces-expiry    sorted set: those fields, by expiry
v3:KIND            hash: an entry's name to "AT VALUE"
v3:KIND:time       sorted set: those names, by `current_until`
v3:KIND:expiry     sorted set: those names, by expiry
v3:KIND:change     sorted set: those names, by the number of their last write
v3:KIND:changes    the last such number
"""

from typing import NamedTuple

from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.stores.entries import Kind
from scrapy_rfc9309.stores.protocol import Key
from scrapy_rfc9309.stores.retention import Tier


class EntryKeys(NamedTuple):
    values: str
    by_time: str
    by_expiry: str
    by_change: str
    last_change: str


class RedisKeys:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.format = f"{prefix}format"
        self.upgrading = f"{prefix}v2:upgrading"
        self.records = f"{prefix}v2:records"
        self.redirects = f"{prefix}v2:redirects"
        self.spiders = f"{prefix}v2:spiders"
        self.paces = f"{prefix}v2:paces"
        self.paces_by_expiry = f"{prefix}v2:paces-expiry"

    def lease(self, name: str) -> str:
        return f"{self.prefix}lease:{name}"

    def origin(self, origin: str) -> str:
        return f"{self.prefix}v2:origin:{origin}"

    def skips(self, origin: str) -> str:
        return f"{self.prefix}v2:skips:{origin}"

    def skips_holding(self, field: str) -> str:
        return self.skips(origin_of(field) or "")

    def tier(self, tier: Tier) -> str:
        return f"{self.prefix}v2:tier:{tier.value}"

    def entries(self, kind: Kind) -> EntryKeys:
        endings = "", ":time", ":expiry", ":change", ":changes"
        return EntryKeys._make(f"{self.prefix}v3:{kind}{ending}" for ending in endings)


def record_key(member: str) -> Key:
    origin, _, crawler = member.partition(" ")
    return origin, crawler


def skip_field(page: str, requested: str, dry_run: int, owner: str) -> str:
    return f"{page}\n{requested}\n{dry_run}\n{owner}"


def redirect_members(field: str) -> list[str]:
    page, requested, _ = field.split("\n", 2)
    return [f"{url}\n{field}" for url in (page, requested)] if requested else []
