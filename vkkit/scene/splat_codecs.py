"""SOG and compressed PLY, which gsply decodes. Its loops check no bounds, so sizes are checked here first."""

import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from vkkit.errors import Error
from vkkit.scene.ply import Ply
from vkkit.scene.splat_math import SH_SIZES, Parts
from vkkit.scene.splats import activated

_CHUNK_ROWS = 256
_BOUNDS = [
    f"{end}_{kind}{axis}"
    for kind, axes in (("", "xyz"), ("scale_", "xyz"), ("", "rgb"))
    for end in ("min", "max")
    for axis in axes
]
_PACKED = ["packed_position", "packed_rotation", "packed_scale", "packed_color"]


@contextmanager
def _decoding(kind: str) -> Iterator[Any]:
    """Gives gsply, and turns the many things that it and its codecs raise into ours."""
    try:
        import gsply

        yield gsply
    except ImportError as error:
        raise Error(f"Reading {kind} needs {error.name or 'a codec'}: pip install 'vkkit[formats]'.") from error
    except (FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:
        raise ValueError(f"it is truncated, damaged or not {kind} ({type(error).__name__}: {error}).") from error


def _parts(data: Any) -> Parts:
    bands = [data.sh0[:, None], *([] if data.shN is None else [data.shN])]
    return activated(data.means, data.scales, data.quats, data.opacities, np.concatenate(bands, axis=1))


def read_sog(path: Path) -> Parts:
    """A folder, its meta.json, or a bundle."""
    source = path.parent if path.name == "meta.json" else path
    with _decoding("SOG"):
        folder = source if source.is_dir() else zipfile.Path(source)
    if not (folder / "meta.json").exists():
        raise ValueError("it has no meta.json at its top, so it is not a SOG scene. Unpack any other archive first.")
    with _decoding("SOG"):
        meta = json.loads((folder / "meta.json").read_bytes())
        version = meta.get("version", 2)
    if version != 2:
        raise ValueError(f"it is SOG version {version}, and vkkit reads up to 2. Export it as that, or as a PLY.")
    with _decoding("SOG") as gsply:
        for name, part in meta.items():
            if isinstance(part, dict) and "codebook" in part and len(part["codebook"]) != 256:
                raise ValueError(f"the codebook of '{name}' has {len(part['codebook'])} entries, not 256")
        parts = _parts(gsply.sogread(source if source.is_dir() else source.read_bytes()))
    return parts | {"antialiased": meta.get("model") == "antialiased" or meta.get("antialias") is True}


def read_compressed_ply(ply: Ply) -> Parts:
    """PlayCanvas's. gsply reads one layout of it, so the tables are written out again in that."""
    rows = {name: element.rows for name, element in ply.elements.items()}
    splats, rest = rows.get("vertex", 0), len(ply.elements["sh"].properties) if "sh" in rows else 0
    if rows["chunk"] != math.ceil(splats / _CHUNK_ROWS) or rows.get("sh", splats) != splats:
        raise ValueError(f"its tables do not fit one another: their rows are {rows}.")
    if rest not in [3 * (size - 1) for size in SH_SIZES]:
        raise ValueError(f"its {rest} f_rest properties are not whole bands of harmonics (0, 9, 24 or 45).")
    layout = {"chunk": ("float", "<f4", _BOUNDS), "vertex": ("uint", "<u4", _PACKED)}
    layout |= {"sh": ("uchar", "u1", [f"f_rest_{i}" for i in range(rest)])} if rest else {}
    # Older files do not limit their colours.
    defaults = {name: float(name.startswith("max")) for name in _BOUNDS[12:]}
    header, tables = ["ply", "format binary_little_endian 1.0"], []
    for element, (kind, dtype, names) in layout.items():
        present = ply.elements[element].properties if element in rows else {}
        if missing := [name for name in names if name not in present and name not in defaults]:
            raise ValueError(f"its '{element}' element lacks {', '.join(missing)}.")
        header += [f"element {element} {rows[element]}", *(f"property {kind} {name}" for name in names)]
        for _, block in ply.blocks(element):
            columns = [block[name] if name in present else np.full(len(block), defaults[name]) for name in names]
            tables.append(np.stack(columns, axis=1).astype(dtype).tobytes())
    with _decoding("compressed PLY") as gsply:
        return _parts(gsply.decompress_from_bytes(b"".join(["\n".join([*header, "end_header\n"]).encode(), *tables])))
