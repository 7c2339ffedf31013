"""`Splats.save`: writes the two plain formats, leaves SPZ to its module, and replaces a file only with a whole one."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from vkkit.scene import spz
from vkkit.scene.splat_math import SH_C0, Parts, normalised

SPLAT_ROW = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("quat", "u1", 4)])
_BLOCK_ROWS = 4096
_LOG_LIMIT = 80  # in place of an infinite logarithm, which some readers drop. float32 still holds its exp.


def save(parts: Parts, antialiased: bool, path: Path) -> list[str]:
    """Returns a note for each thing, other than precision, that the format could not keep."""
    suffix, notes = path.suffix.lower(), list[str]()
    if suffix not in (".ply", ".splat", ".spz"):
        raise ValueError("the name must end in .ply, which keeps everything, or in .splat or .spz, which are smaller.")
    with _replacing(path) as file, np.errstate(all="ignore"):
        if suffix == ".ply":
            _write_ply(file, parts, antialiased, notes)
        else:
            (spz.write if suffix == ".spz" else _write_splat)(file, _finite(parts), antialiased, notes)
    return notes


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file, which takes the place and the permissions of the old one only if the block ends well."""
    target = Path(os.path.realpath(path))  # a link stays a link
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        with draft.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno:
            raise OSError(error.errno, error.strerror, str(path)) from None  # her file's name, not the draft's
        raise
    finally:
        if os.path.exists(draft):
            draft.unlink()


def _finite(parts: Parts) -> Parts:
    """For formats with no NaN. A splat that cannot be drawn becomes a transparent dot, so rows keep their index."""
    parts = parts | {"scales": np.abs(parts["scales"]), "quats": normalised(parts["quats"])}
    bad = ~parts["quats"].any(axis=1)
    for values in parts.values():
        bad |= ~np.isfinite(values).all(axis=tuple(range(1, values.ndim)))
    if bad.any():
        parts = {name: np.where(bad, 0, values.T).T for name, values in parts.items()}
        parts["quats"][bad, 0] = 1
    return parts


def _write_ply(file: BinaryIO, parts: Parts, antialiased: bool, notes: list[str]) -> None:
    """In the layout of the first 3DGS trainer, with its unused normals, since some readers take no other."""
    n, rest = len(parts["means"]), 3 * (parts["sh"].shape[1] - 1)
    names = ["x", "y", "z", "nx", "ny", "nz", "f_dc_0", "f_dc_1", "f_dc_2", *(f"f_rest_{i}" for i in range(rest))]
    names += ["opacity", "scale_0", "scale_1", "scale_2", "rot_0", "rot_1", "rot_2", "rot_3"]
    header = ["ply", "format binary_little_endian 1.0", *(["comment SplatRenderMode: mip"] if antialiased else [])]
    header += [f"element vertex {n}", *(f"property float {name}" for name in names), "end_header\n"]
    file.write("\n".join(header).encode())
    if clipped := np.count_nonzero(np.isfinite(parts["opacities"]) & (np.abs(parts["opacities"] - 0.5) > 0.5)):
        notes.append(f"{clipped:,} of {n:,} splats have opacities outside 0 to 1, which were clipped.")
    for start in range(0, n, _BLOCK_ROWS):
        means, scales, quats, opacities, sh = (values[start : start + _BLOCK_ROWS] for values in parts.values())
        held = np.where(np.isfinite(opacities), opacities.clip(0, 1), np.nan).astype(np.float64)
        logits = np.log(held / (1 - held)).clip(-_LOG_LIMIT, _LOG_LIMIT)
        logs = np.maximum(np.log(np.abs(scales), dtype=np.float64), -_LOG_LIMIT)
        by_channel = sh[:, 1:].mT.reshape(len(sh), rest)
        columns = means, np.zeros_like(means), sh[:, 0], by_channel, logits[:, None], logs, quats
        file.write(np.concatenate(columns, axis=1, dtype="<f4").tobytes())


def _write_splat(file: BinaryIO, parts: Parts, antialiased: bool, notes: list[str]) -> None:
    means, scales, quats, opacities, sh = parts.values()
    if sh[:, 1:].any():
        notes.append("A .splat file has no harmonics above degree 0, so each colour is now the same from every side.")
    if antialiased:
        notes.append("A .splat file cannot say that a scene is antialiased. Draw it with antialiased=True.")
    rows = np.empty(len(means), SPLAT_ROW)
    rows["mean"], rows["scale"], rows["quat"] = means, scales, np.rint(128 * quats + 128).clip(0, 255)
    rgba = np.c_[0.5 + SH_C0 * sh[:, 0], opacities]
    rows["rgba"] = spz.as_bytes(255 * rgba, "colours or opacities outside 0 to 1", notes)
    file.write(rows.tobytes())
