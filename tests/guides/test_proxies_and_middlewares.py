import pytest

from tests.guides.manual import assert_shows, guide
from tests.guides.project import RULES, SHOP

GUIDE = guide("proxies-and-middlewares")
SPIDER = """# myproject/spiders/shop.py
import scrapy

class ShopSpider(scrapy.Spider):
    name = "shop"

    async def start(self):
        for path in ("/product/1", "/private/1"):
            yield scrapy.Request("http://shop.example" + path, meta={"region": "eu"})

    def parse(self, response):
        yield {"url": response.url}
"""


@pytest.fixture
def limited_proxy(project, web, site):
    """The second of the project's two proxies, through which every page answers 429."""
    proxy = site(RULES, page=429)
    project.paste(SPIDER, *GUIDE.blocks("python"))
    project.replace("myproject/proxies.py", "http://proxy1.example:8080", web.origin)
    project.replace("myproject/proxies.py", "http://proxy2.example:8080", proxy.origin)
    del project.environment["http_proxy"], project.environment["https_proxy"]
    return proxy


def test_robots_txt_uses_a_proxy_and_a_refused_page_uses_the_next(project, web, limited_proxy):
    log = project.run("scrapy crawl shop -O pages.jsonl")

    assert [hit.path for hit in web.hits] == [f"{SHOP}/robots.txt", f"{SHOP}/product/1"]
    assert limited_proxy.pages == [f"{SHOP}/product/1"]
    assert [hit.headers["X-Region"] for hit in web.hits] == [None, "eu"]
    assert project.count_items("pages.jsonl") == 1
    assert "robotstxt/pause_count" not in log


def test_without_the_check_the_log_names_the_middleware(project, web, limited_proxy):
    project.replace("myproject/regions.py", 'request.meta.get("is_robotstxt_request")', "False")
    # From Scrapy 2.20 on, a crawl that got nothing exits with 1.
    log = project.run("scrapy crawl shop", exits_with=[0, 1])

    assert web.hits == limited_proxy.hits == []
    assert_shows(GUIDE.block("text"), log)
