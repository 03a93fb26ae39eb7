from tests.guides.manual import guide

GUIDE = guide("unit-testing")


def test_the_guides_tests_pass_without_a_request(project, web):
    project.paste(*GUIDE.blocks("python"))
    assert "2 passed" in project.run(GUIDE.block("sh"))
    assert web.hits == []
