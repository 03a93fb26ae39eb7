"""The tests' Chromium: the one on PATH, without the requests that it makes of its own accord."""

import os
import shutil

import pytest

QUIET_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


def find_chromium():
    if not shutil.which("chromium"):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("needs chromium on PATH: apt-get install chromium")
    return shutil.which("chromium")
