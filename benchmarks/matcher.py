"""Matching, parsing and memory beside the peers: `python -m benchmarks.matcher [FOLDER]`."""

import platform
import random
from dataclasses import dataclass
from pathlib import Path

from scrapy_rfc9309.robots import SIZE_LIMIT

from .corpus import ORIGIN, real_files, urls_for
from .measure import cpu_seconds, main, print_table, traced_memory
from .peers import OURS, PROTEGO, Peer, installed_peers

URLS_PER_FILE = 50
LARGE_FILE_RULES = 20_000
ROUNDS = 5

# A body, and the URLs to ask it about.
Case = tuple[bytes, list[str]]


@dataclass
class Times:
    parse: float  # seconds for a file
    match: float  # seconds for a URL
    parse_without_collector: float


def real_cases(source: Path | None) -> list[Case]:
    rng = random.Random(9309)
    # Not every peer has a size limit, and none should be charged for reading further.
    bodies = [
        body if len(body) <= SIZE_LIMIT else body[:SIZE_LIMIT].rpartition(b"\n")[0]
        for body in real_files(source)
    ]
    return [(body, urls_for(body, URLS_PER_FILE, rng)) for body in bodies]


def large_case(shapes: list[str]) -> Case:
    """A file of distinct rules, a tenth of them Allow, that fits the size limit."""
    rng = random.Random(9309)
    syllables = [consonant + vowel for consonant in "bcdfghklmnprstv" for vowel in "aeiou"]
    patterns: dict[str, None] = {}
    while len(patterns) < LARGE_FILE_RULES:
        section = rng.choice(["en", "de", "shop", "blog", "p", "tag"])
        patterns[rng.choice(shapes).format(section, "".join(rng.choices(syllables, k=3)))] = None
    rules = [f"{'Disallow' if n % 10 else 'Allow'}: {rule}\n" for n, rule in enumerate(patterns)]
    body = ("User-agent: *\n" + "".join(rules)).encode()
    assert len(body) <= SIZE_LIMIT, len(body)
    return body, urls_for(body, URLS_PER_FILE, rng)


def parse_all(peer: Peer, cases: list[Case], parsed: list[object]) -> None:
    """A file counts as parsed once it has answered one URL, so lazy work is paid for."""
    for body, _ in cases:
        parsed.append(peer.parse(body))
        peer.ask(parsed[-1], [ORIGIN + "/"])


def ask_all(peer: Peer, cases: list[Case], parsed: list[object]) -> list[list[bool]]:
    return [peer.ask(robots, urls) for robots, (_, urls) in zip(parsed, cases, strict=True)]


def time_once(peer: Peer, cases: list[Case]) -> tuple[float, ...]:
    """The fields of Times. All files stay alive together, as in a crawl's cache."""
    without_collector = cpu_seconds(parse_all, peer, cases, [], collector=False)
    url_count = sum(len(urls) for _, urls in cases)
    parsed: list[object] = []
    return (
        cpu_seconds(parse_all, peer, cases, parsed) / len(cases),
        cpu_seconds(ask_all, peer, cases, parsed) / url_count,
        without_collector / len(cases),
    )


def time_in_turns(peers: list[Peer], cases: list[Case]) -> dict[Peer, Times]:
    """Each peer's best time for each step."""
    rounds: dict[Peer, list[tuple[float, ...]]] = {peer: [] for peer in peers}
    for _ in range(ROUNDS):
        for peer in peers:
            if not (peer.slow and rounds[peer]):
                rounds[peer].append(time_once(peer, cases))
    return {peer: Times(*map(min, zip(*rounds[peer], strict=True))) for peer in peers}


def bytes_per_file(peer: Peer, cases: list[Case]) -> tuple[float, float]:
    """What a file keeps alive after one URL, and after all of them."""
    parsed: list[object] = []
    with traced_memory() as memory:
        # Each gets its own copy of the body, which is counted if it holds on to it.
        parse_all(peer, [(bytes(bytearray(body)), []) for body, _ in cases], parsed)
        after_one = memory()[0]
        ask_all(peer, cases, parsed)
        return after_one / len(cases), memory()[0] / len(cases)


def verdicts(peer: Peer, cases: list[Case]) -> list[bool]:
    return [allowed for body, urls in cases for allowed in peer.ask(peer.parse(body), urls)]


def time_row(work: str, seconds: dict[Peer, float], target: float | None = None) -> list[str]:
    ratio = seconds[PROTEGO] / seconds[OURS]
    outcome = "" if target is None else f"{target}: {'met' if ratio >= target else 'MISSED'}"
    figures = [f"{value * 1e6:,.{2 if value < 1e-5 else 0}f}" for value in seconds.values()]
    return [f"{work} (µs)", *figures, f"{ratio:,.1f} times as fast", outcome]


def memory_rows(peers: list[Peer], cases: list[Case]) -> list[list[str]]:
    sizes = {peer: bytes_per_file(peer, cases) for peer in peers if not peer.native_heap}
    rows = []
    for step, work in enumerate(["Memory per parsed file", f"The same after {URLS_PER_FILE} URLs"]):
        ratio = sizes[OURS][step] / sizes[PROTEGO][step]
        outcome = "" if step else f"0.5: {'met' if ratio <= 0.5 else 'MISSED'}"
        figures = [f"{sizes[p][step] / 1000:.1f}" if p in sizes else "not traced" for p in peers]
        rows.append([f"{work} (kB)", *figures, f"{ratio:.2f} of the memory", outcome])
    return rows


def difference_row(files: str, peers: list[Peer], cases: list[Case]) -> list[str]:
    answers = {peer.name: verdicts(peer, cases) for peer in peers}
    counts = [
        f"{sum(a != b for a, b in zip(given, answers['Google'], strict=True)):,}"
        if "Google" in answers
        else "unknown"
        for given in answers.values()
    ]
    return [f"Verdicts unlike Google's, of {len(answers[OURS.name]):,}, {files}", *counts, "", ""]


def run(source: Path | None) -> None:
    peers, versions = installed_peers()
    cases = real_cases(source)
    print(f"{len(cases):,} files, Python {platform.python_version()}, {versions}\n", flush=True)
    times = time_in_turns(peers, cases)
    rows = [
        ["Work", *(peer.name for peer in peers), "Against Protego", "Target"],
        time_row("Matching, per URL", {p: t.match for p, t in times.items()}, 3.5),
        time_row("Parsing, per file", {p: t.parse for p, t in times.items()}, 2.5),
        time_row(
            "The same with garbage collection off",
            {p: t.parse_without_collector for p, t in times.items()},
        ),
        *memory_rows(peers, cases),
    ]
    prefixes = large_case(["/{0}/{1}/", "/{0}/{1}", "/{1}.html"])
    wildcards = large_case(
        ["/*?{1}=", "/*&{1}=", "/*/{1}/", "/{0}/*/{1}", "/{1}/*.pdf$", "/*-{1}$"]
    )
    for kind, case, target in [("prefix", prefixes, 25), ("wildcard", wildcards, 10)]:
        times = time_in_turns(peers, [case])
        work = f"Matching in {LARGE_FILE_RULES:,} {kind} rules"
        rows.append(time_row(work, {p: t.match for p, t in times.items()}, target))
    rows.append(difference_row("real files", peers, cases))
    rows.append(difference_row("large files", peers, [prefixes, wildcards]))
    print_table(rows)


if __name__ == "__main__":
    main(run)
