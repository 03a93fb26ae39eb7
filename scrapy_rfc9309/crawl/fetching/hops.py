"""One URL of a fetch: what came of asking for it, and which answer counts as the site's."""

import re
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.responsetypes import responsetypes

from scrapy_rfc9309.crawl.fetching import codings
from scrapy_rfc9309.crawl.fetching.cookies import Cookies
from scrapy_rfc9309.crawl.fetching.headers import challenge_in, header, is_failure
from scrapy_rfc9309.crawl.fetching.project_faults import ProjectFault
from scrapy_rfc9309.origins.record import NOT_THERE
from scrapy_rfc9309.robots import SIZE_LIMIT, RobotsTxt

# In the meta of our request, and so of those that middlewares make from it.
OURS_KEY = "_rfc9309_ours"

# One byte past the limit tells the reader that the file was cut.
KEPT = SIZE_LIMIT + 1

# A middleware that rotates proxies gives one up at each try. A failure needs few, as we ask
# again later. An answer such as 403 would allow everything, so another route is worth more.
_TRIES_OF_A_FAILURE = 2
_TRIES_OF_A_BAN = 6
# Code that is not Scrapy's may queue or retry. By default this makes Scrapy's own 180 seconds.
_TIMEOUTS_FOR_OTHERS = 6
# A browser shows a text file in a `<pre>`.
_RECORD = re.compile(
    r"(?:^|<pre[^<>]*>)\s*(?:user-agent|(?:dis)?allow|sitemap|content-(?:usage|signal))\s*:",
    re.IGNORECASE,
)


class Sent(NamedTuple):
    """What the download handler brought, before any middleware has seen it."""

    response: Response  # without its Content-Encoding
    damage: str | None  # why the body could not be decompressed

    @classmethod
    def read(cls, response: Response) -> "Sent":
        """Scrapy's decompression cannot stop at a size, and fails before the status is seen."""
        headers, body, damage = response.headers, response.body, None
        coding = header(headers, b"Content-Encoding")
        if coding:
            del headers[b"Content-Encoding"]
            try:
                body = codings.decode(body, coding, KEPT)
            except ValueError as error:
                damage = str(error)
            kind = responsetypes.from_args(headers=headers, url=response.url, body=body)
            response = kind(response.url, response.status, headers, body, response.flags)
        return cls(response, damage)


@dataclass(slots=True)
class Hop:
    url: str
    timeout: float
    cookies: Cookies  # of the whole fetch
    at_home: bool  # on the origin first asked, which alone gets credentials
    is_obeying: bool  # it is checked and paced as a page is
    is_file: bool  # and no page

    # The last try. The project's middlewares may make several.
    tries: int = 0
    request: Request | None = None
    rewritten_to: str | None = None  # by a middleware, for a fetch service; it may hold a key
    proxy: str | None = None
    cookie_sent: bytes | None = None
    received: int = 0
    sent: Sent | None = None
    failure: Exception | None = None  # why nothing was sent

    # What the project's middlewares did.
    replacements: int = 0
    replaced: ProjectFault | None = None  # set while the request under way is for something else
    stand_in: tuple[str, str] | None = None  # who rewrote or answered it: middleware and method

    @property
    def patience(self) -> float:
        """The seconds that a middleware, or another package's download handler, may take."""
        return self.timeout * _TIMEOUTS_FOR_OTHERS

    @property
    def has_failed(self) -> bool:
        return self.sent is None or is_failure(self.sent.response)

    @property
    def may_try_again(self) -> bool:
        is_missing = self.sent is not None and self.sent.response.status in NOT_THERE
        most = _TRIES_OF_A_FAILURE if self.has_failed or is_missing else _TRIES_OF_A_BAN
        return self.tries < most

    @property
    def is_worth_asking_with_cookie(self) -> bool:
        """Some sites answer with an error until their cookie comes back, as it does with pages."""
        if self.sent is None or self.tries != 1 or not self.is_file:
            return False
        response = self.sent.response
        if response.status < 400 or response.status in NOT_THERE:
            return False
        if b"Retry-After" in response.headers or challenge_in(response):
            return False
        return self.cookies.header_for(self.url) != self.cookie_sent

    def is_asked_for_by(self, request: Request) -> bool:
        """Whether a middleware's request is still ours, if only sent to a mirror or a service."""
        if request.url == self.url:
            return True
        ours, theirs = urlsplit(self.url), urlsplit(request.url)
        if theirs.netloc == ours.netloc:  # where /login?next=/robots.txt is another page
            return theirs.path.endswith(ours.path)
        return OURS_KEY in request.meta and request.callback in (None, NO_CALLBACK)

    def answer_that_counts(self, outcome: Response | Exception) -> Response | Exception:
        """`outcome` is what came out of the middlewares."""
        sent = self.sent.response if self.sent else None
        if isinstance(outcome, Response) and self._may_stand_in(outcome, sent):
            return outcome
        return sent or self.failure or self.replaced or outcome

    def _may_stand_in(self, response: Response, sent: Response | None) -> bool:
        """A middleware may have got the file by another route, or have made a response up."""
        if not (self.replaced or self.failure):
            if sent is None or self.rewritten_to or challenge_in(sent) or not self.is_file:
                return True  # nothing better has come from the site
            if response.body == sent.body:
                return False
        has_sent_file = sent is not None and sent.status < 300 and self.reads_as_file(sent.body)
        return self.reads_as_file(response.body) and not has_sent_file

    def is_straight_from_site(self, response: Response) -> bool:
        if self.sent is None or self.rewritten_to:
            return False
        return self.sent.response.body == response.body

    def reads_as_file(self, body: bytes) -> bool:
        if self.is_obeying:  # tdmrep.json
            return b'"tdm-reservation"' in body or body.strip() == b"[]"
        lines = [line.strip() for line in RobotsTxt.parse(body[:KEPT]).lines if line.strip()]
        is_all_comments = bool(lines) and all(line.startswith("#") for line in lines)
        return is_all_comments or any(map(_RECORD.search, lines))
