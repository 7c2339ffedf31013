"""Config values as people type them."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any

_VALUE = re.compile(r"""'[^']*'|"[^"]*"|\([^)]*\)|[^\s,;\[\]]+""")


def literal_or_text(text: str) -> Any:
    """A number, tuple or the like if Python reads it as one. Nothing is evaluated."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def grid_text(grid: Mapping[str, Sequence[Any]]) -> str:
    def shown(value: Any) -> str:
        return (
            value
            if isinstance(value, str) and value.isidentifier() and value == literal_or_text(value)
            else repr(value)
        )

    return "\n".join(f"{name}: {', '.join(map(shown, values))}" for name, values in grid.items())


def parse_grid(text: str) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for line in filter(str.strip, text.splitlines()):
        match = re.fullmatch(r"\s*([\w.]+)\s*[:=](.*)", line)
        if not match or match[1] in grid:
            raise ValueError(f"Give each axis one line, such as 'local_size: 64, 128'; got {line.strip()!r}.")
        grid[match[1]] = [literal_or_text(value) for value in _VALUE.findall(match[2])]
    return grid
