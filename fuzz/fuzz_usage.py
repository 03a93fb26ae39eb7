"""Fuzz the readers of statements about use: `python fuzz/fuzz_usage.py -max_total_time=300`.

An input is read as every header, as the content of every tag, as lines of robots.txt and as
tdmrep.json. None may raise, or undo a refusal from another source.
"""

import html
import re
import sys
from pathlib import Path

import atheris
from scrapy.http import Headers, HtmlResponse

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

with atheris.instrument_imports(include=["scrapy_rfc9309", "http_sf"]):
    from scrapy_rfc9309.robots import RobotsTxt
    from scrapy_rfc9309.usage.directives import MAY_REFUSE, refused_fields
    from scrapy_rfc9309.usage.page import page_permissions
    from scrapy_rfc9309.usage.tags import meta_tags, root_element, tags_may_hold
    from scrapy_rfc9309.usage.tdmrep import TdmRep
    from scrapy_rfc9309.usage.values import PURPOSES, refusal

from fuzz.runner import run

SEEDS = [
    b'train-ai=n;a=1.5, search=(y "b"), ai-use=:YQ==:, d=@1, e=%"%c3%a9"',
    b"/a*$ search=yes, AI-Train = no",
    b"kitebot: noindex, max-snippet: 5, unavailable_after: Friday, 25-Jun-10 15:00:00 PST",
    b"noimageai, unavailable_after: 2020-09-21T10:00:00+0100",
    b'[{"location": "/a*$", "tdm-reservation": 1, "tdm-policy": "https://site.example/t"}]',
    b'{"Location": "https://site.example/a", "tdm_reservation": true}',
    b"use=immediate\nUser-agent: __usage_ai-training\nDisallow: /a#b",
    b"</html><meta name=robots content=max-snippet:0>",
    b"https://site.example/terms",
    b"""<!-- <meta a=" --><META b='>' name="robots" content=n&#111;ai>""",
]
TDM = ["tdm-reservation", "tdm-policy"]
HEADERS = ["Content-Usage", "Content-Signal", "X-Robots-Tag", "Content-Type", *TDM]


def test_one_input(data: bytes) -> None:
    lines = [key + data for key in (b"Content-Usage: ", b"Content-Signal: ", b"License: ")]
    robots = RobotsTxt.parse(b"\n".join([b"User-agent: *", *lines]))
    content = html.escape(data.decode("utf-8", "replace"))
    tags = "".join(f'<meta name="{name}" content="{content}">' for name in ["robots", *TDM])
    in_robots = robots.permissions("/a", "kitebot")
    permissions = page_permissions(
        robots=in_robots,
        tdmrep=TdmRep.parse(data).permissions("/a"),
        headers=Headers(dict.fromkeys(HEADERS, data)),
        page=HtmlResponse("https://site.example", body=tags.encode() + data, encoding="utf-8"),
        agent="kitebot",
        now=1.8e9,
    )
    for purpose in PURPOSES:
        if (statement := refusal(permissions, [purpose])) is not None:
            statement.text.encode()
        else:
            assert refusal(in_robots, [purpose]) is None
    texts = [permissions.tdm_policy or "", *permissions.licenses]
    "".join(texts + [finding.message for finding in robots.findings]).encode()
    page = HtmlResponse("https://site.example", body=data, encoding="utf-8")
    for _, content in meta_tags(page, ["robots"])[0]:
        if any(refused_fields(content, "kitebot", is_image=False, now=1.8e9)):
            assert tags_may_hold(page, re.compile(MAY_REFUSE))
    root_element(data)


if __name__ == "__main__":
    run("usage", test_one_input, SEEDS)
