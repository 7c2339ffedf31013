"""glTF's triangles and base colours, posed as the file stands before any animation."""

import functools
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from vkkit.scene.gltf import Gltf, Json, Placed, extension, open_gltf
from vkkit.scene.mesh_parts import ImageFile, Part, checked_indices, with_metals
from vkkit.scene.meshes import Material, to_srgb

MAX_TRIANGLES = 100_000_000  # a small file can ask for any number, through instances
_EXTENSIONS = [
    *("KHR_texture_transform", "KHR_materials_pbrSpecularGlossiness", "EXT_texture_webp", "KHR_gaussian_splatting"),
    "KHR_materials_unlit",  # it asks for the base colour and nothing else
]
# These say how light falls on the base colour, and change nothing that a Mesh holds.
_LIGHTING = [
    *("KHR_lights_punctual", "KHR_materials_emissive_strength", "KHR_materials_specular"),
    *("KHR_materials_anisotropy", "KHR_materials_clearcoat", "KHR_materials_iridescence", "KHR_materials_sheen"),
    *("KHR_materials_transmission", "KHR_materials_volume", "KHR_materials_ior", "KHR_materials_dispersion"),
]
_TRIANGLES, _STRIP, _FAN = 4, 5, 6
_WRAPS = {10497: "repeat", 33071: "clamp", 33648: "mirror"}
_NEAREST = 9728


def read_gltf(path: Path, notes: list[str]) -> list[Part]:
    with open_gltf(path) as gltf:
        if not any(map(_has_triangles, _all_primitives(gltf))) and any(map(_is_splats, _all_primitives(gltf))):
            raise ValueError("it holds splats. Read it with vkkit.load_splats.")
        gltf.require(_EXTENSIONS + _LIGHTING)
        if unread := [name for name in _LIGHTING if name in gltf.tree.get("extensionsRequired", ())]:
            notes.append(
                f"requires {', '.join(unread)}, which vkkit does not read. Only its shape and base colour load."
            )
        scene = list(gltf.primitives())
        left_out = [placed.primitive for placed in scene if placed.primitive.get("mode", _TRIANGLES) < _TRIANGLES]
        if any(map(_is_splats, left_out)):
            notes.append("also holds splats, which are left out. Read them with vkkit.load_splats.")
        if not all(map(_is_splats, left_out)):
            notes.append("also holds points or lines, which are left out.")
        scene = [placed for placed in scene if _has_triangles(placed.primitive) and len(placed.matrices)]
        sharers = Counter(one["attributes"]["POSITION"] for one in _all_primitives(gltf) if _has_triangles(one))
        shared = {accessor for accessor, count in sharers.items() if count > 1}
        if (size := sum(_size(gltf, placed, shared) for placed in scene)) > MAX_TRIANGLES:
            raise ValueError(f"its instances come to about {size:,} triangles, and the limit is {MAX_TRIANGLES:,}.")
        image_of = functools.cache(functools.partial(_image, gltf))
        return [_part(gltf, placed, shared, image_of) for placed in scene]


def _all_primitives(gltf: Gltf) -> list[Json]:
    return [primitive for mesh in gltf.tree.get("meshes", ()) for primitive in mesh["primitives"]]


def _has_triangles(primitive: Json) -> bool:
    return primitive.get("mode", _TRIANGLES) >= _TRIANGLES and "POSITION" in primitive["attributes"]


def _is_splats(primitive: Json) -> bool:
    return "KHR_gaussian_splatting" in primitive.get("extensions", {})


def _size(gltf: Gltf, placed: Placed, shared: set[int]) -> int:
    """Its triangles, or a third of its vertices if that is more."""
    positions = placed.primitive["attributes"]["POSITION"]
    corners = gltf.entry("accessors", placed.primitive.get("indices", positions))["count"]
    vertices = 0 if positions in shared else gltf.entry("accessors", positions)["count"]
    triangles = corners // 3 if placed.primitive.get("mode", _TRIANGLES) == _TRIANGLES else corners
    return len(placed.matrices) * max(triangles, vertices // 3, 0)


def _part(gltf: Gltf, placed: Placed, shared: set[int], image_of: Callable[..., ImageFile]) -> Part:
    primitive, positions = placed.primitive, placed.primitive["attributes"]["POSITION"]
    if extension(primitive, "KHR_draco_mesh_compression") and "bufferView" not in gltf.entry("accessors", positions):
        raise ValueError("it is compressed with KHR_draco_mesh_compression. Export it again without compression.")
    count = len(gltf.accessor(positions))
    triangles = _triangles(gltf, primitive, count)
    kept: slice | np.ndarray = slice(None)
    if positions in shared:  # or each material would bring a copy of all the others' vertices
        kept, triangles = np.unique(triangles, return_inverse=True)

    def read(index: int, *widths: int) -> np.ndarray:
        if len(values := gltf.accessor(index, *widths)) != count:
            raise ValueError(f"accessor {index} has {len(values):,} elements for {count:,} vertices.")
        return values[kept].astype(np.float64)

    def attribute(name: str, *widths: int) -> np.ndarray | None:
        """With the morph targets added at their default weights."""
        if name not in primitive["attributes"]:
            return None
        values = read(primitive["attributes"][name], *widths)[:, : widths[0]]
        weights = placed.node.get("weights") or placed.mesh.get("weights") or ()
        for weight, target in zip(weights, primitive.get("targets", ()), strict=False):
            if weight and name in target:
                values += weight * read(target[name], *widths)[:, : widths[0]]
        return values

    material, image, lookup = _material(gltf, primitive, image_of)
    transform = extension(lookup, "KHR_texture_transform")
    uvs = attribute(f"TEXCOORD_{transform.get('texCoord', lookup.get('texCoord', 0))}", 2)
    if uvs is not None and transform:
        cos, sin = np.cos(transform.get("rotation", 0)), np.sin(transform.get("rotation", 0))
        # Anticlockwise as the image is seen, with v pointing down.
        uvs = (uvs * transform.get("scale", 1)) @ [[cos, -sin], [sin, cos]] + transform.get("offset", 0)

    if "skin" in placed.node and "JOINTS_0" in primitive["attributes"]:  # then the node's own place does not count
        matrices = _skinned(gltf, gltf.entry("skins", placed.node["skin"]), attribute)[None]
    else:
        matrices = placed.matrices[:, None]
    vertices, normals, colors = attribute("POSITION", 3), attribute("NORMAL", 3), attribute("COLOR_0", 3, 4)
    assert vertices is not None
    return _placed(Part(vertices, triangles.reshape(-1, 3), normals, uvs, colors, material, image), matrices)


def _triangles(gltf: Gltf, primitive: Json, count: int) -> np.ndarray:
    indices = np.arange(count)
    if "indices" in primitive:
        indices = checked_indices(gltf.accessor(primitive["indices"], 1)[:, 0], count)
    mode, i = primitive.get("mode", _TRIANGLES), np.arange(len(indices) - 2)
    if mode == _STRIP:
        return indices[np.stack([i, i + 1 + i % 2, i + 2 - i % 2], axis=1)]
    if mode == _FAN:
        return indices[np.stack([i + 1, i + 2, 0 * i], axis=1)]
    if mode != _TRIANGLES or len(indices) % 3:
        raise ValueError(f"a primitive of mode {mode} with {len(indices):,} corners is not whole triangles.")
    return indices.reshape(-1, 3)


def _skinned(gltf: Gltf, skin: Json, attribute: Callable[..., np.ndarray | None]) -> np.ndarray:
    """[V, 4, 4]: each vertex's blend of its joints' matrices."""
    joints = np.array([gltf.world(joint) for joint in skin["joints"]])
    if "inverseBindMatrices" in skin:
        joints = joints @ gltf.accessor(skin["inverseBindMatrices"], 16)[: len(joints)].reshape(-1, 4, 4).mT
    blend, n = np.zeros((1, 4, 4)), 0
    while (indices := attribute(f"JOINTS_{n}", 4)) is not None:
        if (weights := attribute(f"WEIGHTS_{n}", 4)) is None:
            raise ValueError(f"a primitive has JOINTS_{n} but no WEIGHTS_{n}.")
        for index, weight in zip(indices.T, weights.T, strict=True):
            blend = (
                blend + weight[:, None, None] * joints[checked_indices(index * (weight != 0), len(joints), "joints")]
            )
        n += 1
    total = blend[:, 3:, 3:]  # of the weights, which rounding leaves a little off 1
    return np.where(total > 0, blend / total, np.eye(4))


def _placed(part: Part, matrices: np.ndarray) -> Part:
    """A copy for each instance. `matrices` is [instances, V or 1, 4, 4]."""
    copies, linear, count = len(matrices), matrices[..., :3, :3], len(part.vertices)
    vertices = _times(linear, part.vertices) + matrices[..., :3, 3]
    # The cofactors turn normals as the inverse transpose does, and exist even where a scale is 0.
    cofactors = np.cross(linear[..., [1, 2, 0], :], linear[..., [2, 0, 1], :])
    mirrors = (cofactors[..., 0, :] * linear[..., 0, :]).sum(axis=-1) < 0
    normals = part.normals
    if normals is not None:
        normals = _times(np.where(mirrors[..., None, None], -cofactors, cofactors), normals).reshape(-1, 3)
    turned = np.broadcast_to(mirrors, (copies, count))[:, part.triangles[:, :1]]  # so that the front stays the front
    triangles = np.where(turned, part.triangles[:, ::-1], part.triangles) + count * np.arange(copies)[:, None, None]
    uvs, colors = (None if values is None else np.tile(values, (copies, 1)) for values in (part.uvs, part.colors))
    return Part(vertices.reshape(-1, 3), triangles.reshape(-1, 3), normals, uvs, colors, part.material, part.image)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return vectors @ matrices[:, 0].mT if matrices.shape[1] == 1 else (matrices @ vectors[..., None])[..., 0]


def _material(
    gltf: Gltf, primitive: Json, image_of: Callable[..., ImageFile]
) -> tuple[Material | None, ImageFile | None, Json]:
    """Also its image, and the JSON that says how to look that up."""
    if "material" not in primitive:
        return None, None, {}
    given = gltf.entry("materials", primitive["material"])
    model, word = given.get("pbrMetallicRoughness", {}), "baseColor"
    if "KHR_materials_pbrSpecularGlossiness" in given.get("extensions", {}):
        model, word = extension(given, "KHR_materials_pbrSpecularGlossiness"), "diffuse"
    color, specular = (_srgb_factor(model, f"{name}Factor") for name in (word, "specular"))
    lookup, glossy = model.get(f"{word}Texture"), model.get("specularGlossinessTexture")
    if "specularFactor" in model and not lookup and not glossy:
        color = with_metals(color, specular)
    material = Material(str(given.get("name", "")), tuple(color.tolist()))
    if not lookup:
        # gltfpack puts the scale of its quantised UVs on each of a material's textures, whichever those are.
        others = [value for owner in (given, model) for key, value in owner.items() if key.endswith("Texture")]
        return material, None, others[0] if others else {}
    texture = gltf.entry("textures", lookup["index"])
    sampler = gltf.entry("samplers", texture["sampler"]) if "sampler" in texture else {}
    wrap = _WRAPS[sampler.get("wrapS", 10497)], _WRAPS[sampler.get("wrapT", 10497)]
    material = material._replace(wrap=wrap, filter="nearest" if sampler.get("magFilter") == _NEAREST else "linear")
    image = image_of(_source(texture))
    if glossy and glossy | {"index": 0} == lookup | {"index": 0} and min(*color, *specular) == 1:  # texel for texel
        image = image._replace(specular=image_of(_source(gltf.entry("textures", glossy["index"]))).data)
    return material, image, lookup


def _srgb_factor(model: Json, name: str) -> np.ndarray:
    red, green, blue, *_ = map(float, model.get(name, (1, 1, 1)))
    return to_srgb(np.nan_to_num([red, green, blue]).clip(0, 1))


def _source(texture: Json) -> int | None:
    """A texture's image. Extensions for other formats name one too, which serves if there is no PNG or JPEG."""
    return next((one["source"] for one in (texture, *texture.get("extensions", {}).values()) if "source" in one), None)


def _image(gltf: Gltf, index: int | None) -> ImageFile:
    if index is None:
        return ImageFile("a texture's image", None)
    image, name = gltf.entry("images", index), f"image {index}"
    if "uri" not in image:  # gltfpack leaves an empty entry for an image that it could not find
        return ImageFile(name, bytes(gltf.view(image["bufferView"])) if "bufferView" in image else None)
    return ImageFile(name if image["uri"].startswith("data:") else image["uri"], gltf.resource(image["uri"]))
