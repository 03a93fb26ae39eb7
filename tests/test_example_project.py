import re
import shutil
import subprocess
import sys

import pytest

from tests.support.crawls import ROOT


@pytest.fixture
def run(tmp_path):
    project = shutil.copytree(ROOT / "example_project", tmp_path / "project")
    return lambda module: subprocess.check_output(
        [sys.executable, "-m", module], cwd=project, text=True
    )


@pytest.mark.slow
def test_the_demo_prints_each_skip_with_its_line_and_writes_a_report(run, tmp_path):
    output = re.sub(r"http://127\.0\.0\.1:\d+", "", run("demo.crawl"))
    before, _, limited = output.partition("answers 429")
    assert int(re.search(r"It served (\d+) requests", limited)[1]) >= 60
    assert "slows down to what it accepts" in limited
    assert not re.findall(r"(?m)^skipped ", limited)
    assert sorted(re.findall(r"(?m)^skipped  (.*)", before)) == [
        "/  /robots.txt is unreachable (HTTP 503)",
        "/art/sunrise  The site refuses this use of /art/sunrise: "
        'line 2 "Content-Usage: /art/ train-ai=n" (Content-Usage in robots.txt)',
        "/drafts/scoop  line 2 'Disallow: /drafts/' (last_good)",
        "/private/orders  line 6 'Disallow: /private/' (fresh)",
        "/shoes?sort=price  line 8 'Disallow: /*?sort=' (fresh)",
    ]
    received = output.partition("servers received")[2].partition("==")[0]
    assert set(re.findall(r"/\S*", received)) == {
        *("/robots.txt", "/", "/shoes", "/today", "/a", "/b", "/c"),
        *("/private/press-kit.html", "/private/anything-goes"),
    }
    assert "3 page(s) would be lost to rules" in output
    assert "4  , 1 s apart: at least 3 s" in output
    assert re.findall(r"(?m)^kept +(.*)", output) == ["/", "/about"]
    assert "Disallow: /private/" in (tmp_path / "project" / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.usefixtures("redis_server")  # for its skip
def test_the_fleet_fetches_once_and_keeps_the_delay(run):
    output = run("demo.fleet")
    received = re.findall(r"([\d.]+) s  (/.*)", output)
    assert [path for _, path in received].count("/robots.txt") == 1
    assert len(received) == 11
    assert float(received[-1][0]) >= 9
    assert "The fast site had all its 32 requests" in output
