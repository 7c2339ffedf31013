"""The defaults that ship with a stage: a TOML file of rules. docs/adding-a-stage.md describes their conditions."""

import functools
import tomllib
from pathlib import Path
from typing import Any

from vkkit.framework.space import Config
from vkkit.runtime.vulkan.device import Device


@functools.cache
def _read(file: str | Path) -> list[dict[str, Any]]:
    path = file if isinstance(file, Path) else next(Path(__file__).parents[1].glob(f"stages/*/{file}.toml"), None)
    if path is None:
        raise FileNotFoundError(f"vkkit has no rules called {file!r}. For a file of your own, pass a pathlib.Path.")
    return list(tomllib.loads(path.read_text("utf-8-sig"))["rule"])


@functools.lru_cache(1024)
def matching(file: str | Path, stage: str, device: Device, facts: tuple[tuple[str, int], ...]) -> list[Config]:
    """The configs of the rules whose conditions all hold, weakest first. Do not change the result."""
    known = {"shared_bytes": device.limits["maxComputeSharedMemorySize"], "subgroup_size": device.subgroup_size}
    known |= dict(facts)
    rules = _read(file)
    if not isinstance(file, Path):  # a stage that borrows vkkit's rules need not have the facts that some of them test
        rules = [rule for rule in rules if known.keys() >= {*rule.get("at_least", {}), *rule.get("at_most", {})}]
    return [
        rule["config"]
        for rule in rules
        if device.vendor in rule.get("vendors", [device.vendor])
        and device.vendor not in rule.get("except_vendors", [])
        and stage in rule.get("stages", [stage])
        and device.features.issuperset(rule.get("features", []))
        and all(known[name] >= least for name, least in rule.get("at_least", {}).items())
        and all(known[name] <= most for name, most in rule.get("at_most", {}).items())
    ]
