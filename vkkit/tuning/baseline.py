"""Times a NumPy or PyTorch function by the wall clock, for `compare`."""

import contextlib
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from vkkit.framework import trees
from vkkit.runtime.execute import context, selection

_SECONDS, _LEAST_SAMPLES = 1.0, 3  # a slow function gets fewer samples


def wall_times(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], samples: int
) -> list[float]:
    """It is given NumPy arrays, or if it refuses those, tensors. Empty if it takes neither, or is vkkit's after all."""
    host = trees.to_host((tuple(args), dict(kwargs)))
    ways: list[tuple[Callable[[np.ndarray], Any], Callable[[], None]]] = [(np.copy, lambda: None)]
    if torch := sys.modules.get("torch"):  # whoever has a PyTorch function has imported it
        cuda = selection.device().vendor == "nvidia" and torch.cuda.is_available()
        place, wait = ("cuda", torch.cuda.synchronize) if cuda else ("cpu", lambda: None)
        ways.append((lambda array: torch.from_numpy(array.copy()).to(place), wait))
    for copy, wait in ways:
        issued = context.Collector(readbacks=True)
        with contextlib.suppress(Exception), context.Block(collector=issued):
            _sample(function, host, copy, wait)  # the first call may load and compile
            if issued.commands:
                return []
            times: list[float] = []
            while len(times) < samples and (len(times) < _LEAST_SAMPLES or sum(times) < _SECONDS):
                times.append(_sample(function, host, copy, wait))
            return times
    return []


def _sample(
    function: Callable[..., Any], host: Any, copy: Callable[[np.ndarray], Any], wait: Callable[[], None]
) -> float:
    """On copies, since it may work in place."""
    args, kwargs = trees.map_leaves(copy, host, np.ndarray)
    wait()
    start = time.perf_counter()
    function(*args, **kwargs)
    wait()
    return time.perf_counter() - start
