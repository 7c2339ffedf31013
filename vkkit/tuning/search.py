"""Which configs to try when there is no time for all: a Gaussian process guesses at the untried ones."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vkkit.tuning.results import Config
from vkkit.tuning.sweep import Sweep

_RANDOM_START = 8
_PICKS_AT_ONCE = 4
_MAX_OBSERVED, _MAX_POOL = 256, 8192  # keep a step under a tenth of a second
_LENGTHS = (0.4, 0.8, 1.6)  # how far along an axis, from 0 to 1, a result still says something
_NOISE = 0.02
_OPTIMISM = 1.5  # standard deviations


def _coordinates(configs: Sequence[Config], axes: Mapping[str, Sequence[Any]]) -> np.ndarray:
    """Numbers go by rank, since grids are often geometric. Other values each get a direction of their own."""
    columns = [np.zeros(len(configs))]
    for name, values in axes.items():
        ordered = all(isinstance(value, numbers.Real) for value in values)
        places = {value: place for place, value in enumerate(sorted(values) if ordered else values)}
        ranks = np.array([places[config[name]] if name in config else -1 for config in configs])
        if ordered:
            columns.append(np.maximum(ranks, 0) / max(len(values) - 1, 1))
        else:
            columns += [0.7 * (ranks == place) for place in range(len(values))]
    return np.stack(columns, axis=1)


def _covariance(a: np.ndarray, b: np.ndarray, length: float) -> np.ndarray:
    """Matérn 3/2, which allows for the cliffs that timings have."""
    squares = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T
    distance = np.sqrt(3 * np.maximum(squares, 0)) / length
    return np.asarray((1 + distance) * np.exp(-distance))


def _misfit(points: np.ndarray, scores: np.ndarray, length: float) -> float:
    """The negative log likelihood, but for constants."""
    covariance = _covariance(points, points, length) + _NOISE * np.eye(len(points))
    return float(scores @ np.linalg.solve(covariance, scores) + np.linalg.slogdet(covariance)[1])


class Search:
    def __init__(self, configs: Sequence[Config], axes: Mapping[str, Sequence[Any]], seed: int) -> None:
        self._points = _coordinates(configs, axes)
        self._order = np.random.default_rng(seed).permutation(len(configs))

    def suggest(self, seen: Mapping[int, float]) -> list[int]:
        """The indices of a few configs to try next, given the times so far. NaN stands for one that is not ok."""
        pool = self._order[~np.isin(self._order, list(seen))]
        times = np.array(list(seen.values()))
        good = times > 0
        if len(seen) < _RANDOM_START or good.sum() < 2 or not len(pool):
            return list(map(int, pool[:_PICKS_AT_ONCE]))
        speeds = np.where(good, times[good].min() / np.where(good, times, 1), 0)  # bounded, however slow the worst is
        kept = np.argsort(-speeds, kind="stable")[:_MAX_OBSERVED]
        points = self._points[np.array(list(seen))[kept]]
        scores = (speeds[kept] - speeds[kept].mean()) / (speeds[kept].std() or 1)
        if len(pool) > _MAX_POOL:  # the neighbours of the best, and a random rest
            near = np.argsort(np.abs(self._points[pool] - points[0]).sum(1))[: _MAX_POOL // 2]
            pool = np.union1d(pool[near], pool[: _MAX_POOL // 2])

        length = min(_LENGTHS, key=lambda length: _misfit(points, scores, length))
        candidates = self._points[pool]
        factor = np.linalg.cholesky(_covariance(points, points, length) + _NOISE * np.eye(len(points)))
        explained = np.linalg.solve(factor, _covariance(points, candidates, length))
        mean = np.linalg.solve(factor, scores) @ explained
        chosen = []
        for _ in range(min(_PICKS_AT_ONCE, len(pool))):
            variance = np.maximum(1 - (explained**2).sum(0), 0)
            pick = int(np.argmax(mean + _OPTIMISM * np.sqrt(variance)))
            chosen.append(int(pool[pick]))
            # Count the pick as observed, so that the other picks look elsewhere.
            shared = _covariance(candidates[[pick]], candidates, length)[0] - explained[:, pick] @ explained
            explained = np.vstack([explained, shared / np.sqrt(variance[pick] + _NOISE)])
            mean[pick] = -np.inf
        return chosen


def replay(sweep: Sweep, trials: int, seed: int = 0, guided: bool = True) -> np.ndarray:
    """Searches a finished sweep, or samples it at random. Gives the best time after each trial, over the true best."""
    times = np.array([result.median for result in sweep.results])
    search = Search([result.config for result in sweep.results], sweep.axes, seed)
    seen: dict[int, float] = {}
    while len(seen) < min(trials, len(times)):
        seen |= {index: times[index] for index in search.suggest(seen if guided else dict.fromkeys(seen, np.nan))}
    return np.asarray(np.fmin.accumulate(list(seen.values())[:trials]) / np.nanmin(times))
