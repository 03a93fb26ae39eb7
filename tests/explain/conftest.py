import subprocess
from functools import partial

import pytest
from playwright.async_api import async_playwright, expect
from pytest_twisted import async_yield_fixture
from scrapy.utils.defer import deferred_from_coro

from tests.explain.helpers import COMMAND, Past, environment, run
from tests.support.chromium import QUIET_FLAGS, find_chromium

expect.set_options(timeout=20_000)


@pytest.fixture
def cli(tmp_path):
    """Runs the command in an empty folder."""
    return partial(run, tmp_path)


@pytest.fixture
def past(sqlite_url):
    return Past(sqlite_url)


@pytest.fixture
def stored(cli, past):
    """Runs the command on the store that `past` fills."""
    return lambda *arguments, **more: cli(*arguments, "--store", past.url, **more)


@pytest.fixture
def serve(tmp_path):
    """Starts `serve`, and gives its address. It must end cleanly, having logged nothing."""
    processes = []

    def start(*arguments, **env):
        process = subprocess.Popen(
            [*COMMAND, "serve", "--port", "0", *arguments],
            cwd=tmp_path,
            env=environment(XDG_DATA_HOME=str(tmp_path / "user-data"), **env),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        processes.append(process)
        return process.stdout.readline().removeprefix("Report: ").rstrip("/\n")

    yield start
    for process in processes:
        process.terminate()
    for process in processes:
        _, errors = process.communicate(timeout=30)
        assert (process.returncode, errors) == (0, "")


# Playwright's blocking API cannot share a thread with the reactor, so these use its async one.


@async_yield_fixture(scope="module")
async def browser():
    path = find_chromium()
    playwright = await deferred_from_coro(async_playwright().start())
    yield await deferred_from_coro(
        playwright.chromium.launch(executable_path=path, args=QUIET_FLAGS)
    )
    await deferred_from_coro(playwright.stop())


@async_yield_fixture()
async def page(browser, serve):  # closes before the server does
    """A page that fails the test if it throws, breaks its content policy or loads from outside."""
    faults = []

    def note_message(message):
        # The browser also logs each failed request, which some tests bring about.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    async def only_our_own(route):
        if route.request.url.startswith(("file:", "http://127.0.0.1:")):
            await route.continue_()
        else:
            faults.append(route.request.url)
            await route.abort()

    page = await deferred_from_coro(browser.new_page())
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", note_message)
    await deferred_from_coro(page.route("**/*", only_our_own))
    yield page
    await deferred_from_coro(page.close())
    assert faults == []


@pytest.fixture(params=["file", "live"])
def open_report(request, page, cli, serve, past, tmp_path):
    async def open_it():
        if request.param == "live":
            await page.goto(serve("--store", past.url))
        else:
            assert cli("report", "--html", "report.html", "--store", past.url).status == 0
            await page.goto((tmp_path / "report.html").as_uri())

    return open_it
