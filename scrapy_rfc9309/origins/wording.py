"""Decisions in words and as flat rows, the same wherever they are shown."""

from datetime import datetime, timezone
from functools import lru_cache

from scrapy_rfc9309.origins.decision import Cause, Decision, Skip
from scrapy_rfc9309.origins.record import DAY, HOUR, MINUTE, Fetch, Trouble
from scrapy_rfc9309.origins.sites import SiteRule
from scrapy_rfc9309.robots import Verdict
from scrapy_rfc9309.usage.values import Statement

Row = dict[str, str | int | bool | None]

TROUBLES: dict[Trouble | None, str] = {
    "dns": "the host name was not found in DNS",
    "refused": "the connection was refused",
    "tls": "the secure (TLS) connection failed",
    "timeout": "the request timed out",
    "reset": "the connection broke off",
    "proxy": "the proxy or fetch service failed",
}
_LONGEST_QUOTE = 200
_WITHOUT_RULE = {
    "no_match": "no rule matches",
    "no_group": "no group applies",
    "robots_txt": "robots.txt itself is always allowed",
}
_HEADINGS: dict[Cause, str] = {
    "disallowed": "Forbidden by robots.txt",
    "unreachable": "Given up, as robots.txt was unreachable",
    "refusing": "Given up, as the site went on refusing",
    "closed": "Still waiting when the crawl closed",
    "discarded": "Fetched through a redirect, then discarded",
    "blocked": "Blocked by RFC9309_SITES",
    "usage": "Not fetched, as the site refuses this use",
    "usage_fetched": "Fetched but not used, as the page refuses this use",
    "nofollow": "Not followed, as the page that links to it says nofollow",
    "failed": "Failed",
    "recovered": "Failed at first, and was answered later in the run",
}
_DRY_RUN_FATES: dict[Cause | None, str] = {
    "unreachable": "would have been held",
    "usage_fetched": "would have been fetched but not used",
    "nofollow": "would not have been followed from a page that says nofollow",
}


def printable(text: str) -> str:
    """Spell out the characters with which a site could steer a terminal or forge a log line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quoted(text: str) -> str:
    cut = "..." if len(text) > _LONGEST_QUOTE else ""
    return f'"{printable(text[:_LONGEST_QUOTE])}{cut}"'


def duration(seconds: float) -> str:
    for unit, name in ((DAY, "d"), (HOUR, "h"), (MINUTE, "min")):
        if seconds >= 2 * unit:
            return f"{seconds / unit:.0f} {name}"
    return f"{max(seconds, 0):.0f} s"


def rate_in_words(pages_a_second: float) -> str:
    rate, unit = pages_a_second, "second"
    if rate < 1:
        rate, unit = rate * MINUTE, "minute"
    number = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
    return f"{number} page{'' if number == '1' else 's'} a {unit}"


def failure(fetch: Fetch | Decision) -> str:
    return printable(fetch.error) if fetch.error else f"HTTP {fetch.status}"


def dry_run_fate(skip: Skip) -> str:
    """What a real crawl would have done with a URL that we refuse."""
    return _DRY_RUN_FATES.get(skip.dry_run_cause, "would have been skipped")


def heading(skip: Skip) -> str:
    """What became of a URL, and whether it was fetched."""
    if skip.cause == "dry_run" and skip.decision.allowed:
        return "Dropped by Scrapy's middleware, but would have been fetched (dry run)"
    if skip.cause == "dry_run":
        return f"{dry_run_fate(skip).capitalize()} (dry run)"
    if skip.cause == "blocked" and skip.decision.site and skip.decision.site.by:
        return "Blocked by a rule in the store"
    return _HEADINGS.get(skip.cause, skip.cause)  # a later release may have written another


def grounds(decision: Decision, now: float) -> str:
    """What decided: a refusing statement or answer, a site's entry, or robots.txt."""
    site = decision.site
    if decision.refusal is not None:
        reason = statement_grounds(decision.refusal)
    elif decision.answer:
        reason = answer_in_words(decision.answer)
    elif site and decision.basis == "site_rule":
        return site_grounds(site)
    else:
        reason = _robots_grounds(decision, now)
    return f"{reason}; {site_grounds(site)}" if site else reason


def answer_in_words(answer: str) -> str:
    """A download error is a clause already, such as "the request timed out"."""
    is_response = answer.startswith(("HTTP ", "a challenge "))
    return printable(f"the site answered {answer}" if is_response else answer)


def site_grounds(site: SiteRule) -> str:
    effects = []
    if site.block:
        effects.append("blocks the site")
    elif not site.obey:
        effects.append("keeps the site exempt" if site.by else "exempts the site from robots.txt")
    if site.hold_until is not None:
        effects.append(f"holds its requests until {clock_time(site.hold_until)}")
    if site.min_delay:
        effects.append(f"sets a delay of at least {site.min_delay:g} s")
    elif site.delay is not None and not (site.block or site.by):
        effects.append(f"sets a delay of {site.delay:g} s")
    note = f" (note: {quoted(site.note)})" if site.note else ""
    effect = " and ".join(effects) or "makes no exception"
    if site.by:
        return f"the store's rule {quoted(site.entry)}, set by {printable(site.by)}, {effect}{note}"
    return f"the RFC9309_SITES entry {quoted(site.entry)} {effect}{note}"


def statement_grounds(statement: Statement) -> str:
    line = "" if statement.line is None else f"line {statement.line} "
    return f"{line}{quoted(statement.text)} ({printable(statement.source)})"


def _robots_grounds(decision: Decision, now: float) -> str:
    """The deciding line, its group and the fetch, or whatever stands in their place."""
    if decision.fetched_at is None:
        return f"{decision.robots_url} had not answered yet"
    ago = f"{duration(now - decision.fetched_at)} ago"
    verdict = decision.verdict
    if decision.outcome == "unreachable":
        return f"{decision.robots_url} is unreachable ({failure(decision)}, {ago})"
    if verdict is None:
        return f"{decision.robots_url} was due to be fetched again (last fetched {ago})"
    if decision.outcome == "missing":
        return f"{decision.robots_url} is missing ({failure(decision)}, {ago})"

    copy = "last good copy, " if decision.basis == "last_good" else ""
    return verdict_grounds(verdict, f"{copy}fetched {ago}")


def verdict_grounds(verdict: Verdict, *remarks: str) -> str:
    if group := verdict.group:
        remarks = (f"group: line {group.line} {quoted(group.text)}", *remarks)
    return deciding_line(verdict) + (f" ({'; '.join(remarks)})" if remarks else "")


def deciding_line(verdict: Verdict) -> str:
    if rule := verdict.rule:
        return f"line {rule.line} {quoted(rule.text)}"
    return _WITHOUT_RULE[verdict.reason]


def clock_time(timestamp: float) -> str:
    """Local time, as in Scrapy's log."""
    return f"{datetime.fromtimestamp(timestamp):%Y-%m-%d %H:%M:%S}"


def iso_time(timestamp: float) -> str:
    return _iso_second(int(timestamp))


@lru_cache(maxsize=1024)  # RFC9309_FETCHED_FILE asks twice for every page
def _iso_second(second: int) -> str:
    return datetime.fromtimestamp(second, timezone.utc).isoformat()


def decision_row(decision: Decision) -> Row:
    verdict, site, refusal = decision.verdict, decision.site, decision.refusal
    rule, group = (verdict.rule, verdict.group) if verdict is not None else (None, None)
    return {
        "url": decision.url,
        "agent": decision.agent,
        "allowed": decision.allowed,
        "reason": None if verdict is None else verdict.reason,
        "rule_line": rule.line if rule else None,
        "rule_text": rule.text if rule else None,
        "group_line": group.line if group else None,
        "group_text": group.text if group else None,
        "basis": decision.basis,
        "robots_url": decision.robots_url,
        "outcome": decision.outcome,
        "status": decision.status,
        "error": decision.error,
        "fetched_at": None if decision.fetched_at is None else iso_time(decision.fetched_at),
        "version": decision.version,
        "site_entry": site.entry if site else None,
        "site_note": site.note if site else None,
        "refusal_source": None if refusal is None else refusal.source,
        "refusal_text": None if refusal is None else refusal.text,
        "refusal_line": None if refusal is None else refusal.line,
    }


def skip_row(skip: Skip) -> Row:
    return {
        "url": skip.decision.url,
        "referer": skip.referer,
        "cause": skip.cause,
        "skipped_at": iso_time(skip.at),
        "spider": skip.spider,
        **decision_row(skip.decision),
        "requested_url": skip.requested_url,
        "dropped_anyway": skip.dropped_anyway,
        "dry_run_cause": skip.dry_run_cause,
        "answer": skip.decision.answer,
        "run": skip.run or None,
    }


def fetched_row(decision: Decision, at: float, spider: str) -> Row:
    return {
        "url": decision.url,
        "requested_at": iso_time(at),
        "spider": spider,
        **decision_row(decision),
    }
