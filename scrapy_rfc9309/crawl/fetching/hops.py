"""One URL of a fetch: what came of asking for it, and which answer counts as the site's."""

import re
from base64 import b64encode, urlsafe_b64encode
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from scrapy import Request
from scrapy.http import Response
from scrapy.responsetypes import responsetypes

from scrapy_rfc9309.crawl.fetching import codings
from scrapy_rfc9309.crawl.fetching.cookies import Cookies
from scrapy_rfc9309.crawl.fetching.headers import challenge_in, header, is_failure
from scrapy_rfc9309.crawl.fetching.project_faults import ProjectFault
from scrapy_rfc9309.origins.record import NOT_THERE
from scrapy_rfc9309.robots import SIZE_LIMIT

# One byte past the limit tells the reader that the file was cut.
KEPT = SIZE_LIMIT + 1

# A middleware that rotates proxies gives one up at each try. A failure needs few, as we ask
# again later. An answer such as 403 would allow everything, so another route is worth more.
_TRIES_OF_A_FAILURE = 2
_TRIES_OF_A_BAN = 6
# Code that is not Scrapy's may queue or retry. By default this makes Scrapy's own 180 seconds.
_TIMEOUTS_FOR_OTHERS = 6
_USER_AGENT_LINE = re.compile(rb"user-agent[ \t]*:", re.IGNORECASE)


class Sent(NamedTuple):
    """What the download handler brought, before any middleware has seen it."""

    response: Response  # without its Content-Encoding
    damage: str | None  # why the body could not be decompressed
    is_stopped: bool  # by a signal handler of the project's, before all of it had come

    @classmethod
    def read(cls, response: Response, *, is_at_limit: bool) -> "Sent":
        """Scrapy's decompression cannot stop at a size, and fails before the status is seen."""
        headers, body, damage = response.headers, response.body, None
        is_whole = header(headers, b"Content-Length") == str(len(body))
        coding = header(headers, b"Content-Encoding")
        if coding:
            del headers[b"Content-Encoding"]
            try:
                body = codings.decode(body, coding, KEPT)
            except ValueError as error:
                damage = str(error)
            # A compressed stream marks its own end.
            is_whole = is_whole or body != response.body
            kind = responsetypes.from_args(headers=headers, url=response.url, body=body)
            response = kind(response.url, response.status, headers, body, response.flags)
        is_stopped = "download_stopped" in response.flags and not (is_whole or is_at_limit)
        return cls(response, damage, is_stopped)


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
        """Whether a middleware's request still asks for our URL: at a mirror, or of a service.

        Its meta cannot tell, as `request.replace` hands that to a request for a token too.
        """
        if request.url == self.url:
            return True
        ours, theirs = urlsplit(self.url), urlsplit(request.url)
        if theirs.path.endswith(ours.path):
            return True
        if theirs.netloc == ours.netloc:  # such as /login?next=/robots.txt
            return False
        headers = [header(request.headers, name) for name in request.headers if name != b"Referer"]
        text = unquote(" ".join([request.url, request.body.decode("latin-1"), *headers]))
        spellings = [unquote(ours.netloc + ours.path)]
        for encode in (b64encode, urlsafe_b64encode):
            spellings.append(encode(self.url.encode()).decode().rstrip("="))
        return any(spelling in text for spelling in spellings)

    def answer_that_counts(self, outcome: Response | Exception) -> Response | Exception:
        """`outcome` is what came out of the middlewares."""
        from_site = self.sent.response if self.sent else self.failure
        if self.replaced:
            return from_site or self.replaced
        if from_site is None:  # it never reached the wire: a middleware has downloaded it itself
            return outcome
        if isinstance(outcome, Response) and self._may_stand_in(outcome):
            return outcome
        return from_site

    def _may_stand_in(self, response: Response) -> bool:
        """A middleware may have got the file by another route, or have made a response up."""
        holds_rules = _USER_AGENT_LINE.search(response.body) is not None
        if self.sent is None:
            return holds_rules
        if self.rewritten_to or self.is_obeying:  # a service's answer may need unwrapping
            return True
        sent = self.sent.response
        if challenge_in(sent):
            return True
        has_sent_rules = sent.status < 300 and _USER_AGENT_LINE.search(sent.body) is not None
        return holds_rules and not has_sent_rules
