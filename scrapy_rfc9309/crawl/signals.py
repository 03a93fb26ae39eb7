"""Our signals. docs/reference.md lists their arguments."""

request_skipped = object()
origin_stopped = object()
origin_resumed = object()
robots_changed = object()
