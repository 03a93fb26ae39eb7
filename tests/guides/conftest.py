import pytest

from tests.guides.manual import guide
from tests.guides.project import RULES, SHOP, Project, home_page, html, products


@pytest.fixture
def web(site):
    """A shop with three products, and a site that is down."""
    routes = {f"{SHOP}/": home_page(products(3)), "http://down.example/robots.txt": 503}
    return site(RULES, routes, page=html("<h1>Product 1</h1>"))


@pytest.fixture
def project(tmp_path, web):
    return Project(tmp_path / "myproject", web)


@pytest.fixture
def shop_project(project):
    """With the spider `shop`, for the guides that show none of their own."""
    project.paste(guide("rate-limited-shop").block("python"))
    return project
