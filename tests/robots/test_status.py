"""A response to a request for robots.txt, as a script outside Scrapy has it."""

import pickle
import subprocess
import sys

import pytest

from scrapy_rfc9309 import RobotsTxt

BODY = b"User-agent: *\nDisallow: /private"


@pytest.mark.parametrize(
    ("statuses", "public", "private"),
    [
        ([200, 206], (True, "no_match"), (False, "rule")),
        ([400, 401, 403, 404, 410, 451], (True, "no_group"), (True, "no_group")),
        (
            [0, 301, 304, 407, 429, 430, 500, 503, 999],
            (False, "unreachable"),
            (False, "unreachable"),
        ),
    ],
)
def test_the_status_decides_whether_the_body_counts(statuses, public, private):
    for status in statuses:
        robots = pickle.loads(pickle.dumps(RobotsTxt.from_response(status, BODY)))
        verdicts = [robots.check(path, "kitebot") for path in ("/public", "/private")]
        assert [(bool(verdict), verdict.reason) for verdict in verdicts] == [public, private]
        assert robots.check("https://site.example/robots.txt", "kitebot")


def test_swapped_arguments_are_an_error():
    with pytest.raises(TypeError, match="A status is an int, not bytes"):
        RobotsTxt.from_response(BODY, 200)


def test_no_scrapy_is_imported():
    script = (
        "import sys; from scrapy_rfc9309 import RobotsTxt;"
        "print(RobotsTxt.from_response(503, b'').check('/', 'a').allowed,"
        "      {'scrapy', 'twisted'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False set()\n"
