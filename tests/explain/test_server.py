"""What `serve` takes and refuses, without a browser."""

from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from tests.explain.helpers import RULES

pytestmark = pytest.mark.slow


def ask(address, method, path, body=None, **headers):
    with closing(HTTPConnection(urlsplit(address).netloc, timeout=30)) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_fetches_only_on_a_post_from_its_own_pages(serve, site, past):
    shop = site(RULES)
    past.fetched(shop.origin, RULES, ago=60)
    address = serve("--store", past.url)
    for route in ("/refresh", "/tester/fetch"):
        path = f"{route}?url={shop.origin}"
        assert ask(address, "GET", path)[0] == 405
        assert ask(address, "POST", path)[0] == 403
        for origin in (shop.origin, "null"):
            assert ask(address, "POST", path, Origin=origin)[0] == 403
        rebound = {"Host": "localhost.example", "Origin": "http://localhost.example"}
        assert ask(address, "POST", path, **rebound)[0] == 403
        assert ask(address, "POST", f"{route}?url=ftp://127.0.0.1/", Origin=address)[0] == 400
    assert ask(address, "GET", f"/origin?url={shop.origin}&refreshed=1")[0] == 200
    assert ask(address, "GET", "/", Host="site.example")[0] == 403
    assert shop.hits == []
    assert ask(address, "POST", f"/refresh?url={shop.origin}", Origin=address)[0] == 303
    assert len(shop.hits) == 1


@pytest.mark.parametrize("chunked", [False, True])
def test_refuses_an_oversized_body_before_its_end(serve, chunked):
    address = serve()
    with closing(HTTPConnection(urlsplit(address).netloc, timeout=30)) as connection:
        connection.putrequest("POST", "/tester/check")
        connection.putheader("Origin", address)
        if chunked:
            connection.putheader("Transfer-Encoding", "chunked")
            connection.endheaders(b"200000\r\n" + b"x" * (1024 * 1024 + 1))
        else:
            connection.putheader("Content-Length", str(10**12))
            connection.endheaders()
        assert connection.getresponse().status == 413
    assert ask(address, "POST", "/tester/check", b"x" * 1024 * 1024, Origin=address)[0] == 200


def test_works_without_a_store_and_keeps_nothing(serve, tmp_path):
    address = serve()
    status, text = ask(address, "GET", "/")
    assert (status, "give --store" in text) == (200, True)
    assert ask(address, "GET", "/absent")[0] == 404
    status, text = ask(address, "POST", "/tester/check?target=/cart", RULES, Origin=address)
    assert (status, "<strong>Disallowed</strong>" in text) == (200, True)
    assert list(tmp_path.iterdir()) == []


def test_does_not_start_on_a_taken_port_or_a_named_store_that_is_missing(cli, site):
    assert "try --port" in cli("serve", "--port", site().server_address[1]).complaint
    assert "there is no store" in cli("serve", "--store", "absent.db").complaint
