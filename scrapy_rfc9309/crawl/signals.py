"""Our signals. docs/reference.md lists their arguments."""

request_skipped = object()
