import pytest

from tests.support.redis_server import RedisServer
from tests.support.web import Site


@pytest.fixture(autouse=True)
def user_data(tmp_path, monkeypatch):
    """Keeps the default store out of the real user's data folder."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user-data"))
    return tmp_path / "user-data" / "scrapy-rfc9309"


@pytest.fixture
def site():
    """Makes loopback sites: `site(robots, routes)`."""
    sites = []

    def make(*args, kind=Site, **kwargs):
        sites.append(kind(*args, **kwargs))
        return sites[-1]

    yield make
    for made in sites:
        made.close()


@pytest.fixture
def redis_server(tmp_path):
    server = RedisServer(tmp_path)
    yield server
    server.stop()


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/store.sqlite3"


@pytest.fixture(params=["sqlite", "redis"])
def store_url(request):
    if request.param == "redis":
        return request.getfixturevalue("redis_server").url
    return request.getfixturevalue("sqlite_url")
