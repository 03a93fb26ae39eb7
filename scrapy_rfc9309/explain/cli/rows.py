"""Values as `--json` prints them. The keys are public."""

from dataclasses import asdict
from typing import Any

from scrapy_rfc9309.explain.report.reading import Notes
from scrapy_rfc9309.explain.report.standing import Standing
from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import Fetch
from scrapy_rfc9309.origins.urls import robots_url
from scrapy_rfc9309.origins.wording import iso_time, skip_row
from scrapy_rfc9309.runs import Waiting

Json = dict[str, Any]


def time_or_none(timestamp: float | None) -> str | None:
    return None if timestamp is None else iso_time(timestamp)


def record_row(skip: Skip) -> Json:
    """Of a skip, a failure or a dry run's record."""
    return {**skip_row(skip), "tries": skip.tries or None}


def waiting_row(waiting: Waiting, now: float) -> Json:
    end = waiting.done_at(now)
    return {
        "origin": waiting.origin,
        "waiting": waiting.count,
        "reason": waiting.reason,
        "until": time_or_none(waiting.until),
        "delay": waiting.gap,
        "seconds_left": None if end is None else round(end - now, 1),
    }


def _refusal_row(refusal: Pause) -> Json:
    return {
        "state": refusal.state,
        "answer": refusal.answer,
        "since": iso_time(refusal.since),
        "until": time_or_none(refusal.until or None),
        "pauses": refusal.pauses,
    }


def fetch_row(fetch: Fetch) -> Json:
    return {
        "outcome": fetch.outcome,
        "status": fetch.status,
        "error": fetch.error,
        "trouble": fetch.trouble,
        "challenge": fetch.challenge,
        "fetched_at": iso_time(fetch.at),
        "fetched_as": fetch.agent,
        "version": fetch.version,
        "size": fetch.size,
        "redirected_to": fetch.redirected_to,
    }


def notes_row(notes: Notes) -> Json:
    pace, site = notes.pace, notes.site
    asked = pace and pace.asked
    return {
        "truncated": notes.truncated,
        "oddity": notes.oddity and asdict(notes.oddity),
        "crawl_delay": asked and asked.seconds,
        "crawl_delay_line": asked and asked.line,
        "delay_kept": pace and pace.gap,
        "pages_per_day": pace and pace.pages_a_day,
        "site_entry": site and site.entry,
        "site_note": site and site.note,
    }


def standing_row(standing: Standing) -> Json:
    since = standing.record.outage_since if standing.record else None
    return {
        "origin": standing.origin,
        "crawler": standing.crawler,
        "robots_url": robots_url(standing.origin),
        **(fetch_row(standing.fetch) if standing.fetch else {}),
        "basis": standing.basis,
        "fetch_due": standing.fetch_due,
        "outage_since": time_or_none(since),
        "outage": standing.outage,
        "refusing": standing.refusal and _refusal_row(standing.refusal),
        **notes_row(standing.notes),
    }
