"""`load_splats`: tells the formats apart, reads the two plain ones, and leaves the others to splat_codecs."""

import math
import os
import re
import warnings
from pathlib import Path

import numpy as np

from vkkit.scene import splat_codecs
from vkkit.scene.meshes import SUFFIXES
from vkkit.scene.ply import Ply
from vkkit.scene.splats import SH_C0, SH_SIZES, Splats, activated, normalised

SPLAT_ROW = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("quat", "u1", 4)])
_PLY_COLUMNS = {
    "means": ["x", "y", "z"],
    "scales": [f"scale_{i}" for i in range(3)],
    "quats": [f"rot_{i}" for i in range(4)],
    "opacities": ["opacity"],
    "sh": [f"f_dc_{i}" for i in range(3)],
}


def load_splats(path: str | os.PathLike[str]) -> Splats:
    """Reads a 3DGS .ply or a .splat; with the `formats` extra, also SPZ, compressed PLY, and SOG as a folder or bundle.

    All come in PLY's axes. Anything else, or a damaged file, raises a ValueError that says why.
    """
    path = Path(path).expanduser()
    try:
        with np.errstate(all="ignore"):  # real captures hold NaNs and huge values, which the renderer skips
            return _read(path)
    except ValueError as error:
        raise ValueError(f"Cannot load splats from {path}: {error}") from None


def _read(path: Path) -> Splats:
    if path.is_dir() or path.name == "meta.json":
        return splat_codecs.read_sog(path)
    with path.open("rb") as file:
        start = file.peek(32).removeprefix(b"\xef\xbb\xbf")
        if re.match(rb"ply[ \t\r]*\n", start):
            ply = Ply(file)
            return splat_codecs.read_compressed_ply(ply) if "chunk" in ply.elements else _read_ply(ply)
    if start.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer, not the scene. Run `git lfs pull`.")
    if re.match(rb"(?i)\s*<(!doctype|html)", start):
        raise ValueError("it is a web page, not the scene. Download the raw file.")
    if path.suffix.lower() == ".gz":
        raise ValueError("it is compressed with gzip. Unpack it first.")
    if path.suffix.lower() == ".splat":  # the one format that has no signature
        return _read_splat(path)
    if start.startswith(b"PK"):
        return splat_codecs.read_sog(path)
    if start.startswith((b"NGSP", b"\x1f\x8b")):
        return splat_codecs.read_spz(path)
    if path.suffix.lower() in SUFFIXES and path.suffix.lower() != ".ply":
        raise ValueError("it is a mesh. Read it with vkkit.load_mesh.")
    raise ValueError("it is not a PLY, .splat, SPZ or SOG file." if start else "it is empty.")


def _read_splat(path: Path) -> Splats:
    if (size := path.stat().st_size) % SPLAT_ROW.itemsize:
        raise ValueError(f"its {size:,} bytes are not whole splats of 32. It is truncated, or not a .splat file.")
    rows = np.fromfile(path, SPLAT_ROW)
    rgba = rows["rgba"] / np.float32(255)
    quats = normalised(rows["quat"] - np.float32(128))
    return Splats(
        rows["mean"].copy(), rows["scale"].copy(), quats, rgba[:, 3].copy(), (rgba[:, None, :3] - 0.5) / SH_C0
    )


def _read_ply(ply: Ply) -> Splats:
    vertex = ply.elements.get("vertex")
    present = vertex.properties if vertex else {}
    missing = [name for names in _PLY_COLUMNS.values() for name in names if name not in present]
    if vertex is None or missing:
        if "face" in ply.elements and ply.elements["face"].rows:
            raise ValueError("it is a mesh. Read it with vkkit.load_mesh.")
        if "x" in present and {"scale_0", "rot_0"}.issubset(missing):
            raise ValueError("it is a plain point cloud: its points have no scales or rotations.")
        raise ValueError(f"its vertices lack {', '.join(missing)}.")

    rest = sum(name.startswith("f_rest_") for name in present)
    stored = rest // 3 + 1
    if rest % 3 or math.isqrt(stored) ** 2 != stored or any(f"f_rest_{i}" not in present for i in range(rest)):
        raise ValueError(f"its {rest} f_rest properties are not whole bands of harmonics (0, 9, 24 or 45, from 0 up).")
    kept = _kept_harmonics(stored)
    # The file has all of red's coefficients, then green's, then blue's.
    harmonics = [f"f_rest_{channel * (stored - 1) + k}" for k in range(kept - 1) for channel in range(3)]
    columns = _PLY_COLUMNS | {"sh": _PLY_COLUMNS["sh"] + harmonics}

    ply.require("vertex")
    tables = {key: np.empty((vertex.rows, len(names)), np.float32) for key, names in columns.items()}
    for rows, block in ply.blocks("vertex"):
        for key, names in columns.items():
            for column, name in enumerate(names):
                tables[key][rows, column] = block[name]
    return activated(**tables | {"sh": tables["sh"].reshape(-1, kept, 3)})


def _kept_harmonics(stored: int) -> int:
    if stored > SH_SIZES[-1]:
        warnings.warn("This scene has harmonics above degree 3, which are left out.", stacklevel=5)
    return min(stored, SH_SIZES[-1])
