"""From what the user asks to sweep, to a list of configs."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from vkkit.framework.space import Grid, plain, with_tuples
from vkkit.framework.stage import Stage
from vkkit.tuning.results import Config

MAX_CONFIGS = 1_000_000
Where = Callable[[Config], Any]


def storable(value: Any) -> bool:
    """Whether it comes back from a sweep file as it went in."""
    if isinstance(value, tuple):
        return all(map(storable, value))
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, int | str | None)


def _value(key: str, value: Any) -> Any:
    value = tuple(map(plain, with_tuples(value))) if isinstance(value, list | tuple) else plain(value)
    if not storable(value):
        raise TypeError(
            f"The values of '{key}' must be finite numbers, strings, None or tuples of them; got {value!r}."
        )
    return value


def require_same_kind(stage: Stage, key: str, value: Any) -> None:
    """Refuses a word where the stage's own values are all numbers or flags, as a slip in typing gives."""
    examples = [one for axes in stage.search.grids.values() for one in axes.get(key, [])]
    if isinstance(value, str) and examples and all(isinstance(one, int | float) for one in examples):
        raise TypeError(f"{stage.name}: config '{key}' takes values such as {examples[0]}; got {value!r}.")


def _allowed(where: Where, config: Config) -> bool:
    try:
        return bool(where(dict(config)))
    except KeyError as error:
        raise ValueError(
            f"where= reads {error}, but is given {config}. It sees only the keys that are swept or fixed, "
            f"and each variant has its own. Use c.get({error}, ...), or sweep one variant."
        ) from error


def configs_of(stage: Stage, space: Grid | None, fixed: Mapping[str, Any] | None, where: Where | None) -> list[Config]:
    if not isinstance(space, Mapping | None) or not isinstance(fixed, Mapping | None):
        raise TypeError("space is a dict of lists, such as {'local_size': [64, 128]}, and config a dict of values.")
    if not (where is None or callable(where)):
        raise TypeError(f"where is a function of a config, such as lambda c: c['items'] <= 16; got {where!r}.")
    axes = {}
    for key, values in (space or {}).items():
        many = isinstance(values, Iterable) and not isinstance(values, str)
        axes[key] = values if isinstance(values, range) else list(values) if many else [values]
    if (size := math.prod(map(len, axes.values()))) > MAX_CONFIGS:
        raise ValueError(f"This space has {size:,} configs, but the limit is {MAX_CONFIGS:,}. Thin out its axes.")
    fixed = {key: _value(key, value) for key, value in (fixed or {}).items()}
    if both := fixed.keys() & axes.keys():
        raise ValueError(f"'{both.pop()}' is in both space and config. Sweep it or fix it.")
    if "variant" in fixed:
        axes = {"variant": [fixed.pop("variant")], **axes}
    if axes.keys() <= {"variant"}:
        points = [{key: _value(key, value) for key, value in one.items()} for one in stage.search.configs(axes)]
    else:
        points = stage.search.configs({key: [_value(key, value) for value in axes[key]] for key in axes})
    own = {key for key in fixed if "." not in key}  # leave out the variants that lack a fixed key
    points = [one for one in points if "variant" not in one or own <= {*stage.search.keys(one["variant"])}] or points
    configs = {tuple(config.items()): config for config in (point | fixed for point in points)}
    kept = [config for config in configs.values() if where is None or _allowed(where, config)]
    if not kept:
        raise ValueError(f"where= rules out all {len(configs):,} configs.")
    return kept
