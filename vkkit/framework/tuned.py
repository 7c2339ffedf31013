"""tuned.json: the configs that the user has applied."""

import functools
import json
import os
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from vkkit.errors import Error
from vkkit.framework.space import Config, with_tuples
from vkkit.runtime.watch import Files

FORMAT = 1
# The names that vkkit 0.1 kept for itself. Stored files depend on this list, so it never changes.
_RESERVED = frozenset(
    """Array Camera CompileError DeviceError DeviceLostError Error Mesh OutOfMemoryError Raster Splats UnsupportedError
    argsort array check class_outliers class_stats compact compare depth_sort device devices empty histogram
    interpolate kernel load_mesh load_splats load_sweep matmul measure rasterize record reduce render_splats
    reset_tuned scan sort sort_kept sort_pairs stage take texture trace tune tuned view zeros""".split()  # noqa: SIM905
)

_updates = 0  # by this process. Two in quick succession may leave a file's times and size as they were.


def stored_name(name: str, built_in: bool) -> str:
    """Keeps vkkit's stages and the user's apart, even if a later release takes a name that she has used."""
    if name in _RESERVED:
        return name if built_in else f"{name} (own)"
    return f"vkkit.{name}" if built_in else name


class Problem(NamedTuple):
    """What a tuned config is good for."""

    device: str
    stage: str
    dtypes: tuple[str, ...]  # of the array arguments, in order
    size_bits: int  # the largest has from 2**size_bits elements up to twice that


class Tuned(NamedTuple):
    """`config` is the default where the largest input has from 2**size_bits elements up to twice that."""

    device: str
    stage: str
    dtypes: tuple[str, ...]
    size_bits: int
    config: Config


def version() -> tuple[str | None, int]:
    """Changes when another file is chosen, or this process writes to it."""
    return os.environ.get("VKKIT_CONFIG_DIR"), _updates


def location() -> str:
    return os.path.join(os.environ.get("VKKIT_CONFIG_DIR") or _user_folder(), "tuned.json")


@functools.cache
def _user_folder() -> str:
    return platformdirs.user_config_dir("vkkit")


def _parse(path: str) -> dict[Problem, Config]:
    try:
        stored = json.loads(Path(path).read_text("utf-8-sig"))
        if stored["format"] > FORMAT:
            raise Error(f"{path} was written by a newer vkkit (format {stored['format']}). Upgrade to use it.")
        return {
            Problem(one["device"], one["stage"], tuple(one["dtypes"]), one["size_bits"]): with_tuples({**one["config"]})
            for one in stored["tuned"]
        }
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Error(f"The tuned defaults in {path} cannot be read ({error!r}). Mend or delete the file.") from error


@functools.lru_cache(1)
def _load(version: Any) -> tuple[Files, dict[Problem, Config]]:
    watched = Files()
    watched.add(location())
    try:
        return watched, _parse(location())
    except Error as error:
        warnings.warn(f"{error} Going on with the built-in defaults.", stacklevel=1)
        return watched, {}


def files() -> Files:
    """The file as it stands now, to ask later whether it has changed."""
    if _load(version())[0].changed():
        _load.cache_clear()
    return _load(version())[0]


def applied() -> dict[Problem, Config]:
    """What the user has applied, as the file stands now. Do not change the result."""
    files()
    return _load(version())[1]


def update(changes: dict[Problem, Config | None]) -> None:
    """Stores configs, or with None removes them. A file that cannot be read is never overwritten."""
    global _updates
    from filelock import FileLock  # slow to import, and seldom needed

    path = Path(location())
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        merged = _parse(str(path)) | changes
        entries = [{**problem._asdict(), "config": config} for problem, config in merged.items() if config is not None]
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps({"format": FORMAT, "tuned": entries}, indent=1), "utf-8")
        draft.replace(path)
    _updates += 1
