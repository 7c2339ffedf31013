"""Tuned configs: those that ship with vkkit, and those that the user has applied."""

from __future__ import annotations

import functools
import json
import os
import tomllib
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import platformdirs

from vkkit.errors import Error

if TYPE_CHECKING:  # sweep files use this module too, and open without Vulkan
    from vkkit.runtime.vulkan.device import Device

FORMAT = 1


class Problem(NamedTuple):
    """What a tuned config is good for."""

    device: str
    stage: str
    dtypes: tuple[str, ...]  # of the array arguments, in order
    size_bits: int  # the largest has from 2**size_bits elements up to twice that


@functools.cache
def rules(name: str, kind: str = "rule") -> list[dict[str, Any]]:
    """The [[`kind`]] tables of defaults/`name`.toml."""
    return list(tomllib.loads(next(Path(__file__).parents[1].glob(f"stages/*/{name}.toml")).read_text("utf-8"))[kind])


@functools.cache
def shipped(name: str, device: Device, problem: Problem, itemsize: int) -> list[dict[str, Any]]:
    """The configs of the rules in defaults/`name`.toml whose conditions all hold, weakest first.

    `itemsize` is that of the widest array argument.
    """
    return [
        rule["config"]
        for rule in rules(name)
        if device.family in rule.get("families", [device.family])
        and problem.stage in rule.get("stages", [problem.stage])
        and device.features.issuperset(rule.get("features", []))
        and device.limits["maxComputeSharedMemorySize"] >= rule.get("shared_bytes", 0)
        and rule.get("min_size_bits", 0) <= problem.size_bits <= rule.get("max_size_bits", 64)
        and itemsize >= rule.get("min_itemsize", 0)
    ]


def _path() -> str:
    return os.path.join(os.environ.get("VKKIT_CONFIG_DIR") or _user_folder(), "tuned.json")


@functools.cache
def _user_folder() -> str:
    return platformdirs.user_config_dir("vkkit")


def frozen(value: Any) -> Any:
    """A config or value with tuples for lists, as JSON would not give it back."""
    if isinstance(value, dict):
        return {key: frozen(part) for key, part in value.items()}
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value


def _parse(path: str) -> dict[Problem, dict[str, Any]]:
    try:
        stored = json.loads(Path(path).read_text("utf-8-sig"))
        if stored["format"] > FORMAT:
            raise Error(f"{path} was written by a newer vkkit (format {stored['format']}). Upgrade to use it.")
        return {
            Problem(one["device"], one["stage"], tuple(one["dtypes"]), one["size_bits"]): frozen({**one["config"]})
            for one in stored["tuned"]
        }
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Error(f"The tuned defaults in {path} cannot be read ({error!r}). Mend or delete the file.") from error


@functools.lru_cache(1)
def _load(path: str, stamp: tuple[int, ...]) -> dict[Problem, dict[str, Any]]:
    try:
        return _parse(path)
    except Error as error:
        warnings.warn(f"{error} Going on with the built-in defaults.", stacklevel=1)
        return {}


def applied() -> dict[Problem, dict[str, Any]]:
    """What the user has applied, as the file stands now. Do not change the result."""
    path = _path()
    try:
        status = os.stat(path)
    except OSError:
        return {}
    return _load(path, (status.st_ino, status.st_mtime_ns, status.st_size))


def update(changes: dict[Problem, dict[str, Any] | None]) -> None:
    """Stores configs, or with None removes them. A file that cannot be read is never overwritten."""
    from filelock import FileLock  # slow to import, and seldom needed

    path = Path(_path())
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        merged = _parse(str(path)) | changes
        entries = [{**problem._asdict(), "config": config} for problem, config in merged.items() if config is not None]
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps({"format": FORMAT, "tuned": entries}, indent=1), "utf-8")
        draft.replace(path)
    _load.cache_clear()
