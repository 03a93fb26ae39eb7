"""What an optional setting adds to the CPU of our own crawl, measured as in `crawl.py`.

The fetched file and signing are measured on tiny pages that the spider does not read, where their
share is largest. The purpose is measured on generated articles of about 60 KB, with the tags,
scripts and menus of a news site, from which the spider takes the title, the text and the links.
One in 50 refuses AI training. A row says so if the file lacks a page, a request was not signed,
or the wrong items were dropped.
"""

import json
import random
import tempfile
from pathlib import Path

from benchmarks.crawl import ROUNDS, cpu_cells, crawl_all
from benchmarks.crawl_runs import OURS, usable_files
from benchmarks.crawl_server import proxy_for
from benchmarks.measure import print_table
from scrapy_rfc9309.signatures import new_key_pem

HEAD = ["Work", "With it", "Without", "Ratio", "Target"]
ARTICLES = 50

_WORDS = "the harbour council said that a new café near the old bridge would open in spring"


def article(number: int) -> bytes:
    chance = random.Random(number)

    def words(count: int) -> str:
        return " ".join(chance.choices(_WORDS.split(), k=count))

    def link() -> str:
        return f'<a class="link" href="/news/{chance.randrange(10**6)}">{words(3)}</a>'

    def menu(length: int) -> str:
        items = (f'<li class="menu__item"><span>{link()}</span></li>\n' for _ in range(length))
        return f'<ul class="menu">{"".join(items)}</ul>'

    robots = "index, follow, max-image-preview:large" if number else "noai"
    names = ["description", "author", "keywords", "viewport", "theme-color", "generator"]
    names += [f"{kind}:{key}" for kind in ("og", "twitter") for key in _WORDS.split()[:9]]
    head = [f'<meta charset="utf-8"><title>{words(8)}</title>']
    head += [f'<meta name="{name}" content="{words(10)}">' for name in names]
    head += [f'<meta name="robots" content="{robots}">']
    head += [f'<link rel="preload" href="/static/{n}.js" as="script">' for n in range(12)]
    head += [f"<style>{''.join(f'.c{n}{{margin:{n}px}}' for n in range(400))}</style>"]
    head += [f"<script>window.state = {json.dumps([words(12) for _ in range(200)])}</script>"]
    text = "\n".join(f"<p>{words(40)} {link()} {words(30)}</p>" for _ in range(25))
    body = f"<nav>{menu(120)}</nav><article>{text}</article><footer>{menu(80)}</footer>"
    return f"<!doctype html><html><head>{''.join(head)}</head><body>{body}</body></html>".encode()


def run_fetched_file(source: Path | None, size: float) -> None:
    pages, names = round(3000 * size), ["fetched.jsonl", "fetched.csv"]
    sides = [OURS, *({**OURS, "RFC9309_FETCHED_FILE": name} for name in names)]
    with proxy_for(usable_files(source)) as proxy:
        rounds = [crawl_all(proxy, sides, 1, pages) for _ in range(ROUNDS)]
    without, *with_files = zip(*rounds, strict=True)
    rows = [HEAD]
    for name, crawls in zip(names, with_files, strict=True):
        rows.append([f"CPU, {pages:,} pages, writing {name}", *cpu_cells(crawls, without, 1.03)])
        if (written := crawls[0]["rows"]) != pages:
            rows[-1][-1] = f"INVALID: the file has {written:,} pages"
    print_table(rows)


def run_signing(source: Path | None, size: float) -> None:
    pages = round(3000 * size)
    with tempfile.TemporaryDirectory() as folder, proxy_for(usable_files(source)) as proxy:
        (key := Path(folder, "key.pem")).write_bytes(new_key_pem())
        signing = {"RFC9309_SIGNING_KEY": str(key), "RFC9309_SIGNATURE_AGENT": "https://a.example"}
        sides = [OURS | signing, OURS]
        rounds = [crawl_all(proxy, sides, 1, pages, "loopback") for _ in range(ROUNDS)]
    with_it, without = zip(*rounds, strict=True)
    row = [f"CPU, {pages:,} pages, signed", *cpu_cells(with_it, without, 1.05)]
    if (signed := with_it[0]["signed"]) != pages + 1:  # and robots.txt
        row[-1] = f"INVALID: {signed:,} requests were signed"
    print_table([HEAD, row])


def run_purpose(source: Path | None, size: float) -> None:
    pages = round(2000 * size)
    sides = [{**OURS, "RFC9309_PURPOSE": "ai-train"}, OURS, OURS]
    articles = [article(number) for number in range(ARTICLES)]
    with proxy_for(usable_files(source), articles) as proxy:
        rounds = [crawl_all(proxy, sides, 1, pages, "parsing") for _ in range(ROUNDS)]
    with_it, without, again = zip(*rounds, strict=True)
    row = [f"CPU, {pages:,} parsed articles, for ai-train", *cpu_cells(with_it, without, 1.05)]
    dropped, refusing = pages - with_it[0]["items"], len(range(0, pages, ARTICLES))
    if dropped != refusing:
        row[-1] = f"INVALID: {dropped:,} items were dropped, not {refusing:,}"
    *control, _ = cpu_cells(again, without, 1)
    print_table([HEAD, row, ["The same with no purpose on either side", *control, ""]])
