from dataclasses import replace
from typing import get_args

from scrapy_rfc9309.origins.decision import Cause, Skip, decide
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.origins.wording import decision_row, grounds, heading
from scrapy_rfc9309.usage.values import Statement

UNASKED = decide("http://a.example/", "bot", "http://a.example", None, "site_rule", None)


def test_a_blocked_site_is_explained_by_its_entry_and_note():
    blocked = replace(UNASKED, site=SiteRule("*.example", block=True, note="takedown\x1b"))
    assert grounds(blocked, 0) == (
        'the RFC9309_SITES entry "*.example" blocks the site (note: "takedown\\x1b")'
    )


def test_a_refusal_comes_first_and_the_entry_after_it():
    refusal = Statement(False, "Content-Signal in robots.txt", "Content-Signal: ai-train=no", 3)
    refused = replace(UNASKED, basis="fresh", refusal=refusal, site=SiteRule("a.example", delay=5))
    assert grounds(refused, 0) == (
        'line 3 "Content-Signal: ai-train=no" (Content-Signal in robots.txt); '
        'the RFC9309_SITES entry "a.example" sets a delay of 5 s'
    )
    row = decision_row(refused)
    assert (row["allowed"], row["refusal_line"], row["site_entry"]) == (False, 3, "a.example")


def test_every_cause_has_words_of_its_own():
    causes = set(get_args(Cause))
    assert len({heading(Skip(UNASKED, cause, 0, "shop")) for cause in causes} - causes) == len(
        causes
    )
    exempt = replace(UNASKED, site=SiteRule("a.example", obey=False))
    assert "would have been fetched" in heading(Skip(exempt, "dry_run", 0, "shop"))
