"""Finding a class in Scrapy's component settings, whose keys are classes or any path to them."""

from collections.abc import Iterator
from typing import Any

from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object


def entries(components: BaseSettings) -> Iterator[tuple[Any, type, int | None]]:
    """Each key with its class and position."""
    for key, position in list(components.items()):
        try:
            component = load_object(key)
        except (ImportError, NameError, TypeError, ValueError):
            continue  # Scrapy reports it, unless it is switched off
        if isinstance(component, type):
            yield key, component, position


def is_enabled(settings: BaseSettings, name: str, cls: type) -> bool:
    positions = {found: position for _, found, position in entries(settings.getwithbase(name))}
    return any(issubclass(found, cls) and at is not None for found, at in positions.items())
