"""Redis calls on many keys at once, and Lua for what must be compared and changed in one step.

Long lists reach a script as one JSON argument, which costs the client far less.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import redis

T = TypeVar("T")

# No writer shortens what another asked for. (The GT option would need Redis 7.)
_LATER = """
local function keep(key, seconds)
    if redis.call('TTL', key) < seconds then redis.call('EXPIRE', key, seconds) end
end
local function raise(key, score, member)
    if (tonumber(redis.call('ZSCORE', key, member)) or -1) < score then
        redis.call('ZADD', key, score, member)
    end
end
"""

LEASE = """
local owner = redis.call('GET', KEYS[1])
if owner and owner ~= ARGV[1] and owner ~= ARGV[3] then
    return math.max(redis.call('PTTL', KEYS[1]), 1)
end
if ARGV[2] == '0' then redis.call('DEL', KEYS[1])
else redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end
return 0
"""

# KEYS: any. ARGV: the seconds for which to keep them at least.
# All stay as long as the longest, since pruning cannot find what has outlived its index.
KEEP = f"""{_LATER}
local seconds = tonumber(ARGV[1])
for _, key in ipairs(KEYS) do seconds = math.max(seconds, redis.call('TTL', key)) end
for _, key in ipairs(KEYS) do keep(key, seconds) end
"""

# KEYS: a sorted set. ARGV: members with scores, and the seconds for which to keep the set.
RAISE = f"""{_LATER}
for member, score in pairs(cjson.decode(ARGV[1])) do raise(KEYS[1], score, member) end
keep(KEYS[1], tonumber(ARGV[2]))
"""

# KEYS: the index of records, then an origin's hash for each row.
TALLY = f"""{_LATER}
for n, row in ipairs(cjson.decode(ARGV[1])) do
    local origin, crawler, requests, skips, dry_runs, keep_until, expires, seconds = unpack(row)
    local key = KEYS[n + 1]
    redis.call('HINCRBY', key, 'requests:' .. crawler, requests)
    if skips ~= 0 then redis.call('HINCRBY', key, 'skips:' .. crawler, skips) end
    if dry_runs > 0 then redis.call('HINCRBY', key, 'dry_runs:' .. crawler, dry_runs) end
    if (tonumber(redis.call('HGET', key, 'keep_until:' .. crawler)) or 0) < keep_until then
        redis.call('HSET', key, 'keep_until:' .. crawler, keep_until)
    end
    raise(KEYS[1], expires, origin .. ' ' .. crawler)
    keep(key, seconds)
    keep(KEYS[1], seconds)
end
"""

# KEYS: the `EntryKeys` of one kind.
# ARGV: the entries, the latest time that is believed, and the least number for this change.
WRITE_ENTRIES = f"""{_LATER}
local change = math.max((tonumber(redis.call('GET', KEYS[5])) or 0) + 1, tonumber(ARGV[3]))
redis.call('SET', KEYS[5], change, 'KEEPTTL')
for _, row in ipairs(cjson.decode(ARGV[1])) do
    local _, name, at, current_until, keep_until, value = unpack(row)
    local before = tonumber(string.match(redis.call('HGET', KEYS[1], name) or '', '^%S+'))
    if not before or before <= at or before > tonumber(ARGV[2]) then
        redis.call('HSET', KEYS[1], name, string.format('%.17g ', at) .. value)
        redis.call('ZADD', KEYS[2], current_until, name)
        raise(KEYS[3], keep_until, name)
        redis.call('ZADD', KEYS[4], change, name)
    end
end
"""

# KEYS: the index of each tier, lowest first. A skip is in one of them only.
INDEX_SKIPS = """
for _, row in ipairs(cjson.decode(ARGV[1])) do
    local field, tier, keep_until = row[1], row[2] + 1, row[3]
    for n, index in ipairs(KEYS) do
        local score = tonumber(redis.call('ZSCORE', index, field))
        if score then
            tier, keep_until = math.max(tier, n), math.max(keep_until, score)
            if n < tier then redis.call('ZREM', index, field) end
        end
    end
    redis.call('ZADD', KEYS[tier], keep_until, field)
end
"""

# Each row begins with a member of the index, KEYS[1], and the score that it was seen with.
# One that has been stamped again since then stays.
_EACH_EXPIRED = """
for n, row in ipairs(cjson.decode(ARGV[1])) do
    if tonumber(redis.call('ZSCORE', KEYS[1], row[1])) == row[2] then
        redis.call('ZREM', KEYS[1], row[1])
        %s
    end
end
"""

# Further KEYS: an origin's hash for each row. The row goes on with the end of the crawler's fields.
PRUNE_RECORDS = (
    _EACH_EXPIRED
    % """
    for _, field in ipairs(redis.call('HKEYS', KEYS[n + 1])) do
        if field:sub(-#row[3]) == row[3] then redis.call('HDEL', KEYS[n + 1], field) end
    end"""
)

# Further KEYS: another index, then the hash of each row. The row goes on with its members there.
PRUNE_FIELDS = (
    _EACH_EXPIRED
    % """
    redis.call('HDEL', KEYS[n + 2], row[1])
    for _, member in ipairs(row[3]) do redis.call('ZREM', KEYS[2], member) end"""
)

# Further KEYS: the hash of the entries, and their other two indexes.
PRUNE_ENTRIES = (
    _EACH_EXPIRED
    % """
    redis.call('HDEL', KEYS[2], row[1])
    redis.call('ZREM', KEYS[3], row[1])
    redis.call('ZREM', KEYS[4], row[1])"""
)


def run(client: Any, script: str, keys: Sequence[str], *arguments: object) -> None:
    client.eval(script, len(keys), *keys, *map(json.dumps, arguments))


def transaction(client: Any, attempt: Callable[[Any], T], watched: Collection[str]) -> T:
    """Have `attempt` fill a pipeline and run that, again if a watched key changed meanwhile.

    redis-py's own `transaction` also starts again after a time-out, and so waits without end for a
    server that takes no writes.
    """
    while True:
        try:
            with client.pipeline() as pipeline:
                if watched:
                    pipeline.watch(*watched)
                result = attempt(pipeline)
                pipeline.execute()
                return result
        except redis.WatchError as error:
            if isinstance(error.__context__, redis.ConnectionError | redis.TimeoutError):
                raise error.__context__ from None


def read_fields(client: Any, hash_of: dict[str, str]) -> dict[str, bytes]:
    """The values of those fields that exist, each from its own hash, in one round trip."""
    by_hash = defaultdict(list)
    for field, key in hash_of.items():
        by_hash[key].append(field)
    pipeline = client.pipeline(transaction=False)
    for key, fields in by_hash.items():
        pipeline.hmget(key, fields)
    return {
        field: value
        for fields, values in zip(by_hash.values(), pipeline.execute(), strict=True)
        for field, value in zip(fields, values, strict=True)
        if value
    }
