"""Why a download failed, in terms that are the same for every download handler."""

import errno
import os
import socket
import ssl
from collections.abc import Iterator
from traceback import walk_tb

from OpenSSL import SSL
from scrapy.exceptions import IgnoreRequest
from twisted.internet import error as twisted
from twisted.python.failure import Failure

from scrapy_rfc9309.origins.record import Trouble
from scrapy_rfc9309.origins.urls import scrub_credentials

# By name, where the class comes from an optional package or is not in every version of Scrapy.
# The first kind that any exception in the chain has, wins.
_KINDS: dict[Trouble, tuple[tuple[type[BaseException], ...], set[str]]] = {
    "proxy": ((), {"TunnelError", "ProxyError", "ClientHttpProxyError"}),
    "timeout": ((TimeoutError, twisted.TimeoutError), {"DownloadTimeoutError", "Timeout"}),
    "tls": ((SSL.Error, ssl.SSLError), {"SSLError", "VerificationError"}),
    "dns": ((socket.gaierror, twisted.DNSLookupError), {"CannotResolveHostError"}),
    "refused": ((ConnectionRefusedError, twisted.ConnectionRefusedError), set()),
    "reset": (
        (ConnectionError, twisted.ConnectionClosed),
        {"DownloadFailedError", "ResponseFailed", "ResponseDataLossError"},
    ),
}


def trouble_of(error: BaseException, *, direct: bool) -> Trouble:
    """`direct` says that the request went to the site itself, with no proxy or service between."""
    chain = list(_chain(error))
    names = {type(link).__name__ for link in chain}
    for kind, (classes, class_names) in _KINDS.items():
        if names & class_names or any(isinstance(link, classes) for link in chain):
            # Another package's handler may have been calling an API of its own.
            built_in = type(error).__module__.startswith(("scrapy.", "twisted."))
            return "proxy" if kind in ("dns", "refused") and not (direct and built_in) else kind
    return "other"


def is_short_of_files(error: BaseException) -> bool:
    """Whether this process could open no more files or sockets."""
    # Twisted keeps only the text of the system's error.
    texts = os.strerror(errno.EMFILE), os.strerror(errno.ENFILE)
    if any(text in str(link) for link in _chain(error) for text in texts):
        return True
    if trouble_of(error, direct=True) != "dns":
        return False
    try:  # a resolver that is short of files just says that it does not know the name
        socket.socket().close()
    except OSError as shortage:
        return shortage.errno in (errno.EMFILE, errno.ENFILE)
    return False


def is_cut_by_crawl(error: Exception) -> bool:
    """Whether the site was answering, and DOWNLOAD_MAXSIZE or a signal's handler stopped it."""
    return type(error).__name__ in ("DownloadCancelledError", "CancelledError", "StopDownload")


def is_our_fault(error: BaseException) -> bool:
    """Whether our own code raised it by mistake, rather than the network or the user's code."""
    *_, (frame, _) = walk_tb(error.__traceback__)
    is_ours = frame.f_globals.get("__name__", "").startswith("scrapy_rfc9309.")
    is_a_bug = isinstance(error, AssertionError | AttributeError | LookupError | TypeError)
    return is_ours and is_a_bug


def describe(error: BaseException, service_url: str | None) -> str:
    """One line to store and show. The URL of a fetch service is left out, as it may hold a key."""
    if isinstance(error, IgnoreRequest):
        return scrub_credentials(str(error))[:300] or "a downloader middleware dropped the request"
    # Twisted wraps a reset or a TLS error in a list of failures, whose text says little.
    while reasons := _reasons(error.__cause__ or error):
        error = reasons[0]
    kind = "TLS failure" if isinstance(error, SSL.Error) else type(error).__name__
    # Playwright adds a log of its calls on further lines.
    text = f"{kind}: {error}".partition("\n")[0].removesuffix(": ")
    if service_url:
        text = text.replace(service_url, "it through the fetch service")
    return scrub_credentials(text)[:300]


def _chain(error: BaseException) -> Iterator[BaseException]:
    """The exception, and all that it was raised from or wraps."""
    seen, left = set(), [error]
    while left:
        link = left.pop()
        # Asyncio raises these while it waits for the peer, so they turn up in any failure.
        if id(link) not in seen and not isinstance(link, ssl.SSLWantReadError):
            seen.add(id(link))
            yield link
            left += filter(None, [link.__cause__ or link.__context__, *_reasons(link)])
            left += getattr(link, "exceptions", ())


def _reasons(error: BaseException) -> list[BaseException]:
    # The HTTP/2 handler lists bare exceptions too, and failures that hold only a string.
    values = [r.value if isinstance(r, Failure) else r for r in getattr(error, "reasons", ())]
    return [v if isinstance(v, BaseException) else ConnectionError(v) for v in values]
