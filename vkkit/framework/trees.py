"""Arguments and results as trees, so that calls, plans, checks and sweeps all see the same leaves.

Tuples, named tuples, lists, dicts and dataclasses are containers, to any depth. A list that holds no array, dict or
dataclass is a leaf: it is the data of one array.
"""

import dataclasses
import functools
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from vkkit.runtime.array import Array
from vkkit.runtime.image import Image

ON_DEVICE = Array, Image
ARRAYS = Array, Image, np.ndarray
Structure = tuple[type, Any, tuple[Any, ...]] | None  # a container's type, names and children; None for a leaf


def _find_container(kind: type) -> type | None:
    """Which of tuple, list and dict a type is taken apart as; `object` for a dataclass; None for a leaf."""
    if dataclasses.is_dataclass(kind):
        return object
    return next((base for base in (tuple, list, dict) if issubclass(kind, base)), None)


_container: Callable[[type], Any] = functools.lru_cache(1024)(_find_container)


def _is_data(values: Collection[Any]) -> bool:
    kinds = set(map(type, values))
    if any(issubclass(kind, ARRAYS) or _container(kind) in (dict, object) for kind in kinds):
        return False
    return not any(map(_container, kinds)) or all(_is_data(one) for one in values if _container(type(one)))


def parts(node: Any) -> tuple[tuple[Any, ...] | None, Collection[Any]] | None:
    """A container's names (None if it goes by position) and children. None for a leaf."""
    container = _container(type(node))
    if container is tuple:
        return getattr(node, "_fields", None), node
    if container is dict:
        return tuple(node), node.values()
    if container is object:  # with what __post_init__ has added
        fields = {one.name: getattr(node, one.name) for one in dataclasses.fields(node) if hasattr(node, one.name)}
        fields |= getattr(node, "__dict__", {})
        return tuple(fields), fields.values()
    return None if container is None or _is_data(node) else (None, node)


def flatten(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], Structure]:
    """The leaves in order, and a hashable structure from which `rebuild` makes such a tree again."""
    found: list[Any] = []
    return found, _flatten(tree, found, is_leaf, ())


def _flatten(node: Any, found: list[Any], is_leaf: Callable[[Any], bool] | None, above: tuple[int, ...]) -> Structure:
    opened = None if id(node) in above or (is_leaf and is_leaf(node)) else parts(node)  # one inside itself is a leaf
    if opened is None:
        found.append(node)
        return None
    children: list[Structure] = []
    for child in opened[1]:
        if _container(type(child)):
            children.append(_flatten(child, found, is_leaf, (*above, id(node))))
        else:
            found.append(child)
            children.append(None)
    return type(node), opened[0], tuple(children)


def rebuilds(kind: type) -> bool:
    """Whether `rebuild` keeps this type of container. Most subclasses of dict, list and tuple become plain ones."""
    return kind in (tuple, list, dict, OrderedDict) or hasattr(kind, "_fields") or _container(kind) is object


def rebuild(structure: Structure, new_leaves: Collection[Any]) -> Any:
    """A dataclass is filled in without its `__init__`, since its leaves may now be of another kind."""
    return _rebuild(structure, iter(new_leaves))


def _rebuild(structure: Structure, remaining: Iterator[Any]) -> Any:
    if structure is None:
        return next(remaining)
    kind, names, children = structure
    values = [_rebuild(child, remaining) if child else next(remaining) for child in children]
    container = _container(kind)
    if container is tuple:
        return tuple.__new__(kind if names else tuple, values)
    if container is list:
        return values
    if container is dict:
        return (OrderedDict if kind is OrderedDict else dict)(zip(names, values, strict=True))
    node: Any = object.__new__(kind)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(node, name, value)
    return node


def leaves(tree: Any, kind: Any = object) -> list[Any]:
    """Those that are instances of `kind`."""
    return [leaf for leaf in flatten(tree)[0] if isinstance(leaf, kind)]


def map_leaves(function: Callable[[Any], Any], tree: Any, kind: Any = ON_DEVICE) -> Any:
    """The tree with `function` applied to each leaf of that `kind`. A branch that has none is kept as it is."""
    found, structure = flatten(tree, is_leaf=lambda branch: not leaves(branch, kind))
    return rebuild(structure, [function(leaf) if isinstance(leaf, kind) else leaf for leaf in found])


def to_host(tree: Any) -> Any:
    """The same tree, with NumPy arrays in place of Arrays and images."""
    return map_leaves(lambda leaf: leaf.numpy(), tree)
