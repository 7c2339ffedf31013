"""A stage's search space: which configs exist, and how partial ones are layered into a whole one."""

import functools
import itertools
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from vkkit.errors import suggestion

Config = dict[str, Any]
Grid = Mapping[str, Iterable[Any]]


def plain(value: Any) -> Any:
    """NumPy's scalars as Python's, so that configs compare, print and store alike."""
    return value.item() if isinstance(value, np.generic) else value


def with_tuples(value: Any) -> Any:
    """A config or value with tuples for lists, as JSON would not give it back."""
    if isinstance(value, dict):
        return {key: with_tuples(part) for key, part in value.items()}
    return tuple(map(with_tuples, value)) if isinstance(value, list | tuple) else value


def _axes(grid: Grid) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping):
        raise TypeError(f"A space is a dict of lists, such as {{'local_size': [64, 128]}}; got {grid!r}.")
    axes = {}
    for key, values in grid.items():
        single = isinstance(values, str) or not isinstance(values, Iterable)
        axes[key] = [plain(value) for value in ([values] if single else values)]
        if not axes[key]:
            raise ValueError(f"The axis '{key}' has no values.")
    return axes


def _product(axes: Mapping[str, list[Any]]) -> list[Config]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


class Space:
    """`grids` has each variant's grid, under None if there are no variants. Dotted keys belong to nested stages."""

    def __init__(self, stage: str, shared: Grid, variants: Mapping[str, Grid], default: Mapping[str, Any]) -> None:
        self._stage, self._default = stage, dict(default)
        axes = _axes(shared)
        own: dict[str, Grid] = {name: {} for name in axes.pop("variant", [])} | dict(variants)
        self.grids: dict[str | None, dict[str, list[Any]]] = {
            name: {"variant": [name], **axes, **_axes(grid)} for name, grid in own.items()
        } or {None: axes}

    def keys(self, variant: str | None) -> list[str]:
        return [*self.grids[variant], *self._default]

    def configs(self, space: Grid | None = None) -> list[Config]:
        """The points of a space. With none, or only variants, those of each variant's own grid."""
        axes = _axes({} if space is None else space)
        names = axes.pop("variant", None)
        for name in names or []:
            self._check_variant(name)
        if not axes:
            return [config for name in names or self.grids for config in _product(self.grids[name])]
        if names is None:
            self._variant([dict.fromkeys(axes)], 0)
            return _product(axes)
        self._check_keys(axes, names)
        grids = [{key: axes[key] for key in axes if "." in key or key in self.keys(name)} for name in names]
        return [{"variant": name, **point} for name, grid in zip(names, grids, strict=True) for point in _product(grid)]

    def accepts(self, config: Mapping[str, Any]) -> bool:
        try:
            self.resolve([], [config])
        except (TypeError, ValueError):
            return False
        return True

    def resolve(self, defaults: Sequence[Mapping[str, Any]], given: Sequence[Mapping[str, Any]]) -> Config:
        """One whole config; later layers win. A default counts only as far as it fits the chosen variant."""
        return self._layered(defaults, given) if defaults or given else dict(self._plain_default)

    @functools.cached_property
    def _plain_default(self) -> Config:
        return self._layered([], [])

    def _layered(self, defaults: Sequence[Mapping[str, Any]], given: Sequence[Mapping[str, Any]]) -> Config:
        layers = [self._default, *defaults, *given]
        variant = self._variant(layers, len(layers) - len(given))
        config = {key: values[0] for key, values in self.grids[variant].items() if "." not in key} | self._default
        for layer in layers:
            if layer.get("variant", variant) == variant:
                config |= {key: plain(value) for key, value in layer.items() if key in config or "." in key}
        if variant is not None:
            config["variant"] = variant
        for key in config.keys() & {key for layer in given for key in layer}:
            self._check_value(key, config[key], self.grids[variant].get(key) or [self._default.get(key)])
        return config

    def _variant(self, layers: Sequence[Mapping[str, Any]], first_given: int) -> str | None:
        """The variant that is asked for; else the preferred one among those that have all the given keys."""
        keys: list[str] = []
        for layer in reversed(layers[first_given:]):
            keys += layer
            if "variant" in layer and None not in self.grids:
                self._check_variant(layer["variant"])
                self._check_keys(keys, [layer["variant"]])
                return str(layer["variant"])
        preferred = [layer["variant"] for layer in reversed(layers[:first_given]) if "variant" in layer]
        self._check_keys(keys, list(self.grids))
        for name in [*preferred, *self.grids]:
            if all("." in key or key in self.keys(name) for key in keys):
                return name
        raise ValueError(f"No variant of {self._stage} has all of {', '.join(keys)}.")

    def _check_variant(self, name: Any) -> None:
        if not isinstance(name, str) or name not in self.grids:
            known = ", ".join(filter(None, self.grids)) or "none"
            raise ValueError(f"{self._stage} has no variant {name!r}. It has: {known}.")

    def _check_keys(self, keys: Iterable[str], variants: Sequence[str | None]) -> None:
        known = dict.fromkeys(key for name in variants for key in self.keys(name))
        for key in keys:
            if key not in known and "." not in str(key):
                which = f" ({variants[0]})" if len(variants) == 1 and variants[0] else ""
                listing = ", ".join(known) or "none; declare them with space="
                raise ValueError(
                    f"{self._stage}{which} has no config key {key!r}.{suggestion(key, known)} It has: {listing}."
                )

    def _check_value(self, key: str, value: Any, examples: list[Any]) -> None:
        """An axis of whole numbers takes others too, but no other kind of thing, and no zero unless it has one."""
        if all(type(example) is int for example in examples):
            if not isinstance(value, numbers.Integral):
                raise TypeError(f"{self._stage}: config '{key}' is a whole number; got {value!r}.")
            if int(value) < 1 <= min(examples):
                raise ValueError(f"{self._stage}: config '{key}' must be at least 1; got {value}.")


def pick(config: Mapping[str, Any], *keys: str) -> Config:
    """The part of a stage's config that one of its kernels has."""
    return {key: config[key] for key in keys}
