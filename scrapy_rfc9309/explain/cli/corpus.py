"""`check - --jsonl`: rows of JSON on standard input, each written back with its result."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from scrapy_rfc9309.explain.cli.rows import Json
from scrapy_rfc9309.explain.cli.targets import input_lines
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.inputs import trimmed
from scrapy_rfc9309.robots.source import is_utf8

KEY = "rfc9309"

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[{}\[\],]')


@dataclass(frozen=True, slots=True)
class Row:
    """Its text is kept, because parsing and printing would respell numbers such as 1.10."""

    members: str  # what stands between its braces, without an earlier result
    url: str = ""
    error: str = ""  # why there is no URL to check

    @property
    def size(self) -> int:
        """With an allowance for what it takes to keep any row."""
        return len(self.members) + 2000

    def write(self, result: Json) -> None:
        comma = ", " if self.members.strip() else ""
        line = f'{{{self.members}{comma}"{KEY}": {json.dumps(result)}}}\n'
        sys.stdout.buffer.write(line.encode())
        sys.stdout.buffer.flush()


def rows(parse: Callable[[str], str]) -> Iterator[Row]:
    is_empty = True
    for number, line in enumerate(input_lines(), 1):
        if text := trimmed(line):
            is_empty = False
            yield _row(number, text, parse)
    if is_empty:
        raise Problem("standard input holds no rows")


def _row(number: int, text: str, parse: Callable[[str], str]) -> Row:
    try:
        fields = _object(text)
    except Problem as problem:
        return Row(f'"text": {json.dumps(text)}', error=f"line {number} {problem}")
    members = _without_result(text) if KEY in fields else text[1:-1]
    try:
        if not isinstance(fields.get("url"), str):
            raise Problem('the row has no "url" that is text')
        return Row(members, parse(fields["url"]))
    except Problem as problem:
        return Row(members, error=f"line {number}: {problem}")


def _object(text: str) -> Json:
    if not is_utf8(text):
        raise Problem("is not UTF-8")
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Problem(f"is not valid JSON: {getattr(error, 'msg', error)}") from None
    if not isinstance(fields, dict):
        raise Problem('is no object such as {"url": "https://shop.example/"}')
    return fields


def _without_result(text: str) -> str:
    members, depth, start = [], 0, 1
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "{[") - (token[0] in "}]")
        if depth == 0 or (depth == 1 and token[0] == ","):
            members.append(text[start : token.start()])
            start = token.end()
    return ",".join(member for member in members if KEY not in json.loads(f"{{{member}}}"))
