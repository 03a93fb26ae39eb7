"""The odd reasons for having no rules that come from the fetch."""

import pytest

from scrapy_rfc9309.origins.oddities import oddity_of
from scrapy_rfc9309.origins.record import Fetch
from scrapy_rfc9309.robots import RobotsTxt


@pytest.mark.parametrize(
    ("outcome", "status", "body", "code"),
    [
        ("missing", 401, "", "http_401"),
        ("missing", 403, "", "http_403"),
        ("missing", 406, "", "http_4xx"),
        ("missing", 302, "", "redirects"),
        ("missing", 200, "", "redirects"),
        ("missing", 404, "<html>", None),
        ("missing", 410, "", None),
        ("unreachable", 503, "", None),
        ("unreachable", None, "", None),
        ("fetched", 200, "<html>", "html"),
        ("fetched", 200, "User-agent: *\nDisallow: /", None),
    ],
)
def test_the_cause(outcome, status, body, code):
    oddity = oddity_of(Fetch(outcome, 0, status=status), RobotsTxt.parse(body), "owlbot", ())
    assert (oddity and oddity.code) == code
