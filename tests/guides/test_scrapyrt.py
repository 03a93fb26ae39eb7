import json
import re

import pytest

from tests.guides.manual import guide
from tests.guides.project import RULES, SHOP
from tests.support.web import free_port, wait_until

pytest.importorskip("scrapyrt")

GUIDE = guide("scrapyrt")


@pytest.mark.slow
def test_each_call_gets_its_page_or_the_reason(project, web):
    project.paste(*GUIDE.blocks("python"))
    web.robots = RULES + "Crawl-delay: 2\n"
    port = free_port()
    table = dict(re.findall(r"^\| `(http\S+)` \| `(.*)` \|$", GUIDE.text, re.MULTILINE))
    assert len(table) == 3

    def items_for(url):
        command = GUIDE.block("sh").replace("9080", str(port)).replace(f"{SHOP}/product/1", url)
        return json.loads(project.run(command))["items"]

    with project.running(f"scrapyrt -i 127.0.0.1 -p {port}"):
        wait_until(lambda: project.run(f"sleep 0.2; curl -s http://127.0.0.1:{port}/ || true"))
        for url, item in table.items():
            assert items_for(url) == [json.loads(item)]
        assert items_for(f"{SHOP}/product/2")

    assert [hit.path for hit in web.fetches].count(f"{SHOP}/robots.txt") == 1
    [gap] = web.gaps
    assert gap >= 2
