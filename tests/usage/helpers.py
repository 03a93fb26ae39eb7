from datetime import datetime, timezone

from scrapy.http import Headers, HtmlResponse

from scrapy_rfc9309.usage.page import page_permissions

NOW = datetime(2026, 6, 15, 12, tzinfo=timezone.utc).timestamp()
FIELDS = ("index", "follow", "search", "ai_train", "ai_input")


def said(permissions):
    """Whether each field that the site spoke of is allowed."""
    statements = {field: getattr(permissions, field) for field in FIELDS}
    return {field: bool(found) for field, found in statements.items() if found is not None}


def html_page(text):
    return HtmlResponse("https://site.example", body=text, encoding="utf-8")


def of_page(headers=None, tags=(), agent="Kitebot/2.0", **files):
    html = "".join(f"<meta name='{name}' content='{content}'>" for name, content in tags)
    page = html_page(f"<html><head>{html}</head><p>text") if tags else None
    return page_permissions(headers=Headers(headers), page=page, agent=agent, now=NOW, **files)
