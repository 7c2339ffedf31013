"""`@stage`: gives a function of Arrays a search space, tuned defaults and a reference to be checked against."""

import functools
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from inspect import BoundArguments
from typing import Any, Generic, TypeVar

import numpy as np

import vkkit
from vkkit.framework import checking, tuned
from vkkit.framework.space import Config, Grid, Space
from vkkit.runtime.array import Array, asarray, received
from vkkit.runtime.execute import context as stream
from vkkit.runtime.vulkan import selection
from vkkit.runtime.vulkan.device import Device

Result = TypeVar("Result")
Prepare = Callable[[dict[str, Any]], None]
Prefer = Callable[[Device, Mapping[str, Any]], Config | list[Config]]


@dataclass
class _Dotted:
    """The running stage's dotted keys, for the stages that it calls."""

    config: Config
    called: set[str] = field(default_factory=set)


_dotted: ContextVar[_Dotted | None] = ContextVar("dotted", default=None)


def uploads(*names: str) -> Prepare:
    """A `prepare` that puts these arguments on the device; with no names, all that look like arrays."""

    def prepare(arguments: dict[str, Any]) -> None:
        for name in names or [name for name, value in arguments.items() if _looks_like_array(value)]:
            arguments[name] = asarray(arguments[name])

    return prepare


def _looks_like_array(value: Any) -> bool:
    return isinstance(value, list | range) or (hasattr(value, "__array__") and not isinstance(value, np.generic))


def arrays_in(value: Any) -> Iterator[Array]:
    """The Arrays in a value, or in its tuples, lists and dicts."""
    if isinstance(value, Array):
        yield value
    elif isinstance(value, tuple | dict) or checking.is_list_of_arrays(value):
        for part in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(part)


class Stage(Generic[Result]):
    """See `stage`. `space` is the default grid, and `variants` has each variant's."""

    def __init__(
        self,
        function: Callable[..., Result],
        space: Space,
        reference: Callable[..., Any] | None,
        check: Callable[..., Any] | None,
        prepare: Prepare,
        prefer: Prefer | None,
        family: str | None,
    ) -> None:
        functools.update_wrapper(self, function)
        self.function, self.name, self.reference, self.search = function, function.__name__, reference, space
        # What its tuned defaults are stored under. A user's own `scan` must not take the place of vkkit's.
        namesake = self.name in vkkit.__all__ and not str(function.__module__).startswith("vkkit.")
        self.key = f"{self.name} (own)" if namesake else self.name
        self.space = next(iter(space.grids.values()))
        self.variants = {name: grid for name, grid in space.grids.items() if name is not None}
        self._check, self._prepare, self._prefer, self._family = check, prepare, prefer, family
        parameters = dict(inspect.signature(function).parameters)
        if parameters.pop("config", None) is None:
            raise TypeError(f"A stage takes its config by keyword: def {self.name}(..., *, config).")
        self._signature = inspect.Signature(list(parameters.values()))
        optional = inspect.Parameter("config", inspect.Parameter.KEYWORD_ONLY, default=None)
        shown = sorted([*parameters.values(), optional], key=lambda parameter: parameter.kind)
        self.__signature__ = inspect.Signature([one.replace(annotation=one.empty) for one in shown])  # for help()

    def __repr__(self) -> str:
        variants = f", variants {', '.join(self.variants)}" if self.variants else ""
        return f"<Stage {self.name}({', '.join(self._signature.parameters)}){variants}>"

    def __call__(self, *args: Any, config: Mapping[str, Any] | None = None, **kwargs: Any) -> Result:
        return self.run(self.bind(*args, **kwargs), config)

    def bind(self, *args: Any, **kwargs: Any) -> BoundArguments:
        """The call's arguments, with its arrays on the device."""
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}({', '.join(self._signature.parameters)}): {error}") from None
        bound.apply_defaults()
        copy_context().run(self._upload, bound)
        return bound

    def _upload(self, bound: BoundArguments) -> None:
        with selection.using(self.device(bound)):
            bound.arguments.update({name: received(value) for name, value in bound.arguments.items()})
            self._prepare(bound.arguments)

    def device(self, bound: BoundArguments) -> Device:
        return selection.device_of([array.device for array in arrays_in(bound.arguments)])

    def problem(self, bound: BoundArguments) -> tuned.Problem:
        arrays = list(arrays_in(bound.arguments))
        size = max((math.prod(array.full_shape) for array in arrays), default=0)
        dtypes = tuple(_dtype_name(array.dtype) for array in arrays)
        return tuned.Problem(self.device(bound).name, self.key, dtypes, max(size.bit_length() - 1, 0))

    def resolve(self, bound: BoundArguments, *given: Mapping[str, Any] | None) -> Config:
        """The whole config of a call: what is given, over what was applied, over what vkkit ships."""
        for config in given:
            if not isinstance(config, Mapping | None):
                raise TypeError(f"{self.name}: config is a dict, such as sweep.best; got {config!r}.")
        device, problem = self.device(bound), self.problem(bound)
        widest = max((array.dtype.itemsize for array in arrays_in(bound.arguments)), default=0)
        defaults = list(tuned.shipped(self._family, device, problem, widest)) if self._family else []
        if self._prefer:
            preferred = self._prefer(device, bound.arguments)
            defaults += preferred if isinstance(preferred, list) else [preferred]
        applied = tuned.applied().get(problem)
        if applied and self.search.accepts(applied):  # the stage may have been rewritten since
            defaults.append(applied)
        return self.search.resolve(defaults, [config for config in given if config])

    def run(self, bound: BoundArguments, config: Mapping[str, Any] | None) -> Result:
        # In a context of its own, so that a Ctrl-C at any point cannot leave its batch open for later calls.
        return copy_context().run(self._run, bound, config)

    def _run(self, bound: BoundArguments, config: Mapping[str, Any] | None) -> Result:
        inherited = self._inherited()
        whole = self.resolve(bound, config, inherited)
        own = {key: value for key, value in whole.items() if "." not in key}
        dotted = _Dotted({key: value for key, value in whole.items() if "." in key})
        _dotted.set(dotted)
        with stream.batched(self.name), selection.using(self.device(bound)):
            result = self.function(*bound.args, **bound.kwargs, config=own)
        has_work = all(array.nbytes for array in arrays_in(bound.arguments))
        for key in {**(config or {}), **inherited}:
            if "." in key and key.partition(".")[0] not in dotted.called and has_work:
                called = ", ".join(sorted(dotted.called)) or "none"
                raise ValueError(f"{self.name}: config '{key}' reaches no stage. The stages that it called: {called}.")
        return result

    def _inherited(self) -> Config:
        outer = _dotted.get()
        if outer is None:
            return {}
        names = {self.name, self._family or self.name}
        outer.called |= names
        return {key.partition(".")[2]: value for key, value in outer.config.items() if key.partition(".")[0] in names}

    def expected(self, bound: BoundArguments) -> tuple[Any, dict[str, Any]]:
        """What the reference gives, and the arguments as it saw them. Call it before the stage can change them."""
        host = BoundArguments(self._signature, checking.to_host(bound.arguments))
        return (self.reference(*host.args, **host.kwargs) if self.reference else None), dict(host.arguments)

    @property
    def checkable(self) -> bool:
        return self._check is not None

    def verify(self, result: Result, expected: Any, arguments: Mapping[str, Any]) -> None:
        """Raises an AssertionError, usually a `Mismatch`, unless the result is right."""
        if self._check is None:
            raise TypeError(f"{self.name} cannot be checked. Give @vkkit.stage a reference= or a check=.")
        wanted = inspect.signature(self._check).parameters
        extras = {name: arguments[name] for name in list(wanted)[2:] if name in arguments}
        verdict = self._check(checking.to_host(result), expected, **extras)
        if verdict is not None and not np.all(verdict):
            raise checking.Mismatch(f"The check of {self.name} returned False.")


_dtype_name = functools.cache(str)  # NumPy takes microseconds to name a type


def stage(
    *,
    space: Grid | None = None,
    variants: Mapping[str, Grid] | None = None,
    default: Mapping[str, Any] | None = None,
    reference: Callable[..., Any] | None = None,
    check: Callable[..., Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    prepare: Prepare | None = None,
    prefer: Prefer | None = None,
    family: str | None = None,
) -> Callable[[Callable[..., Result]], Stage[Result]]:
    """Makes `def mine(x, *, config)` a stage, which can be checked, tuned, traced and recorded.

    space: the values to try for each config key. `variants` adds a grid for each algorithm, by name.
    default: the config when none is given; otherwise each axis's first value. It may have keys of its own.
    reference: the same function on NumPy arrays. Floats are compared within `rtol` and `atol`.
    check: `check(result, expected)` in place of that comparison. It fails by raising AssertionError or returning
        False. Further parameters named like the stage's get its arguments.
    prepare: changes the dict of arguments before the call. By default, arrays and lists go to the device.
    prefer: `prefer(device, arguments)` gives defaults that depend on the input: a config, or a list, weakest first.
    family: for vkkit's own stages, their file in defaults/ and a second prefix for dotted keys.
    """

    def compare(result: Any, expected: Any) -> None:
        checking.compare(result, expected, rtol, atol)

    def decorate(function: Callable[..., Result]) -> Stage[Result]:
        search = Space(function.__name__, space or {}, variants or {}, default or {})
        judge = check or (compare if reference else None)
        return Stage(function, search, reference, judge, prepare or uploads(), prefer, family)

    return decorate
