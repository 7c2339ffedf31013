"""Puts an export into a folder: all of it or none, and at the cost of no file but an earlier export's."""

import contextlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

FORMAT = 1
MANIFEST = "manifest.json"
_FILE = re.compile(r"\w[\w.-]*\.(spv|bin)", re.ASCII)
_WIDTH = 120

Files = Mapping[str, Callable[[], Any]]  # each gives its bytes only when asked, so that one at a time is on the host


def stem_for(name: str) -> str:
    """Safe on every file system, those that ignore case included."""
    return re.sub(r"^\W|[^\w.-]", "_", name.lower(), flags=re.ASCII)[:100] or "_"


def _text(value: Any, indent: str = "", lead: int = 0) -> str:
    """JSON in which whatever fits on a line takes only one."""
    line = json.dumps(value, allow_nan=False)
    if lead + len(line) < _WIDTH or not isinstance(value, dict | list):
        return line
    inner, ends = indent + "  ", "{}" if isinstance(value, dict) else "[]"
    starts = [f"{inner}{json.dumps(key)}: " for key in value] if isinstance(value, dict) else [inner] * len(value)
    parts = zip(starts, value.values() if isinstance(value, dict) else value, strict=True)
    rows = ",\n".join(start + _text(part, inner, len(start)) for start, part in parts)
    return f"{ends[0]}\n{rows}\n{indent}{ends[1]}"


def _earlier_export(folder: Path) -> set[str]:
    """Its files. There are none if the manifest is absent, or is not one that this version writes."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if (manifest["generator"].split()[0], manifest["format"]) != ("vkkit", FORMAT):
            return set()
        names = [one["file"] for kind in ("kernels", "buffers", "images") for one in manifest[kind] if "file" in one]
        return {MANIFEST, *(name for name in names if _FILE.fullmatch(name) and (folder / name).is_file())}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return set()


def replace_export(path: str | os.PathLike[str], manifest: dict[str, Any], files: Files) -> None:
    folder = Path(path).expanduser()
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"export writes a folder, but {folder} is a file. Choose another name.")
    files = {**files, MANIFEST: lambda: f"{_text(manifest)}\n".encode()}
    earlier = _earlier_export(folder)
    for name in files:
        if name not in earlier and os.path.lexists(folder / name):
            raise FileExistsError(
                f"{folder / name} is in the way, and is not part of an earlier export of format {FORMAT}. "
                "Move it, or export to another folder."
            )
    created = [one for one in (folder, *folder.parents) if not one.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _swap(folder, earlier, files)
    except BaseException:
        for one in created:
            with contextlib.suppress(OSError):
                one.rmdir()
        raise


def _swap(folder: Path, earlier: set[str], files: Files) -> None:
    """The manifest leaves first and arrives last, so it never describes a mixture of two exports."""
    staging = Path(tempfile.mkdtemp(prefix=".export-", dir=folder))
    leaving = sorted(earlier, key=lambda name: name != MANIFEST)
    moves = [(folder / name, staging / f"old-{name}") for name in leaving]
    moves += [(staging / f"new-{name}", folder / name) for name in files]
    begun = []
    try:
        for name, contents in files.items():
            (staging / f"new-{name}").write_bytes(contents())
        for move in moves:
            begun.append(move)
            os.replace(*move)
    except BaseException:
        for source, target in reversed(begun):  # if this fails too, the staging folder stays, with the old files
            if not os.path.lexists(source) and os.path.lexists(target):
                os.replace(target, source)
        shutil.rmtree(staging)
        raise
    shutil.rmtree(staging, ignore_errors=True)
