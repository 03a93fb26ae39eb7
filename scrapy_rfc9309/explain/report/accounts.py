"""An explanation in words, as `why` prints it and the live report shows it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from scrapy_rfc9309.explain.agents import short_name
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.explain.report.explanation import (
    Excerpt,
    Explainer,
    Explanation,
    Recorded,
    deciding_line,
    group_line,
)
from scrapy_rfc9309.explain.report.fetched_file import Sent
from scrapy_rfc9309.explain.report.reading import Answer
from scrapy_rfc9309.explain.report.status import waiting_in_words
from scrapy_rfc9309.explain.report.tallies import FETCHED_CAUSES
from scrapy_rfc9309.explain.report.uses import uses_in
from scrapy_rfc9309.origins.decision import Decision, Skip
from scrapy_rfc9309.origins.record import Fetch
from scrapy_rfc9309.origins.wording import (
    TROUBLES,
    dry_run_fate,
    grounds,
    heading,
    quoted,
    site_grounds,
    statement_grounds,
    verdict_grounds,
)
from scrapy_rfc9309.robots import product_token

Fact = tuple[str, str]  # a label and its text

_FETCHED = {
    "discarded": "Yes. The download handler followed the redirect itself, so the site got the "
    "request. The spider did not get the page.",
    "usage_fetched": "Yes, as robots.txt allows. Its items or its file were dropped.",
    "usage": "No",
    "nofollow": "Not by way of that link",
}


@dataclass(frozen=True, slots=True)
class QuotedLine:
    number: int
    text: str
    role: Literal["deciding", "group", "other"]
    follows_gap: bool


@dataclass(frozen=True, slots=True)
class Account:
    before: str  # the heading is these three, with the word stressed
    word: str
    after: str
    tone: str  # a verdict's word
    facts: list[Fact]
    lines: list[QuotedLine]
    remarks: list[str]


def accounts(explainer: Explainer, found: Explanation) -> Iterator[Account]:
    for recorded in (*found.skips, *found.dry_runs):
        yield _of_skip(recorded, explainer.now)
    # After a dry run's record, the stored copy would only say the same again.
    if found.stored and not (found.dry_runs and found.stored.decision.basis != "site_rule"):
        yield _of_stored_copy(explainer, found.stored, found.excerpt)


def closing_remarks(found: Explanation) -> list[str]:
    """When the URL was fetched, and what holds for the whole origin now."""
    remarks = [_of_recovery(skip) for skip in found.recovered]
    remarks += [_of_earlier_failure(skip) for skip in found.earlier_failures]
    if found.sent:
        remarks.append(_of_request(found.sent))
    return remarks + _of_origin(found)


def _of_recovery(skip: Skip) -> str:
    return (
        f"It failed at first ({skip.decision.answer}), but the spider {skip.spider} got an answer "
        f"later in that run, at {words.local_time(skip.at)}."
    )


def _of_earlier_failure(skip: Skip) -> str:
    return (
        f"It failed in an earlier run of {skip.spider} ({skip.decision.answer}), at "
        f"{words.local_time(skip.at)}. The latest run has recorded no failure of it."
    )


def _of_request(sent: Sent) -> str:
    when = words.local_time(sent.at, "%Y-%m-%d %H:%M:%S %Z")
    verb = "Fetched" if sent.status and sent.status < 400 else "Requested"
    facts = [f"{verb} at {when} by the spider {sent.spider}"]
    if sent.user_agent:
        facts.append(f"as {quoted(sent.user_agent)}")
    if sent.proxy:
        facts.append(f"through {sent.proxy}")
    answer = f": HTTP {sent.status}" if sent.status else ""
    latest = f"the latest of {sent.count:,} requests" if sent.count > 1 else "the only request"
    return f"{', '.join(facts)}{answer}. That is {latest} for it in RFC9309_FETCHED_FILE."


def _of_origin(found: Explanation) -> list[str]:
    standing = found.standing
    if standing is None:
        return _of_the_past(found, found.stored) if found.stored else []
    decisions = [one.skip.decision for one in found.skips]
    decisions += [found.stored.decision] if found.stored else []
    if decisions and all(decision.site == standing.notes.site for decision in decisions):
        standing = replace(standing, notes=replace(standing.notes, site=None))  # it has been said
    remarks = standing.remarks(dry_run=bool(found.dry_runs))
    remarks += [words.sentence(f"right now {waiting_in_words(*pair)}") for pair in found.waiting]
    if found.stored and found.other_crawlers:
        others = ", ".join(map(words.crawler_name, found.other_crawlers))
        remarks.append(f"The store has another result for {others}: choose with --agent.")
    if standing.fetch_due and not standing.outage:
        origin = standing.origin
        remarks.append(f"The next crawl fetches the file again; `refresh {origin}` does so now.")
    return remarks


def _of_the_past(found: Explanation, stored: Answer) -> list[str]:
    remarks = [*replace(stored.notes, site=None).warnings]
    if found.undated_site:
        remarks.append(
            f"Today {site_grounds(found.undated_site)}. The store does not know if it did then."
        )
    if stored.decision.allowed and not found.sent:
        remarks.append(
            '"Allowed" does not mean "fetched". RFC9309_FETCHED_FILE lists what a crawl requested.'
        )
    return remarks


def _of_skip(recorded: Recorded, now: float) -> Account:
    skip, decision = recorded.skip, recorded.skip.decision
    facts = [("When", words.time_and_age(skip.at, now)), ("Spider", skip.spider)]
    if skip.requested_url:
        facts.append(("Asked", words.in_letters(skip.requested_url)))
        facts.append(("Led to", words.in_letters(decision.url)))
    if skip.referer:
        facts.append(("Found on", words.in_letters(skip.referer)))
    if skip.tries:
        facts.append(("Tries", f"{skip.tries:,}"))
    if skip.purpose:
        facts.append(("Purpose", skip.purpose))
    if skip.cause in _FETCHED:
        facts.append(("Fetched", _FETCHED[skip.cause]))
    remarks = [] if skip.cause == "failed" else _redirect(recorded.fetch)
    if (deciding_line(decision) or group_line(decision)) and not recorded.excerpt:
        remarks.append("That version of the file is no longer kept.")
    verdict = decision.verdict
    if skip.cause == "nofollow" and verdict is not None and not verdict.allowed:
        remarks.append(f"robots.txt forbids it too: {words.in_letters(verdict_grounds(verdict))}")
    if run := recorded.later_run:
        remarks.append(
            f"That is older than the latest run of {run.spider}, which began at "
            f"{words.time_and_age(run.started, now)}."
        )
    if recorded.newest:
        remarks.append(_of_newest(recorded, recorded.newest, now))
    word, after, tone = _heading(skip)
    trouble = recorded.fetch.trouble if recorded.fetch else None
    facts += _facts(replace(decision, error=TROUBLES.get(trouble, decision.error)), now)
    return Account("", word, after, tone, facts, _quoted(decision, recorded.excerpt), remarks)


def _redirect(fetch: Fetch | None) -> list[str]:
    if fetch is None or not fetch.redirected_to:
        return []
    what = "file" if fetch.version else "result"
    return [f"That {what} came from a redirect to {words.in_letters(fetch.redirected_to)}"]


def _heading(skip: Skip) -> tuple[str, str, str]:
    what = heading(skip)
    if skip.cause in FETCHED_CAUSES:
        return what, "", "disallowed"
    if skip.cause == "failed":
        return what, ": it was requested, and no usable answer came", "disallowed"
    if skip.cause != "dry_run":
        return "Skipped", f": {what}", "disallowed"
    if skip.decision.allowed:
        return (
            "Dry run",
            ": Scrapy's own middleware dropped it, and we would have fetched it",
            "allowed",
        )
    anyway = ", and Scrapy's own middleware did drop it" if skip.dropped_anyway else ""
    return "Dry run", f": it {dry_run_fate(skip)}{anyway}", "stopped"


def _of_newest(recorded: Recorded, newest: Answer, now: float) -> str:
    then, said = recorded.skip.decision, grounds(newest.decision, now)
    if then.verdict is None:
        return f"The newest stored version says {newest.word}: {said}"
    if recorded.decides_otherwise:
        return f"The newest stored version decides otherwise: {newest.word}, {said}"
    if newest.decision.version == then.version:
        return "That is still the newest stored version."
    return f"The file has changed since, and it is still {newest.word}: {said}"


def _of_stored_copy(explainer: Explainer, stored: Answer, excerpt: Excerpt) -> Account:
    decision, fetch = stored.decision, stored.fetch
    if explainer.at is None:
        whose = [short_name(explainer.agent)] if explainer.agent else []
        whose += [f"the spider {explainer.project.spider}"] if explainer.project.spider else []
        source = "the stored copy"
        if decision.basis == "site_rule" and decision.site:
            source = "the store's rule" if decision.site.by else "the settings"
        no_skip = " for ".join(["No skip of this URL is on record", *whose])
        before = f"{no_skip}.\nBy {source} it would be "
    else:
        source = "site's rule" if decision.basis == "site_rule" else "version"
        before = f"By the {source} in force at {words.local_time(explainer.at)} it was "
    facts = _facts(decision, explainer.now)
    if fetch and fetch.outcome != "fetched":  # the fetch says more than the decision keeps of it
        when = words.time_and_age(fetch.at, explainer.now)
        facts[-1:] = [("Because", stored.because), ("Checked", when)]
    if fetch and fetch.version:
        facts.append(("Version", fetch.version))
    for use in uses_in(stored.permissions):
        facts.append(("Use", f"{use.name} is {use.word}: {statement_grounds(use.statement)}"))
    remarks = _redirect(fetch) if decision.outcome == "fetched" else []
    if fetch and fetch.crawler != product_token(decision.agent):
        other = words.crawler_name(fetch.crawler)
        remarks.append(f"That result is for {other}. The site may answer this crawler otherwise.")
    return Account(
        before, stored.word, ".", stored.word, facts, _quoted(decision, excerpt), remarks
    )


def _facts(decision: Decision, now: float) -> list[Fact]:
    """These end with the reason."""
    agent, verdict, refusal = (
        ("Agent", decision.agent or "(none)"),
        decision.verdict,
        decision.refusal,
    )
    by_page = decision.answer or (refusal is not None and refusal.line is None)
    if by_page or verdict is None or decision.outcome != "fetched" or decision.fetched_at is None:
        return [agent, ("Because", grounds(decision, now))]
    site = [("Site", site_grounds(decision.site))] if decision.site else []
    kind = "last good copy, " if decision.basis == "last_good" else ""
    file = f"{decision.robots_url}, {kind}fetched {words.local_time(decision.fetched_at)}"
    because = verdict_grounds(verdict) if refusal is None else statement_grounds(refusal)
    return [agent, *site, ("File", file), ("Because", words.in_letters(because))]


def _quoted(decision: Decision, excerpt: Excerpt) -> list[QuotedLine]:
    deciding, group, first = deciding_line(decision), group_line(decision), min(excerpt, default=0)
    return [
        QuotedLine(
            number,
            text,
            "deciding" if number == deciding else "group" if number == group else "other",
            follows_gap=number != first and number - 1 not in excerpt,
        )
        for number, text in excerpt.items()
    ]
