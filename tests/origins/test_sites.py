import re

import pytest

from scrapy_rfc9309.origins.sites import SiteRule, Sites
from scrapy_rfc9309.origins.urls import origin_of

KEYS = [
    *("*.example", "*.shop.example", "shop.example", "a.shop.example"),
    *("HTTPS://Shop.Example.:443/", "http://shop.example:8080", " Bücher.test. "),
    *("*.xn--caf-dma.test", "straße.test", "::1", "http://[0:0::2]:81", "127.0.0.1"),
]


@pytest.mark.parametrize(
    ("url", "entry"),
    [
        ("https://shop.example", "HTTPS://Shop.Example.:443/"),
        ("https://shop.example.", "HTTPS://Shop.Example.:443/"),
        ("http://shop.example.:8080", "http://shop.example:8080"),
        ("http://shop.example", "shop.example"),
        ("https://shop.example:8080", "shop.example"),
        ("http://A.shop.example", "a.shop.example"),
        ("http://b.a.shop.example.", "*.shop.example"),
        ("http://myshop.example", "*.example"),
        ("http://example", None),
        ("http://shop.example.test", None),
        ("http://xn--bcher-kva.test", "Bücher.test."),
        ("http://BÜCHER.test", "Bücher.test."),
        ("http://www.café.test", "*.xn--caf-dma.test"),
        ("http://café.test", None),
        ("http://straße.test", "straße.test"),
        ("http://xn--strae-oqa.test", "straße.test"),
        ("http://[::1]:8000", "::1"),
        ("http://[::2]:81", "http://[0:0::2]:81"),
        ("http://127.0.0.1:8000", "127.0.0.1"),
    ],
)
def test_the_most_specific_entry_wins_in_any_spelling(url, entry):
    for keys in (KEYS, KEYS[::-1]):
        rule = Sites.parse({key: {} for key in keys}).rule_for(origin_of(url))
        assert (rule and rule.entry) == entry


def test_an_entry_keeps_its_fields_and_no_entries_are_false():
    sites = Sites.parse({"a.example": {"obey": False, "delay": 0, "note": "contract 12"}})
    assert sites.rule_for("http://a.example") == SiteRule(
        "a.example", False, False, 0, "contract 12"
    )
    assert (bool(sites), bool(Sites.parse({}))) == (True, False)


@pytest.mark.parametrize(
    "key",
    [
        *("", "*", "*.", "*a.example", "a.*.example", ".a.example", "a..example", "a.example/x"),
        *("https://a.example/x", "https://*.a.example", "ftp://a.example", "a.example:81", 5),
        *("http://a.example:99999", "a.example,b.example", "a b", "*.10.0.0.1", "[1:2]", "a%b"),
    ],
)
def test_a_bad_key_is_named(key):
    with pytest.raises(ValueError, match=f"^entry {re.escape(repr(key))}: "):
        Sites.parse({key: {"block": True}})


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        (True, "must be a dict"),
        ({"blocked": True}, "'blocked' is unknown"),
        ({"obey": "false"}, "obey must be true or false"),
        ({"block": True, "obey": False}, "both blocks"),
        *(({"delay": bad}, "delay must be") for bad in (-1, "5", True, float("nan"), 10**400)),
        ({"note": 12}, "note must be text"),
    ],
)
def test_a_bad_value_is_named(value, problem):
    with pytest.raises(ValueError, match=f"^entry 'a.example': .*{problem}"):
        Sites.parse({"a.example": value})


def test_two_spellings_of_one_site_are_a_mistake():
    with pytest.raises(ValueError, match=r"'XN--BCHER-KVA.test.': .* same site as 'bücher.test'"):
        Sites.parse({"bücher.test": {}, "XN--BCHER-KVA.test.": {}})
