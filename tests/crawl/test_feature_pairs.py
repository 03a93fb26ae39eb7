"""Every pair of features in a real crawl."""

import json
import random
from collections import Counter
from itertools import combinations, product
from pathlib import Path

import pytest

from tests.support.answers import too_many
from tests.support.crawls import FILES, RULES, SHORT, TDMREP
from tests.support.web import at_first, in_turn, reply

FEATURES = (
    *("purpose", "media", "token", "delay", "outage", "pause"),
    *("JOBDIR", "redis", "site rule", "cache", "dry run"),
)
DELAY, RULE_DELAY = 0.04, 0.07
PAGES = [f"/page{number}" for number in range(5)]


def pairs_in(mix):
    """Each pair of features, and whether each is on. A dry run switches off what others do."""
    pairs = {((a, a in mix), (b, b in mix)) for a, b in combinations(FEATURES, 2)}
    return {pair for pair in pairs if "dry run" not in mix or ("dry run", True) in pair}


def covering_mixes():
    chance, mixes = random.Random(9309), []
    subsets = [{f for f in FEATURES if chance.random() < 0.5} for _ in range(300)]
    covered = [pairs_in(subset) for subset in subsets]
    missing = set().union(*covered)
    while missing:
        best = max(range(len(subsets)), key=lambda number: len(covered[number] & missing))
        mixes.append(subsets[best])
        missing -= covered[best]
    return mixes


def name_of(mix):
    return "+".join(feature for feature in FEATURES if feature in mix)


MIXES = covering_mixes()
ALL_BUT_QUEUES = set(FEATURES) - {"JOBDIR", "redis", "dry run"}


def test_the_mixes_hold_every_pair_with_each_feature_on_and_off():
    covered = set().union(*map(pairs_in, MIXES))
    for (a, b), (a_is_on, b_is_on) in product(
        combinations(FEATURES, 2), product([True, False], repeat=2)
    ):
        assert ((a, a_is_on), (b, b_is_on)) in covered


@pytest.fixture
def crawl_with(site, worker, request):
    return lambda mix, tree=None: Mix(mix, site).crawl_and_judge(worker, request, tree)


class Mix:
    """A shop whose pages link on, a host for half of its files, and a site that may be blocked."""

    def __init__(self, features, site):
        self.has = features.__contains__
        self.obeys = "dry run" not in features
        robots = RULES + f"Crawl-delay: {DELAY}" * self.has("delay")
        tdmrep = json.dumps([{"location": "/art", "tdm-reservation": 1}])
        self.shop, self.host, self.other = (
            site(at_first(0.3, 503, robots) if self.has("outage") else robots, {TDMREP: tdmrep})
            for _ in range(3)
        )
        links = " ".join(map(self.shop.url, [*PAGES, "/private", "/art"]))
        self.shop.routes["/"] = reply(headers={"X-Links": f"{links} {self.other.url()}"})
        for path in PAGES:
            files = f"{self.shop.url(path + '.bin')} {self.host.url(path + '.bin')}"
            self.shop.routes[path] = reply(headers={"X-Files": files})
        self.paused = [(self.shop, "/page2"), (self.host, "/page1.bin")] * self.has("pause")
        for web, path in self.paused:
            web.routes[path] = in_turn(too_many(1), web.routes.get(path, "file"))

    def settings(self, request):
        rules = {self.other.origin: {"block": True}, self.host.origin: {"delay": RULE_DELAY}}
        settings = {"RFC9309_RETRY_DELAY": 0.1}
        for feature, more in {
            "purpose": {"RFC9309_PURPOSE": "ai-train"},
            "media": FILES,
            "token": {"DOWNLOADER_MIDDLEWARES": {"tests.support.middlewares.OneToken": 543}},
            "JOBDIR": {"JOBDIR": "job"},
            "redis": self.has("redis") and request.getfixturevalue("fleet"),
            "site rule": {"RFC9309_SITES": rules},
            "cache": {
                "HTTPCACHE_ENABLED": True,
                "HTTPCACHE_DIR": Path("cache").absolute(),
                "HTTPCACHE_IGNORE_HTTP_CODES": "429,503",
            },
            "dry run": {"RFC9309_DRY_RUN": True, "ROBOTSTXT_OBEY": False},
        }.items():
            settings |= more if self.has(feature) else {}
        return settings | {"RFC9309_STORE": None}

    def crawl_and_judge(self, worker, request, tree):
        run = worker([self.shop.url("/")], tree=tree, **self.settings(request)).finish(SHORT)
        assert run.stats["finish_reason"] == "finished"
        refused = self.refused()
        assert {(f["url"], f["error"]) for f in run.events("failure")} == set(refused.items())
        urls = {*map(self.shop.url, ["/", *PAGES, "/private", "/art"]), self.other.url()}
        pages = sorted(urls - set(refused))
        assert sorted(page["url"] for page in run.events("page")) == pages
        self.judge_what_was_received(pages)
        if self.obeys:
            self.judge_the_times()

    def refused(self):
        errors = {
            self.shop.url("/private"): self.obeys and "RobotsDisallowed",
            self.shop.url("/art"): self.obeys and self.has("purpose") and "UsageRefused",
            self.other.url(): self.has("site rule") and "SiteBlocked",
        }
        return {url: error for url, error in errors.items() if error}

    def judge_what_was_received(self, pages):
        expected = Counter(pages)
        if self.has("media"):
            expected.update(web.url(f"{p}.bin") for web in (self.shop, self.host) for p in PAGES)
            assert len(list(Path("files/full").iterdir())) == 2 * len(PAGES)
        expected.update(web.url(path) for web, path in self.paused if web.url(path) in expected)
        sites = (self.shop, self.host, self.other)
        received = [web.url(p) for web in sites for p in web.pages if p not in (TDMREP, "/token")]
        assert Counter(received) == expected
        assert not (self.has("site rule") and self.other.hits)

    def judge_the_times(self):
        for web in (self.shop, self.host):
            if not web.pages:
                continue
            is_ruled = web is self.host and self.has("site rule")
            if gap := RULE_DELAY if is_ruled else DELAY * self.has("delay"):
                assert min(web.gaps) >= gap
            if self.has("outage"):
                assert web.page_hits[0].at - web.fetches[0].at >= 0.3
        for web, path in self.paused:
            if times := [hit.at for hit in web.hits if hit.path == path]:
                assert times[1] - times[0] >= 1


@pytest.mark.slow
@pytest.mark.parametrize("mix", [*MIXES, ALL_BUT_QUEUES], ids=name_of)
def test_features_work_together(crawl_with, mix):
    crawl_with(mix)
