"""Builds small glTF files for tests."""

import base64
import io
import json
import struct

import numpy as np
import PIL.Image

COMPONENTS = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "uint32": 5125, "float32": 5126}
TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


class GltfWriter:
    """`tree` is the JSON. It starts with one node, which holds mesh 0."""

    def __init__(self):
        self.tree = {"asset": {"version": "2.0"}, "scenes": [{"nodes": [0]}], "nodes": [{"mesh": 0}]}
        self.data = b""

    def add(self, kind, **entry):
        self.tree.setdefault(kind, []).append(entry)
        return len(self.tree[kind]) - 1

    def view(self, data, **more):
        start, self.data = len(self.data), self.data + bytes(data) + bytes(-len(bytes(data)) % 4)
        return self.add("bufferViews", buffer=0, byteOffset=start, byteLength=len(bytes(data)), **more)

    def accessor(self, values, **more):
        rows = values.reshape(len(values), -1)
        entry = {"componentType": COMPONENTS[rows.dtype.name], "count": len(rows), "type": TYPES[rows.shape[1]]}
        return self.add("accessors", **entry | {"bufferView": self.view(rows.tobytes())} | more)

    def primitive(self, attributes, **more):
        """Adds one to mesh 0, from arrays or accessors."""
        named = {name: one if isinstance(one, int) else self.accessor(one) for name, one in attributes.items()}
        self.tree.setdefault("meshes", [{"primitives": []}])[0]["primitives"].append({"attributes": named, **more})

    def texture(self, pixels, **sampler):
        PIL.Image.fromarray(np.uint8(pixels)).save(png := io.BytesIO(), "png")
        image = self.add("images", bufferView=self.view(png.getvalue()), mimeType="image/png")
        return {"index": self.add("textures", source=image, sampler=self.add("samplers", **sampler))}

    def save(self, path):
        buffer = {"byteLength": len(self.data)}
        if path.suffix == ".gltf":
            buffer["uri"] = "data:application/octet-stream;base64," + base64.b64encode(self.data).decode()
        data = json.dumps({"buffers": [buffer]} | self.tree).encode()
        if path.suffix == ".glb":
            chunks = {b"JSON": data + b" " * (-len(data) % 4), b"BIN\0": self.data}
            body = b"".join(struct.pack("<I", len(chunk)) + kind + chunk for kind, chunk in chunks.items())
            data = b"glTF" + struct.pack("<II", 2, 12 + len(body)) + body
        path.write_bytes(data)
        return path
