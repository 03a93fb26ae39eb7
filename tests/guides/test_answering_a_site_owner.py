import re

import pytest

from tests.guides.manual import guide
from tests.guides.project import RULES, SHOP, home_page

GUIDE = guide("answering-a-site-owner")


@pytest.mark.slow
def test_the_records_show_that_the_rule_came_after_the_request(shop_project, web):
    project = shop_project
    project.paste(GUIDE.block("python"))
    web.routes[f"{SHOP}/"] = home_page(["/offers"])
    project.run("scrapy crawl shop")
    web.robots = RULES + "Disallow: /offers\n"

    project.run(GUIDE.block("sh", "site hold"))
    project.run(GUIDE.block("sh", "refresh"))
    why = project.run_as_shown(GUIDE.block("console", "rfc9309 why"), exits_with=[1])
    history = project.run_as_shown(GUIDE.block("console", "rfc9309 history"))
    then = re.search(r"Fetched at (.*) UTC", why)[1]
    oldest = re.search(r"version (\w+)", history)[1]
    proof = re.sub(r"'.*'", f"'{then}'", GUIDE.block("sh", "--at")).replace("VERSION", oldest)
    assert "it was allowed" in project.run(proof)
    assert (project.folder / "robots-then.txt").read_text() == RULES
    project.run(GUIDE.block("sh", "grep"))
    assert project.count_items("shop-requests.jsonl") == len(web.pages)

    project.run(GUIDE.block("sh", "site delay"))
    assert '"delay": 10' in project.run("scrapy-rfc9309 site list --json")
    project.run(GUIDE.block("sh", "site block"))
    web.hits.clear()
    project.run("scrapy crawl shop")
    assert web.hits == []
