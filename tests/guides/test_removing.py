import signal

import pytest

from tests.guides.manual import Page, guide
from tests.guides.project import RULES, SHOP, home_page, products
from tests.support.web import wait_until

GUIDE = guide("removing")


def interrupt(project, command, when):
    with project.running(command) as crawl:
        wait_until(when)
        crawl.send_signal(signal.SIGINT)
        assert crawl.wait(60) == 0


@pytest.mark.slow
@pytest.mark.parametrize("queue", ["JOBDIR", "scrapy-redis"])
def test_a_paused_crawl_gets_its_other_pages_without_the_package(shop_project, web, queue, request):
    project = shop_project
    if queue == "JOBDIR":
        project.add_settings('JOBDIR = "job"')
    else:
        fleet = Page("docs/production.md").block("python", "scrapy_redis")
        url = request.getfixturevalue("redis_server").url
        project.add_settings(fleet.replace("redis://127.0.0.1:6379/0", url))
    web.robots = RULES + "Crawl-delay: 1\n"
    web.routes[f"{SHOP}/"] = home_page(products(30))
    interrupt(project, "scrapy crawl shop", when=lambda: len(web.pages) >= 2)

    if queue == "scrapy-redis":
        before = len(web.pages)
        dry_run = (
            GUIDE.block("sh", "DRY_RUN").strip() + " -s DOWNLOAD_DELAY=0.2 -s CONCURRENT_REQUESTS=1"
        )
        interrupt(project, dry_run, when=lambda: len(web.pages) > before)
    project.run(GUIDE.block("sh", "site list"))
    project.replace("myproject/settings.py", '"scrapy_rfc9309.Addon": 100', "")
    # In place of `pip uninstall`: the project's folder comes first on the path.
    project.append("scrapy_rfc9309.py", "raise ImportError('it was uninstalled')")
    if queue == "JOBDIR":
        project.run(GUIDE.block("sh", "rm "))
    assert len(web.pages) < 30

    project.run("python -m scrapy crawl shop")
    assert set(web.pages) == {SHOP + path for path in ["/", *products(30)]}
