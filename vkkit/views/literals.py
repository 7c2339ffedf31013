"""Config values as people type them."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any

from vkkit.tuning.results import Config, axes_of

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


def configs_text(configs: Sequence[Config]) -> str:
    """A grid for each variant, since one grid of all their values would have configs that none of them had."""
    variants = dict.fromkeys(config.get("variant") for config in configs)
    grids = [axes_of(config for config in configs if config.get("variant") == name) for name in variants]
    return "\n\n".join(map(grid_text, grids))


def parse_grids(text: str) -> list[dict[str, list[Any]]]:
    """Each `variant` line after the first starts another grid."""
    if not text.strip():
        raise ValueError("The grid is empty. Give each axis one line, such as 'local_size: 64, 128'.")
    grids: list[dict[str, list[Any]]] = [{}]
    for line in filter(str.strip, text.splitlines()):
        match = re.fullmatch(r"\s*([\w.]+)\s*[:=](.*)", line)
        if match and match[1] == "variant" and "variant" in grids[-1]:
            grids.append({})
        if not match or match[1] in grids[-1]:
            raise ValueError(f"Give each axis one line, such as 'local_size: 64, 128'; got {line.strip()!r}.")
        grids[-1][match[1]] = [literal_or_text(value) for value in _VALUE.findall(match[2])]
    return grids
