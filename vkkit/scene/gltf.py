"""glTF 2.0's container, accessors and nodes: all that meshes and splats share. What a primitive holds is theirs."""

import base64
import contextlib
import json
import struct
import urllib.parse
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vkkit.scene.files import neighbour
from vkkit.scene.splat_math import rotations

Json = dict[str, Any]

_EXTENSIONS = ("KHR_mesh_quantization", "EXT_mesh_gpu_instancing", "KHR_node_visibility")
_COMPONENTS = {5120: "<i1", 5121: "<u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}  # nothing that is read is a smaller matrix
_MAX_PLACED, _MAX_INSTANCES = 1_000_000, 10_000_000  # a small file can ask for any number of either
_AT_REST = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}


class Placed(NamedTuple):
    """A primitive of the scene, with the mesh and the node that it belongs to."""

    primitive: Json
    mesh: Json
    node: Json
    matrices: np.ndarray  # float64 [N, 4, 4], to the world: one for each instance


@contextlib.contextmanager
def open_gltf(path: Path) -> Iterator["Gltf"]:
    """Reads a .gltf or a .glb. Inside the block, JSON that lacks a key or holds a wrong type raises ValueError."""
    try:
        yield Gltf(path)
    except KeyError as error:
        raise ValueError(f"it is damaged: its JSON lacks {error}, or has it where it does not belong.") from error
    except (TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        raise ValueError(f"it is damaged: its JSON does not follow glTF 2.0 ({error}).") from error


def extension(owner: Json, name: str) -> Json:
    """An object's part of an extension, or an empty one."""
    return owner.get("extensions", {}).get(name, {})


class Gltf:
    """`tree` is the file's JSON. Buffers are read when they are first needed."""

    def __init__(self, path: Path) -> None:
        text, self._binary = _chunks(path.read_bytes())
        try:
            self.tree: Json = json.loads(text.decode(json.detect_encoding(text), "replace"), parse_float=_number)
        except ValueError as error:
            raise ValueError(f"its JSON is cut short or damaged: {error}.") from None
        asset = self.tree["asset"]
        if not str(asset["version"]).startswith("2") or asset.get("minVersion", "2.0") != "2.0":
            raise ValueError(f"it is glTF {asset.get('minVersion', asset['version'])}. Convert it to glTF 2.0.")
        self._folder = path.parent
        self._buffers: dict[int, memoryview] = {}
        self._parents = _parents(self)
        self._worlds: dict[int, np.ndarray] = {}

    def require(self, known: Collection[str]) -> None:
        """Refuses a file that requires an extension other than `known` and those that this module reads."""
        for name in self.tree.get("extensionsRequired", ()):
            if name not in known and name not in _EXTENSIONS:
                without = "compression" if "compression" in name or "basisu" in name else "it"
                raise ValueError(f"it requires {name}, which vkkit does not read. Export it again without {without}.")

    def entry(self, kind: str, index: int) -> Json:
        """One of the "nodes", "accessors" and so on."""
        entries = self.tree.get(kind, ())
        if type(index) is not int or not 0 <= index < len(entries):
            raise ValueError(f"it refers to {kind}[{index!r}], but has {len(entries)} of them.")
        return entries[index]

    def resource(self, uri: str) -> bytes | None:
        """What a URI holds or names. None if that is not in the file's folder: nothing is downloaded."""
        if uri.startswith("data:"):
            kind, _, data = uri.partition(",")
            raw = urllib.parse.unquote_to_bytes(data)
            return base64.b64decode(raw + b"==") if kind.endswith(";base64") else raw
        found = neighbour(self._folder, uri)
        return found.read_bytes() if found else None

    def _buffer(self, index: int) -> memoryview:
        buffer = self.entry("buffers", index)
        if index not in self._buffers:
            data = self.resource(buffer["uri"]) if "uri" in buffer else self._binary if index == 0 else None
            if data is None:
                raise ValueError(f"it needs {buffer.get('uri', f'buffer {index}')!r}, which is not in its folder.")
            self._buffers[index] = memoryview(data)
        return self._buffers[index]

    def view(self, index: int) -> memoryview:
        """The bytes of a buffer view."""
        view = self.entry("bufferViews", index)
        data, start, length = self._buffer(view["buffer"]), view.get("byteOffset", 0), view["byteLength"]
        if not 0 <= start <= start + length <= len(data):
            raise ValueError(f"it is cut short: buffer view {index} ends at byte {start + length:,} of {len(data):,}.")
        return data[start : start + length]

    def accessor(self, index: int, *widths: int) -> np.ndarray:
        """[count, width], where the width must be one of `widths`, if any are given. It may be read-only.

        Floats and normalised integers come as float32, and other integers in their own type.
        """
        accessor = self.entry("accessors", index)
        count, width, dtype = accessor["count"], _WIDTHS[accessor["type"]], _COMPONENTS[accessor["componentType"]]
        if widths and width not in widths:
            raise ValueError(f"accessor {index} is a {accessor['type']}, where {widths[0]} components belong.")
        if "bufferView" in accessor:
            values = self._rows(accessor, count, width, dtype)
        elif count > 1 << 20 and count > sum(len(self._buffer(i)) for i in range(len(self.tree["buffers"]))):
            raise ValueError(f"accessor {index} claims {count:,} elements, and the file holds no data for so many.")
        else:
            values = np.zeros((count, width), dtype)
        if sparse := accessor.get("sparse"):
            rows = self._rows(sparse["indices"], sparse["count"], 1, _COMPONENTS[sparse["indices"]["componentType"]])
            if rows.dtype.kind != "u" or (rows >= count).any():
                raise ValueError(f"accessor {index} has a sparse index out of range for its {count:,} elements.")
            values = values.copy()
            values[rows[:, 0]] = self._rows(sparse["values"], sparse["count"], width, dtype)
        if accessor.get("normalized") and values.dtype.kind != "f":
            return np.maximum(values.astype(np.float32) / np.float32(np.iinfo(dtype).max), -1)
        return values

    def _rows(self, source: Json, count: int, width: int, dtype: str) -> np.ndarray:
        index, size = source["bufferView"], np.dtype(dtype).itemsize
        data, start = self.view(index), source.get("byteOffset", 0)
        stride = self.entry("bufferViews", index).get("byteStride") or width * size
        if min(start, count, stride - width * size) < 0 or start + (count - 1) * stride + width * size > len(data):
            raise ValueError(f"{count:,} elements of {width * size} bytes do not fit buffer view {index}.")
        return np.ndarray((count, width), dtype, data, start, (stride, size))

    def world(self, index: int) -> np.ndarray:
        """The 4 × 4 matrix from a node to the world."""
        self.entry("nodes", index)
        chain = [index]
        while chain[-1] not in self._worlds and chain[-1] in self._parents:
            chain.append(self._parents[chain[-1]])
            if len(chain) > len(self._parents) + 1:
                raise ValueError(f"the parents of node {index} form a ring.")
        matrix = np.eye(4)
        for link in reversed(chain):
            if link not in self._worlds:
                self._worlds[link] = matrix @ _local(self.entry("nodes", link))
            matrix = self._worlds[link]
        return matrix

    def primitives(self) -> Iterator[Placed]:
        """Those of the default scene, in the order of its nodes. A file with no scene gives all that it has."""
        if not self.tree.get("nodes"):
            for mesh in self.tree.get("meshes", ()):
                yield from (Placed(primitive, mesh, {}, np.eye(4)[None]) for primitive in mesh["primitives"])
            return
        if self.tree.get("scenes"):
            roots = self.entry("scenes", self.tree.get("scene", 0)).get("nodes", [])
        else:
            roots = [index for index in range(len(self.tree["nodes"])) if index not in self._parents]
        nodes = [
            (index, node, self.entry("meshes", node["mesh"])) for index, node in self._shown(roots) if "mesh" in node
        ]
        placed = sum(len(mesh["primitives"]) for _, _, mesh in nodes)
        instances = sum(self._instance_count(node) for _, node, _ in nodes)
        for what, count, limit in ("primitives", placed, _MAX_PLACED), ("instances", instances, _MAX_INSTANCES):
            if count > limit:
                raise ValueError(f"its nodes place {count:,} {what}, and the limit is {limit:,}.")
        for index, node, mesh in nodes:
            given = {name.lower(): self.accessor(accessor) for name, accessor in _instancing(node).items()}
            matrices = self.world(index) @ np.broadcast_to(_composed(given), (self._instance_count(node), 4, 4))
            yield from (Placed(primitive, mesh, node, matrices) for primitive in mesh["primitives"])

    def _shown(self, roots: list[int]) -> Iterator[tuple[int, Json]]:
        waiting, seen = roots[::-1], set()
        while waiting:
            node = self.entry("nodes", index := waiting.pop())
            if index in seen or not extension(node, "KHR_node_visibility").get("visible", True):
                continue
            seen.add(index)  # some exporters list a child among the roots as well
            waiting += node.get("children", [])[::-1]
            yield index, node

    def _instance_count(self, node: Json) -> int:
        if len(counts := {self.entry("accessors", index)["count"] for index in _instancing(node).values()} or {1}) > 1:
            raise ValueError("the attributes of a node's instances differ in length.")
        return max(*counts, 0)


def _instancing(node: Json) -> Json:
    return extension(node, "EXT_mesh_gpu_instancing").get("attributes", {})


def _number(text: str) -> float:
    """glTF lets an index or a count be written as 3.0 or 3e0."""
    return int(value) if (value := float(text)).is_integer() and abs(value) < 2**53 else value


def _chunks(data: bytes) -> tuple[bytes, memoryview | None]:
    """The JSON, and a GLB's binary chunk."""
    if not data.startswith(b"glTF") or len(data) < 12:
        return data, None
    if (version := int.from_bytes(data[4:8], "little")) != 2:
        raise ValueError(f"it is glTF {version}. Convert it to glTF 2.0.")
    chunks: dict[bytes, memoryview] = {}
    at = 12  # past the header's total length, which some exporters get wrong
    while at + 8 <= len(data) and len(chunks) < 2:  # later chunks belong to extensions
        size, kind = struct.unpack_from("<I4s", data, at)
        chunks.setdefault(kind, memoryview(data)[at + 8 : at + 8 + size])
        if (at := at + 8 + size) > len(data) and kind in (b"JSON", b"BIN\0"):
            raise ValueError(f"it is cut short: its header promises {at:,} bytes, and it has {len(data):,}.")
    return bytes(chunks.get(b"JSON", b"")).rstrip(b"\0"), chunks.get(b"BIN\0")


def _parents(gltf: Gltf) -> dict[int, int]:
    parents: dict[int, int] = {}
    for index, node in enumerate(gltf.tree.get("nodes", ())):
        for child in node.get("children", ()):
            if parents.setdefault(child, index) != index:
                raise ValueError(f"node {child} has two parents, which glTF does not allow.")
    return parents


def _local(node: Json) -> np.ndarray:
    return np.array(node["matrix"], np.float64).reshape(4, 4).T if "matrix" in node else _composed(node)[0]


def _composed(source: Json) -> np.ndarray:
    """[N, 4, 4]: scale, then rotation by an (x, y, z, w) quaternion, then translation. Each is one row or N."""
    move, turn, scale = (np.array(source.get(name, rest), np.float64, ndmin=2) for name, rest in _AT_REST.items())
    if (move.shape[1:], turn.shape[1:], scale.shape[1:]) != ((3,), (4,), (3,)):
        raise ValueError("a node's translation, rotation or scale has the wrong number of components.")
    turn[~turn.any(axis=1), 3] = 1  # some exporters write zeros for no rotation
    matrices = np.tile(np.eye(4), (max(len(move), len(turn), len(scale)), 1, 1))
    matrices[:, :3, :3] = rotations(np.roll(turn, 1, axis=1)) * scale[:, None]
    matrices[:, :3, 3] = move
    return matrices
