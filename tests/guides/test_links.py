"""Every relative link in the manual leads to a file, and to a heading if it names one."""

import re

import pytest

from tests.support.crawls import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_resolve(page):
    links = [link for link in re.findall(r"\]\(([^)]+)\)", prose_of(page)) if "://" not in link]
    assert [link for link in links if not resolves(link, page)] == []


def test_the_readme_leads_to_every_page():
    readme = prose_of(ROOT / "README.md")
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []
