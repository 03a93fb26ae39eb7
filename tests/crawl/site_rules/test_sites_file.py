import re
from pathlib import Path

import pytest

from scrapy_rfc9309.crawl.site_rules.setting import SiteRules
from tests.support.crawls import messages

FILE, ORIGIN = Path("sites.json"), "http://a.example"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_editors_save_it(encoding):
    FILE.write_text('\r\n{"a.example": {"note": "é"}}\r\n', encoding=encoding)
    assert SiteRules(FILE).rule_for(ORIGIN).note == "é"


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "cannot be read: No such file"),
        (b"", "is empty"),
        (b'{"a.example": {},}', "not valid JSON.* line 1"),
        pytest.param(b"[" * 100_000, "not valid JSON", id="deep"),
        (b'{"\xe9": {}}', "is not UTF-8"),
        (b'["a.example"]', "one object"),
        (b'{"a.example": {"block": true}, "a.example": {}}', "'a.example' is there twice"),
        (b'{"a.example": {"delay": 1, "delay": 2}}', "'delay' is there twice"),
        (b'{"http://jo:secret@a": {}, "http://jo:secret@a": {}}', "'http://a' is there twice"),
        (b'{\r\n"a.example": {\r\n  "block": True}}', "not valid JSON.* line 3 column 12"),
        (b'{"a.example": {"delay": -1}}', "'a.example': delay"),
    ],
)
def test_a_mistake_stops_the_start(content, problem):
    if content is not None:
        FILE.write_bytes(content)
    with pytest.raises(ValueError, match=rf"RFC9309_SITES \(.*sites.json\).*{problem}"):
        SiteRules(FILE)


def test_the_manuals_example_can_be_pasted():
    manual = (Path(__file__).parents[3] / "docs" / "control.md").read_text(encoding="utf-8")
    FILE.write_text(re.search(r"```json\n(\{\n.*?)```", manual, re.DOTALL)[1])
    assert SiteRules(FILE).rule_for("https://www.gone.example").block


def test_a_broken_file_keeps_the_last_good_rules_and_warns_once_each_time(caplog):
    FILE.write_text("{}")
    rules = SiteRules(FILE)
    assert (bool(rules), rules.reread()) == (True, False)
    for delay, damage in enumerate([lambda: FILE.write_text('{"a.exa'), FILE.unlink] * 2):
        FILE.write_text(f'{{"a.example": {{"delay": {delay}}}}}')
        assert [rules.reread(), rules.reread()] == [True, False]
        damage()
        assert [rules.reread(), rules.reread()] == [False, False]
        assert rules.rule_for(ORIGIN).delay == delay
        assert len(messages(caplog, "WARNING")) == delay + 1


def test_a_dict_never_changes_and_an_empty_one_is_not_in_use():
    rules = SiteRules({"a.example": {"block": True}})
    assert (rules.rule_for(ORIGIN).block, rules.reread(), bool(SiteRules({}))) == (
        True,
        False,
        False,
    )
