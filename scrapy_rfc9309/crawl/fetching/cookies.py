"""The cookies of one fetch. The crawl's own jars neither give nor get any."""

from http.cookiejar import DefaultCookiePolicy

from scrapy import Request
from scrapy.http import Response
from scrapy.http.cookies import CookieJar


class Cookies:
    def __init__(self) -> None:
        self._jar: CookieJar | None = None  # most fetches need none

    def take(self, response: Response, url: str) -> None:
        if b"Set-Cookie" not in response.headers:
            return
        if self._jar is None:
            as_browsers_do = DefaultCookiePolicy(
                strict_domain=True, strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain
            )
            self._jar = CookieJar(as_browsers_do)
        self._jar.extract_cookies(response, Request(url))

    def header_for(self, url: str) -> bytes | None:
        if self._jar is None:
            return None
        request = Request(url)
        self._jar.add_cookie_header(request)
        return request.headers.get(b"Cookie")
