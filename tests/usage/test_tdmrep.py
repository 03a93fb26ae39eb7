"""TDMRep: the file, then the header, then the tag."""

import json

import pytest

from scrapy_rfc9309.robots import SIZE_LIMIT
from scrapy_rfc9309.usage.tdmrep import TdmRep
from scrapy_rfc9309.usage.values import Permissions

from .helpers import of_page, said

TERMS = "https://site.example/terms.json"
ENTRIES = [
    {"location": "/open/", "tdm-reservation": 0},
    {"location": "/open/closed/", "tdm-reservation": 1},
    {"location": "/*.pdf$", "tdm-reservation": 1, "tdm-policy": TERMS},
    {"location": "/café", "tdm-reservation": "1"},
    {"location": "/odd", "tdm-reservation": 2},
    {"location": "/o", "tdm-reservation": 1.0},
    {"location": "/open/", "tdm-reservation": 1},
]
FILE = TdmRep.parse(json.dumps(ENTRIES).encode("utf-8-sig"))


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://site.example/open/closed/a.pdf", True),
        ("/a.pdf", False),
        ("/a.pdf?x", None),
        ("/caf%C3%A9/menu", False),
        ("/odd", False),  # a malformed entry does not hide the next
        ("/other", False),
    ],
)
def test_the_first_location_that_matches_decides(url, allowed):
    assert said(FILE.permissions(url)).get("ai_train") is allowed


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"<html>",
        b"\xff\x00\xfe",
        b'{"location": "/", "tdm-reservation": 0}',
        b'[1, null, {"location": 1}, {"tdm-reservation": 0}, {"tdm-reservation": [1]}]',
        b'[{"location": "/", "tdm_reservation": 0}]',
        b'[{"location": "/", "tdm-reservation": false}]',
        b'[{"location": "https://site.example/", "tdm-reservation": 0}]',
        b'[{"location": "/", "tdm-reservation": 2}]',
        b"[" * 200_000,
        b'[{"location": "/", "tdm-reservation": 1}]' + b" " * SIZE_LIMIT,
    ],
    ids=lambda body: repr(body[:20]),
)
def test_a_malformed_or_huge_file_says_nothing_and_is_noted(body):
    assert TdmRep.parse(body).permissions("/") == Permissions(ignored=("tdmrep_json",))


@pytest.mark.parametrize(
    ("content", "elsewhere"),
    [
        ({"tdm_reservation": 1, "tdm_policy": TERMS}, False),
        ({"tdm-reservation": 1, "tdm-policy": TERMS}, False),
        ([{"tdmReservation": True, "tdmPolicy": TERMS}], False),
        ({"location": "/a/", "tdm-reservation": 1, "tdm-policy": TERMS}, None),
        ([{"Location": "a/", "TDM-Reservation ": " Yes", "TDM-Policy": TERMS}], None),
        ([{"location": "https://site.example/a", "tdm-reservation": 1, "tdm-policy": TERMS}], None),
    ],
)
def test_a_plain_refusal_counts_in_a_wrong_form(content, elsewhere):
    file = TdmRep.parse(json.dumps(content).encode())
    found = file.permissions("/a/b")
    assert (found.ai_train.allowed, found.tdm_policy, found.ignored) == (False, TERMS, ())
    assert said(file.permissions("/b")).get("ai_train") is elsewhere


def test_only_the_refusals_count_in_a_file_that_is_not_quite_json():
    file = TdmRep.parse(b"""// Our terms
        [{"location": "/open/", "tdm-reservation": 0},
         {"location": "/closed/", "tdm-reservation": 1,},]""")
    assert said(file.permissions("/closed/a")) == {"ai_train": False}
    assert file.permissions("/open/a") == Permissions(ignored=("tdmrep_json",))


@pytest.mark.parametrize(
    ("header", "tags", "allowed", "source"),
    [
        ([], [], False, "tdmrep.json"),
        (["0"], [], True, "tdm-reservation header"),
        (["2"], [], False, "tdmrep.json"),
        (["false"], [], False, "tdmrep.json"),
        (["0"], ["True"], False, "tdm-reservation meta tag"),
        (["0"], ["1"], False, "tdm-reservation meta tag"),
        (["1"], [" 0 "], True, "tdm-reservation meta tag"),
        (["1", "0"], [], False, "tdm-reservation header"),
    ],
)
def test_the_header_replaces_the_file_and_the_tag_replaces_both(header, tags, allowed, source):
    tags = [("TDM-Reservation", value) for value in tags]
    found = of_page({"tdm-reservation": header}, tags, tdmrep=FILE.permissions("/a.pdf"))
    assert (found.ai_train.allowed, found.ai_train.source) == (allowed, source)
    assert found.tdm_policy == TERMS


def test_the_policy_is_replaced_in_the_same_order():
    headers, tdmrep = {"tdm-policy": f"{TERMS}?header"}, FILE.permissions("/a.pdf")
    assert of_page(headers, tdmrep=tdmrep).tdm_policy == f"{TERMS}?header"
    assert of_page(headers, [("tdm-policy", f"{TERMS}?tag")]).tdm_policy == f"{TERMS}?tag"
