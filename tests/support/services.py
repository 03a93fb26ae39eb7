"""Loopback stand-ins for services that fetch a page for their caller."""

import json
from base64 import b64encode
from urllib.error import HTTPError
from urllib.parse import parse_qs, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

from tests.support.answers import as_browser_shows
from tests.support.web import reply

VIA = "X-Fetched-By-Service"


def _get(url):
    try:
        response = build_opener(ProxyHandler({})).open(Request(url, headers={VIA: "1"}))
    except HTTPError as error:
        response = error
    with response:
        return response, response.read()


def _posted(handler):
    return json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))


def zyte_api(calls):
    def answer(handler):
        calls.append(asked := _posted(handler))
        response, body = _get(asked["url"])
        result = {"url": response.url, "statusCode": response.status}
        if asked.get("httpResponseBody"):
            result["httpResponseBody"] = b64encode(body).decode()
        if asked.get("httpResponseHeaders"):
            headers = response.headers.items()
            result["httpResponseHeaders"] = [{"name": k, "value": v} for k, v in headers]
        if asked.get("browserHtml"):
            result["browserHtml"] = as_browser_shows(body.decode())
        reply(200, json.dumps(result), {"Content-Type": "application/json"})(handler)

    return answer


def splash(handler):
    _, body = _get(_posted(handler)["url"])
    reply(200, as_browser_shows(body.decode()), {"Content-Type": "text/html"})(handler)


def url_in_query(handler):
    response, body = _get(parse_qs(urlsplit(handler.path).query)["url"][0])
    reply(response.status, body)(handler)
