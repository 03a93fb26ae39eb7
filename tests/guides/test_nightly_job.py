import zipfile

import pytest

from tests.guides.manual import assert_shows, guide
from tests.guides.project import BIN, SHOP
from tests.support.web import free_port, wait_until

pytestmark = pytest.mark.slow

GUIDE = guide("nightly-job")


def on_this_machine(text, project):
    places = {
        "/srv/venv/bin": BIN,
        "/srv/myproject": project.folder,
        "/srv/data": project.folder.parent,
    }
    for theirs, ours in places.items():
        text = text.replace(theirs, str(ours))
    return text


def cron_commands(containing, project):
    lines = on_this_machine(GUIDE.block("crontab", containing), project).splitlines()
    return [line.split(maxsplit=5)[5] for line in lines if line[0].isdigit()]


def test_the_cron_job_prints_only_on_a_bad_night(shop_project, web):
    shop_project.append("nightly.sh", on_this_machine(GUIDE.block("sh"), shop_project))
    [command] = cron_commands("nightly.sh", shop_project)
    as_cron = f"cd /; PATH=/usr/bin:/bin; {command}"
    assert shop_project.run(as_cron) == ""
    assert shop_project.count_items("products.jsonl") == 3

    web.routes[f"{SHOP}/product/1"] = 500
    assert_shows(GUIDE.block("text"), shop_project.run(as_cron, exits_with=[1]))
    shop_project.run_as_shown(GUIDE.block("console"))


def deploy(project, scrapyd_folder):
    eggs = scrapyd_folder / "eggs/myproject"
    eggs.mkdir(parents=True)
    with zipfile.ZipFile(eggs / "1.egg", "w") as egg:
        egg.writestr("EGG-INFO/PKG-INFO", "Metadata-Version: 2.1\nName: project\nVersion: 1.0\n")
        egg.writestr("EGG-INFO/entry_points.txt", "[scrapy]\nsettings = myproject.settings\n")
        for path in project.folder.rglob("*.py"):
            egg.write(path, path.relative_to(project.folder))


def test_the_check_of_a_scrapyd_job_prints_only_on_a_bad_night(shop_project, web, tmp_path):
    pytest.importorskip("scrapyd")
    shop_project.paste(on_this_machine(GUIDE.block("python"), shop_project))
    folder, port = tmp_path / "scrapyd", free_port()
    deploy(shop_project, folder)
    (folder / "scrapyd.conf").write_text(f"[scrapyd]\nhttp_port = {port}\npoll_interval = 0.1\n")
    schedule, check = cron_commands("schedule.json", shop_project)

    def has_finished(jobs):
        ask = f"curl -s http://127.0.0.1:{port}/daemonstatus.json || true"
        return f'"finished": {jobs}' in shop_project.run(f"sleep 0.2; {ask}")

    def night(number):
        shop_project.run(schedule.replace("6800", str(port)))
        wait_until(lambda: has_finished(number))
        return shop_project.run(f"cd /; {check}")

    with shop_project.running("scrapyd", folder):
        wait_until(lambda: has_finished(0))
        assert night(1) == ""
        assert len(web.pages) == 4
        web.routes[f"{SHOP}/product/1"] = 500
        assert_shows(GUIDE.block("text"), night(2))
