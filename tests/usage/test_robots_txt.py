"""Statements about use in robots.txt."""

import pickle

import pytest

from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.usage.values import Permissions, Statement, refusal

from .helpers import of_page, said

STATEMENTS = [
    ("Content-Usage", "train-ai=y, search=n", {"ai_train": True, "search": False}),
    ("Content-Usage", 'train-ai=y, train-ai, search=n, search="y"', {}),
    ("Content-Usage", "train-ai;allow=n, train-ai=y", {"ai_train": True}),
    ("Content-Usage", "ai-use=n;why=x, other=n", {"ai_input": False}),
    ("Content-Usage", "train-ai=yes, search=(y), ai-use=?1, ai-train=y", {}),
    ("Content-Usage", "train-ai=y, Search=y", {}),
    ("Content-Usage", "train-ai=y,", {}),
    # A refusal counts in a wrong form too.
    ("Content-Usage", "train-ai=no, search=y", {"ai_train": False, "search": True}),
    ("Content-Usage", 'ai-train=n, search="n"', {"ai_train": False, "search": False}),
    ("Content-Usage", "Train-AI = n, search=y,", {"ai_train": False}),
    ("Content-Usage", "search=y; train-ai=n", {"ai_train": False, "search": True}),
    ("Content-Signal", "ai_train=false, ai_input=yes", {"ai_train": False}),
    ("Content-Signal", "search=yes, ai-train=no", {"search": True, "ai_train": False}),
    ("Content-Signal", "AI-Input = No,Search=YES", {"ai_input": False, "search": True}),
    (
        "Content-Signal",
        "search=yes; ai-train=no use=reference",
        {"search": True, "ai_train": False},
    ),
    ("Content-Signal", "ai-train=yes, ai-train=no", {"ai_train": False}),
    ("Content-Signal", "ai-train=maybe, train-ai=yes", {}),
    ("Content-Signal", "Use = Immediate", {"search": False, "ai_train": False}),
    ("Content-Signal", "search=yes, use=immediate", {"search": True, "ai_train": False}),
    ("Content-Signal", "use=immediate, ai-train=yes", {"search": False, "ai_train": True}),
    ("Content-Signal", "use=immediate, use=reference", {}),
    ("Content-Usage", "use=immediate", {}),
]


def of_file(*lines, url="/", agent="kitebot"):
    return RobotsTxt.parse("\n".join(["User-agent: *", *lines])).permissions(url, agent)


@pytest.mark.parametrize(("name", "statement", "expected"), STATEMENTS)
def test_a_statement_means_the_same_in_the_file_and_in_a_header(name, statement, expected):
    assert said(of_file(f"{name}: {statement}")) == expected
    assert said(of_file(f"{name.lower()} :\t/a\xa0{statement} # c", url="/a")) == expected
    assert said(of_page({name: statement})) == expected


def test_a_statement_gives_its_source_text_and_line():
    assert of_file("Allow: /", " Content-Signal: ai-train=no # c") == Permissions(
        ai_train=Statement(False, "Content-Signal in robots.txt", "Content-Signal: ai-train=no", 3)
    )


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("/", {"ai_train": False, "search": False}),
        ("https://site.example/open/a", {"ai_train": True}),
        ("/x/../%6Fpen/a", {"ai_train": True}),
        ("/open/a.pdf", {"ai_train": False}),
        ("/open/a.pdf?x", {"ai_train": True}),
        ("/open/silent/a", {}),
        ("/open/broken/a", {"ai_train": True}),
        ("/loose/a", {"ai_train": False, "search": False, "ai_input": False}),
        ("/open/loose/a", {"ai_train": False}),
        ("/tie", {"ai_train": False, "search": True}),
        ("/café?to=a%2Fb", {"search": True}),
    ],
)
def test_the_longest_path_wins_and_among_equals_a_refusal(url, expected):
    statements = [
        "train-ai=n, search=n",
        "/open/ train-ai=y",
        "/open/*.pdf$ train-ai=n",
        "/open/silent/",
        "/open/broken/ train-ai==",
        "/tie train-ai=y, search=y",
        "/tie train-ai=n",
        "/loose/ AI-Use=n",
        "/open/loose/ train-ai=no",
        "/t*e train-ai=y",
        "/café?to=a/b search=y",
    ]
    for order in (statements, statements[::-1]):
        assert said(of_file(*(f"Content-Usage: {text}" for text in order), url=url)) == expected


def test_a_line_without_a_path_loses_to_the_shortest_path():
    assert of_file("Content-Signal: search=no", "Content-Signal: / search=yes").search.allowed


def test_each_scheme_settles_its_own_paths_and_then_a_refusal_wins():
    lines = ["Content-Signal: ai-train=no", "Content-Usage: /open/ train-ai=y"]
    assert of_file(*lines, url="/open/a").ai_train.line == 2


def test_groups_are_chosen_as_for_rules_and_a_statement_ends_a_run_of_names():
    robots = RobotsTxt.parse(
        "User-agent: *\nContent-Signal: search=yes\nAllow: /\n"
        "User-agent: a\nUser-agent: b\nContent-Usage: train-ai=y\n"
        "User-agent: c\nContent-Usage: train-ai=n\nDisallow: /x\n"
        "User-agent: d\nDisallow:\nUser-agent: *\nContent-Signal: ai-input=no\n"
    )
    assert said(robots.permissions("/", "z")) == {"search": True, "ai_input": False}
    assert said(robots.permissions("/", "A/1.0")) == {"ai_train": True}
    assert said(robots.permissions("/", "z", ["c"])) == {"ai_train": False}
    assert said(robots.permissions("/", "d")) == {}
    assert not robots.check("/x", "a")


@pytest.mark.parametrize(
    "body",
    [
        "Content-Signal: ai-train=yes\nUser-agent: *",
        "User-agent: *bot\nContent-Signal: ai-train=no",
        "User-agent: *\nContent-Usage: train-ai=é",
        "User-agent: *\nContent-Signal: ai-train=no" + ", a=b" * 2000,
    ],
    ids=["outside a group", "for nobody", "malformed", "too long"],
)
def test_a_line_that_cannot_be_used_says_nothing_and_is_noted(body):
    assert RobotsTxt.parse(body).permissions("/", "a") == Permissions(ignored=("robots_txt",))


@pytest.mark.parametrize("groups", ["", "User-agent: *\nAllow: /", "User-agent: a\nAllow: /"])
def test_above_the_groups_a_refusal_is_for_everyone_and_a_permission_for_nobody(groups):
    robots = RobotsTxt.parse(
        f"Content-Signal: search=yes, ai-train=no\nContent-Signal: /a ai-input=no\n{groups}"
    )
    assert said(robots.permissions("/", "a")) == {"ai_train": False}
    assert said(robots.permissions("/a", "a")) == {"ai_train": False, "ai_input": False}


def test_the_level_of_use_is_the_least_among_the_lines_that_decide():
    levels = ["use=reference", "/a use=full", "/b use=full", "/b use=immediate", "/c use=some"]
    lines = [f"Content-Signal: {text}" for text in levels]
    found = [of_file(*lines, url=url).use for url in ("/", "/a", "/b", "/c")]
    assert found == ["reference", "full", "immediate", None]
    assert of_file(lines[0]) == Permissions(use="reference")
    for header, least in [("use=full", "reference"), ("use=immediate", "immediate")]:
        assert of_page({"Content-Signal": header}, robots=of_file(lines[0])).use == least


OPT_OUT = """User-agent: *
Disallow: /private/
User-agent: kitebot
Allow: /
User-agent: otherbot
User-Agent: __Usage_AI-Training
Disallow: /articles/  # ours
Allow: /articles/press/
User-agent: __usage_ai-training
Disallow: /*.pdf$
"""


@pytest.mark.parametrize("agent", ["kitebot", "unnamedbot", "Mozilla/5.0"])
def test_the_training_group_speaks_to_every_crawler_and_only_of_training(agent):
    robots, source = RobotsTxt.parse(OPT_OUT), "__usage_ai-training in robots.txt"
    for path, statement in {
        "/articles/a": Statement(False, source, "Disallow: /articles/", 7),
        "/articles/press/a": Statement(True, source, "Allow: /articles/press/", 8),
        "/a.pdf": Statement(False, source, "Disallow: /*.pdf$", 10),
        "/private/a": None,
    }.items():
        assert robots.permissions(path, agent) == Permissions(ai_train=statement)
    assert robots.check("/articles/a", agent)


@pytest.mark.parametrize("name", ["__usage_ai_training", "__usage_ai-training2", "* # {}"])
def test_no_other_group_stands_in_for_the_training_group(name):
    body = f"User-agent: {name.format('__usage_ai-training')}\nDisallow: /"
    assert RobotsTxt.parse(body).permissions("/", "a") == Permissions()


@pytest.mark.parametrize(("signal", "rule", "line"), [("yes", "Disallow", 5), ("no", "Allow", 2)])
def test_between_the_training_group_and_another_scheme_a_refusal_wins(signal, rule, line):
    group = f"User-agent: __usage_ai-training\n{rule}: /"
    statement = of_file(f"Content-Signal: ai-train={signal}", "Allow: /", group).ai_train
    assert (statement.allowed, statement.line) == (False, line)


def test_a_statement_that_an_earlier_release_pickled_is_found():
    assert pickle.loads(b"cscrapy_rfc9309.usage.values\nStatement\n.") is Statement


def test_licenses_are_full_urls_from_anywhere_in_the_file():
    robots = RobotsTxt.parse(
        "License: https://site.example/l.xml\nUser-agent: b\nlicense: javascript:x\nLicense: /l"
    )
    assert robots.permissions("/", "a") == Permissions(licenses=("https://site.example/l.xml",))


def test_the_refusal_is_the_statement_against_one_of_the_purposes():
    yes, no = Statement(True, "a", "yes"), Statement(False, "b", "no")
    assert refusal(Permissions(search=yes, index=no), ["ai-train", "search"]) is no
    assert refusal(Permissions(ai_input=no), ["ai-input"]) is no
    assert refusal(Permissions(ai_train=no), ["ai-train"]) is no
    assert refusal(Permissions(ai_train=yes, index=no, follow=no), ["ai-train", "ai-input"]) is None
