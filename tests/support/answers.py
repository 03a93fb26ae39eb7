"""Ways in which real sites serve a robots.txt."""

import html
import threading
import time
import zlib

from tests.support.web import in_turn, reply, respond


def raw_deflate(text):
    stream = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    return stream.compress(text.encode()) + stream.flush()


def as_browser_shows(text):
    head = '<head><meta name="color-scheme" content="light dark"></head>'
    pre = f'<pre style="white-space: pre-wrap;">{html.escape(text)}</pre>'
    return f"<html>{head}<body>{pre}</body></html>"


def refresh(url, delay=0):
    page = f'<html><head><meta http-equiv="Refresh" content="{delay}; URL={url}"></head></html>'
    return reply(200, page, {"Content-Type": "text/html"})


def only_if(condition, answer, otherwise):
    return lambda handler: respond(handler, answer if condition(handler.headers) else otherwise)


def behind_cookie(answer):
    ask = reply(302, headers={"Location": "/robots.txt", "Set-Cookie": "seen=1; Path=/"})
    return only_if(lambda headers: "seen=1" in headers.get("Cookie", ""), answer, ask)


def behind_login(answer):
    """For jo, with the password `secret`."""
    return only_if(lambda headers: headers["Authorization"] == "Basic am86c2VjcmV0", answer, 401)


def challenge(status=403):
    """Cloudflare's."""
    return reply(status, "<html>Just a moment...</html>", {"cf-mitigated": "challenge"})


def waf_challenge(status=202, action="challenge"):
    """AWS WAF's: a 202 for a challenge, and a 405 for a captcha."""
    return reply(status, headers={"x-amzn-waf-action": action})


def too_many(retry_after, status=429):
    return reply(status, headers={"Retry-After": retry_after})


def pause_once():
    return in_turn(reply(429, headers={"Retry-After": 1}, delay=0.3), "page")


def limiter(rate, burst, refusal=429):
    """A token bucket: `rate` pages a second, and `burst` at once."""
    lock, bucket = threading.Lock(), {"tokens": burst, "at": time.monotonic()}

    def answer(handler):
        with lock:
            now = time.monotonic()
            tokens = min(burst, bucket["tokens"] + (now - bucket["at"]) * rate)
            bucket.update(tokens=tokens - (tokens >= 1), at=now)
        respond(handler, "page" if tokens >= 1 else refusal)

    return answer
