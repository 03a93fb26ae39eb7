from pathlib import Path

import pytest
from scrapy.utils.project import data_path

from scrapy_rfc9309.crawl.store.location import default_store_path
from tests.support.crawls import RULES


@pytest.mark.slow
def test_without_scrapy_cfg_the_store_is_in_the_users_data_folder(site, worker, user_data):
    Path("egg_settings.py").touch()  # as scrapyd runs a project
    web, env = site(RULES), {"SCRAPY_SETTINGS_MODULE": "egg_settings"}
    for _ in range(2):
        run = worker([web.url()], env, RFC9309_STORE=None).finish()
    assert [hit.path for hit in web.hits] == ["/robots.txt", "/page", "/page"]
    assert f"The robots.txt store is {user_data / 'rfc9309.sqlite3'}" in run.log
    assert default_store_path() == user_data / "rfc9309.sqlite3"


@pytest.mark.parametrize("config", ["", "[datadir]\ndefault = data"])
def test_a_project_has_it_in_scrapys_data_folder_which_looking_does_not_create(config):
    Path("scrapy.cfg").write_text(config)
    path = default_store_path()
    assert not path.parent.exists()
    assert path == Path(data_path("rfc9309.sqlite3")).absolute()


def test_a_script_keeps_the_store_that_it_already_has():
    path = Path(".scrapy/rfc9309.sqlite3").absolute()
    path.parent.mkdir()
    path.touch()
    assert default_store_path() == path
