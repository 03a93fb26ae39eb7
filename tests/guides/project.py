"""A reader's Scrapy project, and the web that it crawls.

The web is one proxy on loopback, so the manual's `.example` URLs work as they are written.
"""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.guides.manual import Page, assert_shows
from tests.support.crawls import ROOT
from tests.support.web import reply

SHOP = "http://shop.example"
RULES = "User-agent: *\nDisallow: /private/\n"
BIN = Path(sys.executable).parent

_SETTINGS = """
SPIDER_MODULES = ["myproject.spiders"]
USER_AGENT = "owlbot/2.0"
TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = False
"""


def html(body):
    return reply(200, body, {"Content-Type": "text/html"})


def home_page(paths):
    return html("".join(f'<a class="product" href="{path}">A product</a>' for path in paths))


def products(count):
    return [f"/product/{number}" for number in range(count)]


class Project:
    """It starts with the README's two lines of settings."""

    def __init__(self, folder, web):
        self.folder = folder
        self.environment = {
            "PATH": f"{BIN}{os.pathsep}{os.defpath}",
            "PYTHONPATH": str(ROOT),
            "HOME": str(folder.parent / "home"),
            "TZ": "UTC",
            "COLUMNS": "200",
            "http_proxy": web.origin,
            "https_proxy": web.origin,
            "no_proxy": "127.0.0.1",
        }
        self.append("scrapy.cfg", "[settings]\ndefault = myproject.settings\n")
        self.append("myproject/__init__.py", "")
        self.append("myproject/spiders/__init__.py", "")
        self.add_settings(_SETTINGS + Page("README.md").block("python", "ADDONS"))

    def append(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(f"{text}\n")

    def add_settings(self, text):
        self.append("myproject/settings.py", text)

    def paste(self, *blocks):
        """Each block goes into the file that its first line names."""
        for code in blocks:
            self.append(re.match(r"# (\S+)\n", code)[1], code)

    def replace(self, name, old, new):
        path = self.folder / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def run(self, script, exits_with=(0,)):
        """What a shell prints for these commands, with their logs."""
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(done.stdout)
        assert done.returncode in exits_with
        return done.stdout

    def run_as_shown(self, console_block, exits_with=(0,)):
        command, _, shown = console_block.removeprefix("$ ").partition("\n")
        real = self.run(command, exits_with)
        assert_shows(shown, real)
        return real

    @contextlib.contextmanager
    def running(self, command, folder=None):
        """A program that runs until the block ends."""
        process = subprocess.Popen(
            ["sh", "-c", f"exec {command}"], cwd=folder or self.folder, env=self.environment
        )
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def count_items(self, name):
        return len((self.folder / name).read_text().splitlines())
