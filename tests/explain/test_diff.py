import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrapy_rfc9309.explain.report.diff import diff

FILES = st.lists(st.sampled_from(["User-agent: *", "Disallow: /", "", "a", "b", "c"]), max_size=30)


def changes(old, new):
    lines = (line for hunk in diff(old, new) for line in hunk)
    return [(line.sign, line.line, line.text) for line in lines if line.change != "same"]


def patched(old, found):
    removed = {number for sign, number, text in found if sign == "-" and old[number - 1] == text}
    lines = [text for number, text in enumerate(old, 1) if number not in removed]
    for sign, number, text in found:
        if sign == "+":
            lines.insert(number - 1, text)
    return lines


@settings(derandomize=True, max_examples=300, deadline=None)
@given(FILES, FILES)
def test_the_changes_turn_the_old_file_into_the_new(old, new):
    assert patched(old, changes(old, new)) == new
    assert bool(diff(old, new)) == (old != new)


@pytest.mark.parametrize("groups", [1, 370, 12_000])
def test_a_line_that_another_group_has_too_is_shown_as_added(groups):
    rest = [line for n in range(groups) for line in (f"User-agent: b{n}", "Disallow: /", "")]
    old = ["User-agent: *", "Allow: /a", *rest, "# 1"]
    new = ["User-agent: *", "Disallow: /", "Allow: /a", *rest, "# 2"]
    assert changes(old, new) == [
        ("+", 2, "Disallow: /"),
        ("-", len(old), "# 1"),
        ("+", len(new), "# 2"),
    ]


def test_a_file_that_is_reordered_throughout_is_shown_as_rewritten():
    old = [f"Allow: /{number}" for number in range(30_000)]
    assert patched(old, changes(old, old[::-1])) == old[::-1]


def test_distant_changes_are_apart_and_have_two_lines_around_them():
    old = [*"abcdefghijk"]
    hunks = diff(old, ["A", *old[1:-1]])
    assert ["".join(line.text for line in hunk) for hunk in hunks] == ["aAbc", "ijk"]
