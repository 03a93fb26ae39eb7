"""A small web on loopback."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Site(ThreadingHTTPServer):
    """`robots` is the file's text, or a status. Every page links to `links`.

    `tags` has the meta tags of some pages, by path. With `rate`, it serves so many pages a second,
    and answers 429 to any more.
    """

    def __init__(self, robots, links, tags=None, rate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.robots, self.links, self.tags = robots, links, tags or {}
        self.rate, self.served_at, self.refused = rate, 0.0, 0
        self.lock = threading.Lock()
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.received = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def is_asked_too_fast(self):
        with self.lock:
            if self.rate and time.monotonic() < self.served_at + 1 / self.rate:
                self.refused += 1
                return True
            self.served_at = time.monotonic()
            return False


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        site.received.append((time.monotonic(), self.path))
        if self.path.startswith("/.well-known/"):
            self.answer(404, "text/plain", "")
        elif self.path != "/robots.txt" and site.is_asked_too_fast():
            self.answer(429, "text/plain", "")
        elif self.path != "/robots.txt":
            links = "".join(f'<a href="{link}">{link}</a>' for link in site.links)
            self.answer(200, "text/html", site.tags.get(self.path, "") + links)
        elif isinstance(site.robots, int):
            self.answer(site.robots, "text/plain", "")
        else:
            self.answer(200, "text/plain", site.robots)

    def answer(self, status, content_type, text):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        pass
