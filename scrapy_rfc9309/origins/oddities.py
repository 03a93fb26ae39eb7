"""Odd reasons why an origin that answered gives a crawler no rules."""

from collections.abc import Sequence

from scrapy_rfc9309.origins.record import NOT_THERE, Fetch
from scrapy_rfc9309.robots import Oddity, RobotsTxt

_NO_FILE = "which counts as having no file, so everything is allowed."
_BY_STATUS = {
    304: Oddity(
        "http_304", f"The site answers robots.txt with HTTP 304 (Not Modified), {_NO_FILE}"
    ),
    401: Oddity("http_401", f"The site asks for a login to read robots.txt (HTTP 401), {_NO_FILE}"),
    403: Oddity("http_403", f"The site refuses to serve robots.txt (HTTP 403), {_NO_FILE}"),
}
_REDIRECTS = Oddity("redirects", f"The redirects of robots.txt lead nowhere, {_NO_FILE}")


def oddity_of(
    fetch: Fetch, robots: RobotsTxt | None, agent: str, fallback_agents: Sequence[str] = ()
) -> Oddity | None:
    """`robots` is the file that `fetch` brought, if any. An outage or a 404 is no oddity."""
    if fetch.outcome == "fetched":
        return robots.oddity(agent, fallback_agents) if robots else None
    if fetch.outcome == "unreachable" or fetch.status is None or fetch.status in NOT_THERE:
        return None
    if fetch.trouble == "project":
        return Oddity("unconfirmed", f"In this project, {fetch.error}, {_NO_FILE}")
    if fetch.status < 400 and fetch.status != 304:  # a 2xx is a page whose meta refresh led nowhere
        return _REDIRECTS
    message = f"The site answers robots.txt with HTTP {fetch.status}, {_NO_FILE}"
    return _BY_STATUS.get(fetch.status, Oddity("http_4xx", message))
