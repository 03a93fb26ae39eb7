import pytest

from tests.guides.manual import assert_shows, guide
from tests.guides.project import SHOP, home_page, products
from tests.support.answers import limiter

GUIDE = guide("rate-limited-shop")


@pytest.mark.slow
def test_the_crawl_gets_every_page_and_a_fixed_delay_ends_the_refusals(shop_project, web):
    web.routes[f"{SHOP}/"], web.page = home_page(products(160)), limiter(rate=10, burst=5)
    crawl = GUIDE.block("sh", "scrapy crawl")

    assert_shows(GUIDE.block("text"), shop_project.run(crawl))
    assert shop_project.count_items("products.jsonl") == 160
    shop_project.run_as_shown(GUIDE.block("console"))

    shop_project.run(GUIDE.block("sh", "site delay"))
    web.routes[f"{SHOP}/"] = home_page(products(15))
    web.hits.clear()
    shop_project.run(crawl)
    assert shop_project.count_items("products.jsonl") == 15
    assert len(web.pages) == 16
