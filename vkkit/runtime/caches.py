"""Keeps a dict that serves as a cache from growing without end."""

from typing import Any, TypeVar

Value = TypeVar("Value")


def remember(cache: dict[Any, Value], key: Any, value: Value, limit: int) -> Value:
    """Stores and returns the value. The oldest entries make way, so that a lookup needs no bookkeeping."""
    cache[key] = value
    if len(cache) > limit:
        for oldest in list(cache)[:-limit]:
            cache.pop(oldest, None)
    return value
