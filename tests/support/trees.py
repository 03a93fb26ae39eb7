"""Other Scrapys and earlier releases, as folders for a `Worker`'s `tree`."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path

import pytest
import scrapy


def unpack_release(commit, folder):
    command = ["git", "-C", Path(__file__).parents[2], "archive", commit, "scrapy_rfc9309"]
    archived = subprocess.run(command, capture_output=True)
    if archived.returncode:
        pytest.skip(f"needs a clone whose history has {commit}")
    with tarfile.open(fileobj=BytesIO(archived.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return folder


def run_in_release(tree, *arguments, check=True):
    """Python, with that release in the place of this one."""
    env = {**os.environ, "PYTHONPATH": str(tree), "COLUMNS": "500"}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=tree, env=env, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stderr
    return done


def scrapy_with_renamed(name, folder):
    """A copy of the installed Scrapy, in which `name` has another spelling everywhere."""
    copy = shutil.copytree(Path(scrapy.__file__).parent, folder / "scrapy")
    changes = 0
    for path in copy.rglob("*.py"):
        text, count = re.subn(rf"\b{name}\b", f"{name}_renamed", path.read_text("utf-8"))
        if count:
            path.write_text(text, "utf-8")
            changes += count
    assert changes, f"this Scrapy has no {name}"
    return folder
