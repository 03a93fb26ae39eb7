"""Generated statements, against slow and obvious readings of docs/usage.md."""

import json
import pickle
import re

from hypothesis import given
from hypothesis import strategies as st

from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.usage.tags import meta_tags, tags_may_hold
from scrapy_rfc9309.usage.tdmrep import TdmRep
from tests.robots import reference
from tests.robots.test_properties import joined, seeded

from .helpers import html_page, of_page, said

FIELD_OF = {"search": "search", "train-ai": "ai_train", "ai-use": "ai_input"}
patterns = st.builds("/{}{}".format, joined([*"aab/*"], 3), st.sampled_from(["", "", "$"]))
paths = joined([*"ab/"], 4).map("/{}".format)
statements = st.dictionaries(st.sampled_from(list(FIELD_OF)), st.sampled_from("yn"))
WORDS = ["noindex", "nofollow", "none", "noai", "all", "max-snippet: 5", "max-image-preview:none"]
JUNK = [*WORDS, *FIELD_OF, *'=,;: "(:%@?*1yn\xe9\0', "unavailable_after:", "1 Jan ", "2020-01-01"]
MARKUP = [*"<>\"'= /\n\0&", "<meta ", " a=", ' a=">"', " a='>'", "<!--", "-->", "<script>", "<p>"]
MARKUP += ["</html>"]


@seeded
@given(st.lists(st.tuples(st.just("") | patterns, statements), max_size=8), paths)
def test_content_usage_lines_equal_the_slow_reading(lines, path):
    body = "User-agent: *\n" + "".join(
        f"Content-Usage: {pattern} {', '.join(map('='.join, pairs.items()))}\n"
        for pattern, pairs in lines
    )
    matching = [line for line in lines if reference.matches(line[0], path)]
    expected = {}
    for pattern, pairs in matching:
        if len(pattern) == max(len(other) for other, _ in matching):
            for key, value in pairs.items():
                expected[FIELD_OF[key]] = expected.get(FIELD_OF[key], True) and value == "y"
    assert said(RobotsTxt.parse(body).permissions(path, "a")) == expected


@seeded
@given(st.lists(st.tuples(patterns, st.sampled_from([0, 1])), max_size=8), paths)
def test_tdmrep_equals_the_slow_reading(entries, path):
    body = json.dumps([{"location": where, "tdm-reservation": value} for where, value in entries])
    first = next((value == 0 for where, value in entries if reference.matches(where, path)), None)
    assert said(TdmRep.parse(body.encode()).permissions(path)).get("ai_train") is first


@seeded
@given(st.lists(st.sampled_from(WORDS), max_size=5))
def test_directives_mean_the_same_on_one_line_on_several_and_in_tags(words):
    each = {}
    for word in words:
        each |= said(of_page({"X-Robots-Tag": word}))
    assert said(of_page({"X-Robots-Tag": ", ".join(words).upper()})) == each
    assert said(of_page({"X-Robots-Tag": words[::-1]})) == each
    assert said(of_page(tags=[("robots", word) for word in words])) == each


@seeded
@given(
    st.tuples(
        joined(MARKUP, 3),
        st.sampled_from(["<meta", "<META", "<me\0ta"]),
        joined(MARKUP, 2),
        st.sampled_from([" name=robots content=", ' name="robots" content = "', " name=robots "]),
        joined(MARKUP, 2),
        st.sampled_from(["noai", "NoAI", "n&#111;ai", "n&#x6F&#97i", "no\0ai"]),
        joined(MARKUP, 2),
        st.sampled_from([">", '">', "'>", ""]),
    ).map("".join)
)
def test_no_page_is_passed_over_in_which_the_parser_finds_a_word(text):
    page = html_page(text)
    is_found = any("noai" in content.lower() for _, content in meta_tags(page, ["robots"])[0])
    assert tags_may_hold(page, re.compile("noai")) or not is_found


@seeded
@given(joined(JUNK, 10) | st.text())
def test_no_text_breaks_a_reader_or_undoes_a_refusal(text):
    robots = RobotsTxt.parse(f"User-agent: *\nContent-Signal: search=no\nContent-Usage: {text}")
    names = ["Content-Usage", "Content-Signal", "X-Robots-Tag", "tdm-reservation", "tdm-policy"]
    entry = {"location": f"/{text}", "tdm-reservation": 1, "tdm-policy": text}
    permissions = of_page(
        dict.fromkeys(names, text),
        [(name, text) for name in ["robots", *names]],
        robots=robots.permissions("/", "a"),
        tdmrep=TdmRep.parse(json.dumps([entry]).encode()).permissions(text),
    )
    assert not permissions.search.allowed
    assert pickle.loads(pickle.dumps(permissions)) == permissions
    assert all(finding.line >= 3 for finding in robots.findings)
