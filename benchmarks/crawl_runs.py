"""What the benchmarks of whole crawls share: the two sides, running them, and the tables."""

import compileall
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from statistics import median

from protego import Protego

from benchmarks.corpus import real_files
from scrapy_rfc9309 import RobotsTxt

TURN = 0.02  # with 0.1 s, equal crawls differ several times as much
AGENT = "quillbot/1.0"
BUILT_IN = {
    "ROBOTSTXT_OBEY": True,
    "USER_AGENT": AGENT,
    "LOG_LEVEL": "ERROR",
    "HTTPPROXY_ENABLED": False,  # a proxy from the environment would take requests elsewhere
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
}
OURS = {**BUILT_IN, "ADDONS": {"scrapy_rfc9309.Addon": 100}}
HEAD = ["Work", "Ours", "Scrapy's", "Ratio", "Target"]


@cache
def usable_files(source: Path | None) -> list[bytes]:
    """Files over 2 KB under which both sides download every page. The first has no Crawl-delay."""
    url = "http://site.example/articles/1"
    files = [
        body
        for body in real_files(source)
        if len(body) > 2048
        and RobotsTxt.parse(body).check(url, AGENT).allowed
        and Protego.parse(body.decode("utf-8-sig", "ignore")).can_fetch(url, AGENT)
    ]
    undelayed = [body for body in files if not RobotsTxt.parse(body).pace(AGENT)]
    return [sorted(undelayed, key=len)[len(undelayed) // 2], *files]


@contextmanager
def _started(settings: dict, job: dict) -> Iterator[subprocess.Popen]:
    # Scrapy was compiled when it was installed, and an editable install is not.
    compileall.compile_dir(Path(__file__).parents[1] / "scrapy_rfc9309", quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        settings = {"RFC9309_STORE": f"sqlite:///{folder}/store.sqlite3", **settings}
        Path(folder, "job.json").write_text(json.dumps({"settings": settings, **job}))
        command = [sys.executable, Path(__file__).with_name("crawl_worker.py"), "job.json"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as worker:
            try:
                yield worker
            finally:
                worker.kill()


def _figures(worker: subprocess.Popen) -> dict:
    output = worker.communicate()[0]
    require(worker.returncode == 0, "A crawl failed with the exit status", worker.returncode)
    return json.loads(output)


def crawl_alone(settings: dict, **job: object) -> dict:
    with _started(settings, job) as worker:
        return _figures(worker)


def crawl_in_turns(sides: list[dict], **job: object) -> list[dict]:
    """Crawl once with each of the settings, and return the figures of each.

    A shared machine's speed drifts by more than the difference that is sought, so the crawls
    start together and take one core in short turns. Left to move, equal crawls differ by 3%.
    """
    core = max(os.sched_getaffinity(0))
    with ExitStack() as stack:
        workers = [stack.enter_context(_started(settings, job)) for settings in sides]
        for worker in workers:
            os.sched_setaffinity(worker.pid, {core})
        while len(running := [worker for worker in workers if worker.poll() is None]) > 1:
            for turn in running:
                for worker in running:
                    worker.send_signal(signal.SIGCONT if worker is turn else signal.SIGSTOP)
                time.sleep(TURN)
        for worker in running:
            worker.send_signal(signal.SIGCONT)
        return [_figures(worker) for worker in workers]


def require(condition: bool, fault: str, figures: object) -> None:
    if not condition:
        raise RuntimeError(f"{fault}: {figures}")


def against(target: float, *ratios: float) -> list[str]:
    """The last two cells of a row: the median of the rounds' ratios, and how the target fares."""
    spread = f" ({min(ratios):.3f} to {max(ratios):.3f})" if ratios[1:] else ""
    outcome = "met" if median(ratios) <= target else "MISSED"
    return [f"{median(ratios):.3f}{spread}", f"{target:g}: {outcome}"]
