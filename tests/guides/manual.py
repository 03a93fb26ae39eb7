"""Reading the manual's code blocks, and comparing the output that it shows with real output."""

import re
import textwrap

from tests.support.crawls import ROOT

_BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
# What differs from run to run: a worker's name, a version's hash, and any number with its unit.
_VARYING = re.compile(r"on \S+:\d+|\b[0-9a-f]{7,}\b|\d[\d.,:]*( (s|min)\b)?")


class Page:
    def __init__(self, name):
        self.text = (ROOT / name).read_text(encoding="utf-8")

    def blocks(self, language):
        found = _BLOCK.findall(self.text)
        return [
            textwrap.dedent(code) for _, its_language, code in found if its_language == language
        ]

    def block(self, language, containing=""):
        [code] = [code for code in self.blocks(language) if containing in code]
        return code


def guide(name):
    return Page(f"docs/guides/{name}.md")


def assert_shows(shown, real):
    """Each line that the manual shows must be in the real output, apart from times and counts."""
    for line in shown.replace("…", "").splitlines():
        assert _shape(line) in _shape(real), f"The manual shows:\n{line}\nThe output is:\n{real}"


def _shape(text):
    return " ".join(_VARYING.sub("#", text).split())
