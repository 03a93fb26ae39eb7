import pytest
import redis

from tests.guides.manual import assert_shows, guide

GUIDE = guide("feeding-from-a-queue")


@pytest.mark.slow
def test_healthy_sites_go_on_and_the_urls_of_one_that_is_down_come_back(project, web, redis_server):
    project.paste(*GUIDE.blocks("python"))
    project.replace("myproject/spiders/feed.py", "redis://127.0.0.1:6379/0", redis_server.url)
    project.replace("myproject/settings.py", "HOLD_TIMEOUT = 60", "HOLD_TIMEOUT = 5")
    down = [f"http://down.example/{number}" for number in range(50)]
    healthy = [f"http://shop.example/{number}" for number in range(50)]
    with redis.Redis.from_url(redis_server.url, decode_responses=True) as queue:
        queue.rpush("urls", *down, *healthy)
        log = project.run(GUIDE.block("sh"))
        assert sorted(queue.lrange("urls:later", 0, -1)) == sorted(down)

    assert sorted(web.pages) == sorted(healthy)
    assert log.rindex("Crawled (200) <GET http://shop.example/") < log.index("Giving up")
    assert_shows(GUIDE.block("text"), log)
