"""`load_splats`: tells the formats apart, reads the two plain ones, and leaves the others to their modules."""

import math
import os
import re
import warnings
from pathlib import Path

import numpy as np

from vkkit.scene import splat_codecs, splat_gltf, spz
from vkkit.scene.files import refuse_stand_ins
from vkkit.scene.meshes import SUFFIXES
from vkkit.scene.ply import Ply
from vkkit.scene.splat_math import SH_C0, Parts, kept_harmonics, normalised
from vkkit.scene.splat_saving import SPLAT_ROW
from vkkit.scene.splats import Splats, activated

_PLY_COLUMNS = {
    "means": ["x", "y", "z"],
    "scales": [f"scale_{i}" for i in range(3)],
    "quats": [f"rot_{i}" for i in range(4)],
    "opacities": ["opacity"],
    "sh": [f"f_dc_{i}" for i in range(3)],
}
# Trainers name their mode in a comment: Brush in the first way, and Postshot in the other two.
_MODE_COMMENT = re.compile(
    rb"(?i)(?:SplatRenderMode:|antialiased|postshot\.anti_aliasing\s*=)\s*(mip|default|2dgs|0|1)"
)


def load_splats(path: str | os.PathLike[str]) -> Splats:
    """Reads a 3DGS or 2DGS .ply, a .splat, SPZ or glTF. SPZ version 4, compressed PLY and SOG need the `formats` extra.

    All come in PLY's axes. Anything else, or a damaged file, raises a ValueError that says why.
    """
    path, notes = Path(path).expanduser(), list[str]()
    try:
        with np.errstate(all="ignore"):  # real captures hold NaNs and huge values, which the renderer skips
            splats = Splats(**_read(path, notes))
    except ValueError as error:
        raise ValueError(f"Cannot load splats from {path}: {error}") from None
    for note in dict.fromkeys(notes):
        warnings.warn(f"{path.name}: {note}", stacklevel=2)
    return splats


def _read(path: Path, notes: list[str]) -> Parts:
    if path.is_dir() or path.name == "meta.json":
        return splat_codecs.read_sog(path)
    with path.open("rb") as file:
        start = file.peek(32).removeprefix(b"\xef\xbb\xbf")
        if re.match(rb"ply[ \t\r]*\n", start):
            ply = Ply(file)
            parts = splat_codecs.read_compressed_ply(ply) if "chunk" in ply.elements else _read_ply(ply, notes)
            ply.note_surplus(notes)
            modes = [b"default", *(found[1].lower() for found in map(_MODE_COMMENT.fullmatch, ply.comments) if found)]
            return parts | {"antialiased": modes[-1] in (b"mip", b"1")}
    refuse_stand_ins(start)
    if path.suffix.lower() == ".gz":
        raise ValueError("it is compressed with gzip. Unpack it first.")
    if start.startswith((b"PK\3\4", b"PK\5\6")):
        return splat_codecs.read_sog(path)
    if start.startswith((b"NGSP", b"\x1f\x8b\x08")):
        return spz.read(path.read_bytes(), notes)
    if start.startswith(b"glTF") or (start and path.suffix.lower() in (".gltf", ".glb")):
        return splat_gltf.read(path, notes)
    if path.suffix.lower() == ".splat":  # the one format that has no signature
        return _read_splat(path, notes)
    if start and path.suffix.lower() in SUFFIXES and path.suffix.lower() != ".ply":
        raise ValueError("it is a mesh. Read it with vkkit.load_mesh.")
    raise ValueError("it is not a PLY, .splat, SPZ, SOG or glTF file." if start else "it is empty.")


def _read_splat(path: Path, notes: list[str]) -> Parts:
    if (size := path.stat().st_size) % SPLAT_ROW.itemsize:
        raise ValueError(f"its {size:,} bytes are not whole splats of 32. It is truncated, or not a .splat file.")
    if not size:
        notes.append("The file is empty, so the scene has no splats. Was its download or export cut short?")
    rows = np.fromfile(path, SPLAT_ROW)
    rgba = rows["rgba"] / np.float32(255)
    return {
        "means": rows["mean"].copy(),
        "scales": rows["scale"].copy(),
        "quats": normalised(rows["quat"] - np.float32(128)),
        "opacities": rgba[:, 3].copy(),
        "sh": (rgba[:, None, :3] - 0.5) / SH_C0,
    }


def _read_ply(ply: Ply, notes: list[str]) -> Parts:
    vertex = ply.elements.get("vertex")
    present = vertex.properties if vertex else {}
    has_rgb = "f_dc_0" not in present and present.get("red") == "uint8"  # as nerfstudio can write it
    columns = _PLY_COLUMNS | ({"sh": ["red", "green", "blue"]} if has_rgb else {})
    missing = [name for names in columns.values() for name in names if name not in present]
    if vertex is None or missing not in ([], ["scale_2"]):  # the flat splats of 2DGS have two scales
        if "face" in ply.elements and ply.elements["face"].rows:
            raise ValueError("it is a mesh. Read it with vkkit.load_mesh.")
        if "x" in present and {"scale_0", "rot_0"}.issubset(missing):
            raise ValueError("it is a plain point cloud: its points have no scales or rotations.")
        raise ValueError(f"its vertices lack {', '.join(missing)}.")

    rest = sum(name.startswith("f_rest_") for name in present)
    stored = rest // 3 + 1
    if rest % 3 or math.isqrt(stored) ** 2 != stored or any(f"f_rest_{i}" not in present for i in range(rest)):
        raise ValueError(f"its {rest} f_rest properties are not whole bands of harmonics (0, 9, 24 or 45, from 0 up).")
    kept = kept_harmonics(stored, notes)
    # The file has all of red's coefficients, then green's, then blue's.
    harmonics = [f"f_rest_{channel * (stored - 1) + k}" for k in range(kept - 1) for channel in range(3)]
    columns["sh"] = columns["sh"] + harmonics
    if "filter_3D" in present:
        columns["radii"] = ["filter_3D"]
    for name, kind in present.items():
        if re.fullmatch(r"opacity|(scale|f_dc|f_rest)_\d+", name) and "int" in kind:
            raise ValueError(f"its {name} is quantised to {kind}, with no word of how. Export it with floats.")

    ply.require("vertex")
    tables = {key: np.empty((vertex.rows, len(names)), np.float32) for key, names in columns.items()}
    for rows, block in ply.blocks("vertex"):
        for key, names in columns.items():
            for column, name in enumerate(names):
                tables[key][rows, column] = -np.inf if name in missing else block[name]
    radii, sh = tables.pop("radii", None), tables["sh"].reshape(-1, kept, 3)
    if has_rgb:
        sh[:, 0] = (sh[:, 0] / 255 - 0.5) / SH_C0
    parts = activated(**tables | {"sh": sh})
    return parts if radii is None else _smoothed(parts, radii)


def _smoothed(parts: Parts, radii: np.ndarray) -> Parts:
    """Mip-Splatting's 3-D filter, which its trainers store apart: it widens each splat and keeps its mass."""
    scales = np.hypot(parts["scales"], radii)
    thinning = np.where(scales > 0, parts["scales"] / scales, 1).prod(axis=1)
    return parts | {"scales": scales, "opacities": parts["opacities"] * thinning}
