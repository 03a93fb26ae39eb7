"""The grounds on which each request passed, for the spider to ask about afterwards.

They are kept beside the request and not in its meta, which follow-up requests copy.
"""

import time
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.http import HtmlResponse, Response, TextResponse, XmlResponse

from scrapy_rfc9309.origins.decision import Decision
from scrapy_rfc9309.origins.snapshot import Case
from scrapy_rfc9309.usage.tags import root_element
from scrapy_rfc9309.usage.values import NOTHING_SAID, Permissions

cases: WeakKeyDictionary[Request, Case] = WeakKeyDictionary()


def case_of(response: Response) -> Case | None:
    return None if response.request is None else cases.get(response.request)


def decision_of(response: Response) -> Decision | None:
    """The decision under which a page was fetched, or None if it was not checked."""
    case = case_of(response)
    return case.decide() if case else None


def permissions_of(response: Response) -> Permissions:
    """What the site says about using a page: in robots.txt, tdmrep.json, headers and tags."""
    if case := case_of(response):
        return permissions_in(response, case.agent, case)
    headers = response.request.headers if response.request else {}
    return permissions_in(response, (headers.get(b"User-Agent") or b"").decode("latin-1"), None)


def permissions_in(response: Response, agent: str, case: Case | None) -> Permissions:
    # Here, so that a crawl that does not ask loads none of the parsers.
    from scrapy_rfc9309.usage.page import page_permissions

    return page_permissions(
        robots=case.said_in_robots_txt() if case else NOTHING_SAID,
        tdmrep=case.said_in_tdmrep() if case else NOTHING_SAID,
        headers=response.headers,
        page=as_html(response),
        agent=agent,
        now=time.time(),
    )


def as_html(response: Response) -> HtmlResponse | None:
    """The response as a web page, if it is one. XHTML may come as XML, and a page with no type."""
    if isinstance(response, HtmlResponse):
        return response
    has_no_type = isinstance(response, TextResponse) and b"Content-Type" not in response.headers
    if (has_no_type or isinstance(response, XmlResponse)) and root_element(response.body) == "html":
        return response.replace(cls=HtmlResponse)
    return None
