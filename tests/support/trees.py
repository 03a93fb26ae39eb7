"""Other Scrapys, as folders for a `Worker`'s `tree`."""

import re
import shutil
import tarfile
from pathlib import Path

import scrapy

from tests.support.data import data_file


def unpack_previews(folder):
    with tarfile.open(data_file("scrapy-previews.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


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
