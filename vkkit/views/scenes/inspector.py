"""A mesh's buffers side by side, with a camera to move and one pixel to look into."""

import html
from dataclasses import replace

import ipywidgets
import numpy as np
from matplotlib.axes import Axes

from vkkit.framework.recording import record
from vkkit.framework.trees import to_host
from vkkit.scene.camera import Camera, Up, bounding_sphere
from vkkit.scene.meshes import Mesh
from vkkit.stages.raster.interpolate import interpolate
from vkkit.views.panel import NARROW_INCHES, Panel, slider
from vkkit.views.scenes.shading import Buffers, atlas_of, mesh_buffers, without_leftovers
from vkkit.views.style import Figure, figure


def buffers_figure(buffers: Buffers, pixel: tuple[int, int], narrow: bool) -> Figure:
    """The six pictures of buffers that are on the host, with a ring around (row, column)."""
    ids, weights, depth = (np.asarray(image) for image in buffers.raster[:3])
    hashed = ((ids[..., None] + 1) * [0.819173, 0.671044, 0.549700]) % 1  # neighbours get unlike colours
    uvs = None if buffers.uvs is None else np.dstack([np.asarray(buffers.uvs) % 1, np.zeros_like(depth)])
    pictures = {
        "Triangle (a colour each)": 0.15 + 0.8 * hashed,
        "Weights (red, green, blue)": np.dstack([weights, 1 - weights.sum(axis=-1)]),
        "Depth (z / w)": depth,
        "Normals (x, y, z as colour)": np.asarray(buffers.normals) / 2 + 0.5,
        "UVs (u red, v green)" if uvs is not None else "UVs (the mesh has none)": uvs,
        "Shaded": np.asarray(buffers.picture),
    }
    rows, columns, width, side = (3, 2, NARROW_INCHES, 1.8) if narrow else (2, 3, 9.6, 2.7)
    height = rows * (0.45 + side * min(ids.shape[0] / ids.shape[1], 1.5))
    result, axes = figure(rows, columns, size=(width, height), sharex=True, sharey=True)
    for one, (title, picture) in zip(axes.flat, pictures.items(), strict=True):
        if picture is depth:
            shown = one.imshow(np.ma.masked_where(ids < 0, depth), cmap="viridis_r", interpolation="nearest")
            result.colorbar(shown, ax=one, shrink=0.8)
        elif picture is not None:
            one.imshow(np.dstack([np.nan_to_num(picture).clip(0, 1), ids >= 0]), interpolation="nearest")
        for color, width in ("black", 3), ("white", 1.2):
            one.plot(*pixel[::-1], "o", markersize=9, fillstyle="none", color=color, markeredgewidth=width)
        one.set_title(title, fontsize=10)
        one.set(xlabel="column", ylabel="row", facecolor="#F2F2F2")
        one.label_outer()
    return result


def describe_pixel(mesh: Mesh, buffers: Buffers, pixel: tuple[int, int]) -> str:
    """Which triangle a pixel sees, what its three vertices hold, and what the weights make of them."""
    triangle, weights, depth = (np.asarray(image)[pixel] for image in buffers.raster[:3])
    heading = f"Row {pixel[0]}, column {pixel[1]}: "
    if triangle < 0:
        return heading + "background"
    corners, weights = np.asarray(buffers.raster.triangles)[triangle], np.r_[weights, max(1 - weights.sum(), 0)]

    def blended(values: np.ndarray) -> np.ndarray:
        return np.vstack([np.asarray(values)[corners], weights @ np.asarray(values)[corners]])

    columns = {
        "weight": np.r_[weights, 1][:, None],
        "position": blended(mesh.vertices),
        "normal": np.vstack([np.asarray(mesh.normals)[corners], np.asarray(buffers.normals)[pixel]]),
    }
    if buffers.uvs is not None:
        columns["uv"] = np.vstack([np.asarray(mesh.uvs)[corners], np.asarray(buffers.uvs)[pixel]])
    more = {} if mesh.colors is None else {"colour": blended(mesh.colors)}
    if atlas := atlas_of(mesh):
        more["uv in its image"] = blended(atlas.uvs)
    color = ", ".join(f"{value:.3f}" for value in np.asarray(buffers.picture)[pixel])
    heading += f"triangle {triangle}, depth {depth:.6f}, shaded ({color})"
    if mesh.materials and mesh.material_ids is not None:
        number = int(np.asarray(mesh.material_ids)[corners[0]])
        heading += f", material {number} {mesh.materials[number].name!r}".removesuffix(" ''")
    return "\n".join([heading, *_table(corners, columns), *(["", *_table(corners, more)] if more else [])])


def _table(corners: np.ndarray, columns: dict[str, np.ndarray]) -> list[str]:
    table = [[f"{label:<16}" for label in ["", *(f"vertex {index}" for index in corners), "this pixel"]]]
    for name, values in columns.items():
        cells = [" ".join(f"{value:7.3f}" for value in row) for row in values]
        cells.insert(0, name.center(len(cells[0])))
        table.append([cell.rjust(max(map(len, cells))) for cell in cells])
    return list(map("    ".join, zip(*table, strict=True)))


class MeshInspector(Panel):
    """`buffers` holds the NumPy arrays on show, and `report` the text about the chosen pixel."""

    def __init__(self, mesh: Mesh, size: tuple[int, int], up: Up) -> None:
        self.mesh = replace(without_leftovers(mesh), normals=mesh.vertex_normals())
        self._sphere, self._up, self._lens = bounding_sphere(mesh), up, {"height": size[0], "width": size[1]}
        self.azimuth, self.elevation = slider("azimuth (°)", 30, -180, 180), slider("elevation (°)", 35, -90, 90)
        self.zoom = slider("zoom", 1.0, 0.25, 8.0, 0.05)
        self._camera = self._aimed().to_device()
        self.row = slider("row", size[0] // 2, 0, size[0] - 1)
        self.column = slider("column", size[1] // 2, 0, size[1] - 1)
        with record() as self._pipeline:
            self._on_device = mesh_buffers(self.mesh, self._camera.view_proj, size)
            # A picture of UVs into an atlas would show neither a seam nor a tile.
            atlas = atlas_of(self.mesh)
            self._own_uvs = interpolate(atlas.uvs, self._on_device.raster) if atlas else None
        self._text = ipywidgets.HTML()
        super().__init__([self.azimuth, self.elevation, self.zoom, self.row, self.column], [self._text])

    def _aimed(self) -> Camera:
        angles = self.azimuth.value, self.elevation.value
        return Camera.frame_sphere(*self._sphere, *angles, self._up, zoom=self.zoom.value, **self._lens)

    def draw(self) -> Figure:
        self._camera.write(self._aimed())
        self._pipeline.run()
        self.buffers, pixel = to_host(self._on_device), (self.row.value, self.column.value)
        self.report = describe_pixel(self.mesh, self.buffers, pixel)
        heading, _, table = self.report.partition("\n")
        self._text.value = f"{html.escape(heading)}<pre>{table}</pre>"
        shown = self.buffers if self._own_uvs is None else self.buffers._replace(uvs=to_host(self._own_uvs))
        return buffers_figure(shown, pixel, self.narrow)

    def clicked(self, axes: Axes, x: float, y: float) -> None:
        if axes in self.figure.axes[:6]:  # the seventh is the colour bar
            self.column.value, self.row.value = round(x), round(y)

    def __repr__(self) -> str:
        return self.report
