"""What the answer to a robots.txt request means (RFC 9309 2.3.1)."""

from functools import partial

from scrapy_rfc9309.crawl.fetching.client import Answer
from scrapy_rfc9309.crawl.fetching.headers import challenge_in, freshness, is_failure, retry_after
from scrapy_rfc9309.origins.record import Fetch, version_of


def result_of(answer: Answer, agent: str, now: float) -> Fetch:
    response = answer.response
    status = response.status if response else None
    fetch = partial(Fetch, at=now, agent=agent, status=status, redirected_to=answer.redirected_to)
    if response is not None:
        fetch = partial(fetch, challenge=challenge_in(response))
    if response is None or answer.error:
        return fetch("unreachable", error=answer.error, trouble=answer.trouble)

    status, headers = response.status, response.headers
    if answer.doubt:
        return fetch("missing", error=answer.doubt, trouble="project")
    if status == 304:  # no redirect, and nothing was asked that it could answer
        return fetch("missing")
    if 300 <= status < 400 or answer.points_to:
        return fetch("missing", error="redirects led to no file")
    if 200 <= status < 300:
        version, size = version_of(answer.body), len(answer.body)
        return fetch("fetched", version=version, size=size, max_age=freshness(headers, now))
    if is_failure(response):
        return fetch("unreachable", retry_after=retry_after(headers, now))
    return fetch("missing", max_age=freshness(headers, now))
