"""An origin whose pages refuse the crawler: what holds now, and that in words.

Times are given by the clock, as "in 17 s" would soon be wrong on a page that stays open.
"""

from dataclasses import replace

from scrapy_rfc9309.explain.report.spiders import Spiders
from scrapy_rfc9309.explain.report.words import local_time
from scrapy_rfc9309.origins.pause import Pause


def in_force(pause: Pause | None, spiders: Spiders, now: float) -> Pause | None:
    """A pause of our own making ends with its crawl. Only a Retry-After binds later ones."""
    if pause is None or pause.state == "over":
        return None
    if spiders.run_since(pause.at):
        return pause
    if pause.asked_until > now:
        return replace(pause, until=pause.asked_until)
    return None if pause.state == "paused" else replace(pause, until=0.0)


def pause_in_words(pause: Pause, spiders: Spiders, now: float) -> str:
    binding = in_force(pause, spiders, now)
    since, last = local_time(pause.since), local_time(pause.at)
    if binding is None:
        return (
            f"Its pages answered {pause.answer} when a crawl last tried, at {last}. "
            "Nothing makes the next crawl wait."
        )
    told = [f"Its pages have answered {pause.answer} since {since}."]
    if pause.state == "denied":
        told.append(f"Crawls do not slow down for that. Last noted {last}.")
    if pause.state == "given_up":
        told.append(f"A crawl gave the site up at {last}.")
    if pause.asked_until >= binding.until > now:
        told.append(f"The site asked crawls to wait until {_to_the_second(binding.until)}.")
    elif pause.state == "paused" and binding.until > now:
        told.append(f"Running crawls wait until {_to_the_second(binding.until)}.")
    elif pause.state == "paused":
        told.append(f"The last wait ended at {_to_the_second(pause.until)}.")
    return " ".join(told)


def _to_the_second(timestamp: float) -> str:
    return local_time(timestamp, "%Y-%m-%d %H:%M:%S %Z")
