"""The gradient of `render_splats`.

It lists the tiles' splats again, since the forward pass had them only in scratch. Then it goes back through the blend,
which gives a few sums for each splat, and through the projection, which turns those into the gradients.
"""

from typing import Any

from vkkit.errors import UnsupportedError
from vkkit.kit import Array, Config, ceil_div, empty, fill, float32_input, pick, shader, stage, zeros
from vkkit.scene.camera import DeviceCamera
from vkkit.scene.splats import Splats
from vkkit.stages.arrays.elementwise import elementwise
from vkkit.stages.raster.gradients import float_atomics
from vkkit.stages.scans.scan import reduce
from vkkit.stages.splats import reference
from vkkit.stages.splats.render_splats import Frame, Tiling, prepare_scene

PARTS = ("means", "scales", "quats", "opacities", "sh")
EVERYTHING = (*PARTS, "world_to_camera", "background")


def _prepare(arguments: dict[str, Any]) -> None:
    prepare_scene(arguments)
    cotangent, splats, camera, frame, saved, wanted = arguments.values()
    if isinstance(wanted, str) or not set(wanted) <= set(EVERYTHING):
        raise ValueError(f"wanted is a tuple of some of {', '.join(EVERYTHING)}; got {wanted!r}.")
    size, n = (camera.height, camera.width), min(part.capacity for part in vars(splats).values())
    if not isinstance(frame, Frame) or frame.alpha.full_shape != size or saved["projected"].capacity != n:
        raise ValueError("frame and saved must be what render_splats.saving gave for these splats and this camera.")
    if not isinstance(cotangent, tuple) or len(cotangent) != len(frame):
        raise TypeError("cotangent is a tuple with an array or None for each of color, alpha and depth.")
    given: list[Any] = [None if one is None else float32_input(one, "cotangent") for one in cotangent]
    for name, one, drawn in zip(Frame._fields, given, frame, strict=True):
        if one is not None and one.full_shape != drawn.full_shape:
            raise ValueError(f"The cotangent of {name} must have shape {drawn.full_shape}; got {one.full_shape}.")
    arguments.update(cotangent=Frame(*given), wanted=tuple(wanted))


def _needed_sums(wanted: set[str], cotangent: Frame, degree: int, antialiased: bool) -> Config:
    """The shortest run of those in sums.glsl that gives the wanted gradients."""
    moves = bool(wanted & {"means", "world_to_camera"})
    shapes = moves or bool(wanted & {"scales", "quats"})
    colors = "sh" in wanted or (moves and degree > 0 and cotangent.color is not None)
    totals = "opacities" in wanted or (shapes and antialiased)
    first = 0 if colors else 3 if totals else 4
    end = 10 if moves and cotangent.depth is not None else 9 if shapes else 4 if totals else 3
    return {"FIRST_SUM": first, "SUMS": end - first}


@stage(
    space={"teams": [1, 2, 4, 8], "block_height": [4, 8, 16], "unroll": [1, 2, 3]},
    default={"teams": 4, "block_height": 8, "unroll": 2, "local_size": 128, "rows": 3},
    reference=reference.backward,
    check=reference.check_backward,
    prepare=_prepare,
    rules="render_splats_backward",
    planned=True,
)
def render_splats_backward(
    cotangent: Frame,
    splats: Splats,
    camera: DeviceCamera,
    frame: Frame,
    saved: dict[str, Any],
    wanted: tuple[str, ...] = EVERYTHING,
    *,
    config: Config,
) -> dict[str, Array]:
    """The `wanted` gradients by name, for the cotangents of a colour, an alpha and a depth, of which any may be None.

    >>> frame, saved = render_splats.saving(splats, camera)
    >>> vkkit.tune(render_splats_backward, (np.ones(frame.color.shape), None, None), splats, camera, frame, saved)
    """
    config = config | pick(saved, "tile_size")
    tiling, n = Tiling(camera, config), saved["projected"].capacity
    teams, most = config["teams"], min(tiling.lanes, 2 * config["block_height"])
    if teams not in (1, 2, 4, 8) or teams > most or config["unroll"] not in (1, 2, 3):
        raise UnsupportedError(
            "Config 'teams' is 1, 2, 4 or 8, up to the subgroup size and twice 'block_height'; 'unroll' is 1 to 3."
        )
    parts = vars(splats)
    gradients = {name: x.empty_like().with_count(x.device_count) for name, x in parts.items() if name in wanted}
    d_rows = empty((ceil_div(n, tiling.lanes), 3, 4)) if "world_to_camera" in wanted else None
    layout = _needed_sums(set(wanted), cotangent, splats.degree, saved["antialiased"])
    projection = {"local_size": 128, "COEFFICIENTS": splats.sh.full_shape[1], "ANTIALIASED": saved["antialiased"]}
    sums = empty((n, layout["SUMS"]))

    def blend(**tiles: Any) -> None:
        fill(sums)
        shader("render_splats/blend_backward")(
            **tiles,
            **pick(saved, "projected", "background"),
            # A recording can reuse the memory of what is not named here.
            color=None if cotangent.color is None else frame.color,
            alpha=frame.alpha,
            depth=None if cotangent.depth is None else frame.depth,
            **{f"d_{name}": one for name, one in cotangent._asdict().items()},
            sums=sums,
            config=config | layout | float_atomics() | {"WITH_DEPTH": cotangent.depth is not None},
        )

    if n and (gradients or d_rows is not None):
        tiling.run(saved["order"], saved["ordered"], saved["offsets"], blend)
        # Outside the scratch, so that a recording can keep that in the gradients' memory until now.
        shader("render_splats/project_backward")(
            **parts,
            camera=camera.values,
            sums=sums,
            **{f"d_{name}": gradients.get(name) for name in parts},
            d_rows=d_rows,
            capacity=n,
            **tiling.size,
            threads=n,
            config=projection | layout,
        )
    if d_rows is not None:
        gradients["world_to_camera"] = reduce(d_rows, axis=0)
    if "background" in wanted:
        gradients["background"] = zeros(3) if cotangent.color is None else _light_left(cotangent.color, frame.alpha)
    return {name: gradients[name] for name in wanted}


def _light_left(d_color: Array, alpha: Array) -> Array:
    return reduce(elementwise(lambda d, alpha: d * (1 - alpha), d_color.reshape(-1, 3), alpha.reshape(-1, 1)), axis=0)


def backward(
    cotangent: Frame,
    splats: Splats,
    camera: DeviceCamera,
    result: Frame,
    saved: dict[str, Any],
    wanted: tuple[str, ...],
) -> dict[str, Any]:
    """What `vjp` calls."""
    paths = (*(f"splats.{name}" for name in PARTS), "camera.values", "background")
    names = tuple(name for name, path in zip(EVERYTHING, paths, strict=True) if path in wanted)
    found = render_splats_backward(cotangent, splats, camera, result, saved, names)
    values = None
    if "world_to_camera" in found:
        values = zeros(camera.values.full_shape)
        values[16:28] = found["world_to_camera"].reshape(-1)
    return {
        "splats": {name: found.get(name) for name in PARTS},
        "camera": {"values": values, "view_proj": None},
        "background": found.get("background"),
    }
