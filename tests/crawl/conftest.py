import logging

import pytest
from scrapy.exceptions import IgnoreRequest

from tests.support.crawls import Worker


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _no_unexpected_tracebacks(caplog):
    """Scrapy logs what a handler or task raises and carries on, which would hide it."""
    caplog.set_level(logging.DEBUG, "scrapy_rfc9309")
    yield
    for record in caplog.get_records("call"):
        if record.exc_info and record.levelno >= logging.ERROR:
            error = record.exc_info[1]
            # Scrapy 2.14 logs a traceback for any file that a middleware refuses.
            if record.name == "scrapy.pipelines.media" and isinstance(
                error.__context__, IgnoreRequest
            ):
                continue
            assert "on purpose" in str(error), caplog.handler.format(record)


@pytest.fixture
def worker(tmp_path):
    workers = []

    def start(*args, **kwargs):
        workers.append(Worker(tmp_path, f"worker{len(workers)}", *args, **kwargs))
        return workers[-1]

    yield start
    for started in workers:
        started.process.kill()
        started.process.wait()


@pytest.fixture
def fleet(redis_server):
    """The settings of a worker in a scrapy-redis fleet."""
    return {
        "RFC9309_STORE": redis_server.url,
        "REDIS_URL": redis_server.url,
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        "SCHEDULER_PERSIST": True,
    }
