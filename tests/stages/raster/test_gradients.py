"""The backward stages, and the forward ones that exist for gradients' sake."""

import numpy as np
import pytest
from helpers import checked, profiled, with_device_length

import vkkit
from vkkit.kit import to_host
from vkkit.stages.raster.antialias import antialias_backward
from vkkit.stages.raster.interpolate_backward import interpolate_backward
from vkkit.stages.raster.pixel_derivatives import pixel_derivatives_backward
from vkkit.stages.raster.rasterize_backward import rasterize_backward
from vkkit.stages.raster.texture_backward import texture_backward

SIZE = 21, 27
CUBE = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], float)
QUADS = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
FACES = QUADS[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3)


def seen(points, eyes=((3.1, -2.2, -4.3), (-4.2, -1.3, 2.9)), size=SIZE):
    cameras = [vkkit.Camera.look_at(eye, width=size[1], height=size[0], near=0.5, far=50) for eye in eyes]
    return np.float32([np.c_[points, np.ones(len(points))] @ camera.view_proj.T for camera in cameras])


@pytest.fixture
def scene():
    """Two views of a cube with a fin on one edge, which three triangles then share, and a floor that passes the eye."""
    points = np.r_[CUBE, [[2.3, -1.9, 0.2], [-9, 1.4, 7], [9, 1.5, 2], [-1, 1.3, -14]]]
    positions = seen(points)
    assert (positions[..., 3] < 0).any()
    return positions, vkkit.rasterize(positions, np.r_[FACES, [[4, 5, 8], [9, 10, 11]]], SIZE)


def redrawn(raster, positions):
    """The float64 weights and depth of the same triangles at the same pixels, for other positions."""
    view, y, x = covered = np.nonzero(raster.triangle >= 0)
    corners = positions[view[:, None], raster.triangles[raster.triangle[covered]]]
    rays = np.c_[(2 * x + 1) / SIZE[1] - 1, (2 * y + 1) / SIZE[0] - 1, np.ones(len(x))]
    shares = np.linalg.solve(corners[..., [0, 1, 3]].swapaxes(1, 2), rays[..., None])[..., 0]
    weights, depth = np.zeros(raster.weights.shape), np.zeros(raster.depth.shape)
    weights[covered], depth[covered] = shares[:, :2] / shares.sum(1, keepdims=True), np.sum(shares * corners[..., 2], 1)
    return raster._replace(weights=weights, depth=depth)


def assert_differences_agree(gradient, function, x, cotangent, step=1e-6):
    """With central differences of the sum of function(x) * cotangent, for each element of x."""
    x, exact = np.asarray(x, np.float64), np.zeros(np.shape(x))
    for at in np.ndindex(x.shape):
        move = np.zeros(x.shape)
        move[at] = step
        exact[at] = np.sum((function(x + move).astype(float) - function(x - move)) * cotangent) / (2 * step)
    assert np.abs(exact).max() > 0
    np.testing.assert_allclose(gradient, exact, rtol=0, atol=1e-3 * np.abs(exact).max())


def noise(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def test_rasterize_against_finite_differences(scene, rng):
    (positions, raster), d_weights, d_depth = scene, noise(rng, 2, *SIZE, 2), noise(rng, 2, *SIZE)
    host = to_host(raster)
    found = checked(rasterize_backward, d_weights, None, raster, positions)["positions"]
    assert_differences_agree(found, lambda x: redrawn(host, x).weights, positions, d_weights)
    found = checked(rasterize_backward, None, d_depth, raster, positions)["positions"]
    assert_differences_agree(found, lambda x: redrawn(host, x).depth, positions, d_depth)


@pytest.mark.parametrize("shape", [(12,), (12, 3), (2, 12, 8)])
def test_interpolate_against_finite_differences(scene, rng, shape):
    raster, attributes, cotangent = scene[1], noise(rng, *shape), noise(rng, 2, *SIZE, *shape[1:][-1:])
    host, own, blend = to_host(raster), rng.integers(0, 12, (14, 3)), vkkit.interpolate.reference
    found = checked(interpolate_backward, cotangent, attributes, raster, own)
    assert_differences_agree(found["attributes"], lambda x: blend(x, host, own), attributes, cotangent, 1)
    for axis, step in enumerate(np.eye(2)):
        moved = blend(attributes, host._replace(weights=host.weights + step), own) - blend(attributes, host, own)
        exact = (moved * cotangent).reshape(2, *SIZE, -1).sum(axis=-1)
        np.testing.assert_allclose(found["weights"][..., axis], exact, atol=1e-4)


@pytest.mark.parametrize("shape", [(12, 2), (2, 12, 5)])
def test_pixel_derivatives_against_finite_differences(scene, rng, shape):
    (positions, raster), uvs, cotangent = scene, noise(rng, *shape), noise(rng, 2, *SIZE, 2 * shape[-1])
    host, own, reference = to_host(raster), rng.integers(0, 12, (14, 3)), vkkit.pixel_derivatives.reference
    derivatives = checked(vkkit.pixel_derivatives, uvs, raster, positions, own)
    for axis in 0, 1:  # moving the picture one way is moving the pixel the other
        shift = positions[..., 3:] * np.eye(4)[axis] * 0.002 / SIZE[1 - axis]
        ahead, behind = (vkkit.interpolate.reference(uvs, redrawn(host, positions + s), own) for s in (-shift, shift))
        np.testing.assert_allclose(derivatives[..., axis::2], (ahead - behind) / 0.002, atol=2e-3, rtol=2e-3)

    found = checked(pixel_derivatives_backward, cotangent, uvs, raster, positions, own)
    assert_differences_agree(found["uvs"], lambda x: reference(x, host, positions, own), uvs, cotangent)
    assert_differences_agree(
        found["positions"], lambda x: reference(uvs, redrawn(host, x), x, own), positions, cotangent
    )


def test_antialias_against_finite_differences(scene, rng):
    (positions, raster), color, cotangent = scene, noise(rng, 2, *SIZE, 3), noise(rng, 2, *SIZE, 3)
    host, reference = to_host(raster), vkkit.antialias.reference
    blended = checked(vkkit.antialias, color, raster, positions)
    np.testing.assert_allclose(blended, reference(color, host, positions), atol=1e-4)  # with no pixel excused
    assert 50 < (blended != color).any(axis=-1).sum() < 250
    found = checked(antialias_backward, cotangent, color, raster, positions)
    assert_differences_agree(found["positions"], lambda x: reference(color, host, x), positions, cotangent)
    other = noise(rng, *color.shape)
    assert np.sum(found["color"] * other) == pytest.approx(np.sum(reference(other, host, positions) * cotangent), 1e-4)


@pytest.mark.parametrize(
    ("shape", "filter", "wrap"),
    [
        ((5, 7, 3), "nearest", "repeat"),
        ((3, 4), "linear", "clamp"),
        ((2, 3, 2, 8), "linear", "repeat"),
        ((11, 6, 3), "mipmap", "repeat"),
        ((2, 1, 7, 5), "mipmap", "clamp"),
    ],
)
def test_texture_against_finite_differences(rng, shape, filter, wrap):
    image, uv = noise(rng, *shape), (rng.integers(-100, 400, (2, 3, 3, 2)) + 0.3).astype(np.float32) / 256
    steps = None
    if filter == "mipmap":  # clear of whole levels, where the blend has a kink
        steps, sides = noise(rng, 2, 3, 3, 2, 2), np.array(shape[-2:-4:-1])[:, None]
        scale = 2 ** (rng.integers(-1, 4, (2, 3, 3)) + 0.4) / np.linalg.norm(steps * sides, 2, axis=(-2, -1))
        steps = steps.reshape(2, 3, 3, 4) * scale[..., None]
    inputs = {"image": image, "uv": uv, "filter": filter, "wrap": wrap, "derivatives": steps}
    cotangent = noise(rng, *checked(vkkit.texture, **inputs).shape)
    for name, found in checked(texture_backward, cotangent, **inputs).items():
        if filter == "nearest" and name == "uv":
            assert not found.any()
            continue
        function = lambda x, name=name: vkkit.texture.reference(**inputs | {name: x})  # noqa: E731
        assert_differences_agree(found, function, inputs[name], cotangent, 1 if name == "image" else 2**-12)


@pytest.mark.parametrize("sides", [(1, 1), (1, 9), (16, 4), (37, 21), (130, 3)])
def test_mipmaps_of_any_size_keep_the_mean(rng, sides):
    image, uv = noise(rng, *sides, 3), rng.uniform(-1, 2, (9, 13, 2))
    steps = noise(rng, 9, 13, 4) * 2 ** rng.uniform(-9, 1, (9, 13, 1))
    steps[0], steps[1], steps[2, 0, 1], steps[2, 1, 2], uv[2, 2] = 0, 3e38, np.nan, np.inf, np.nan
    found = checked(vkkit.texture, image, uv, "mipmap", derivatives=steps)
    np.testing.assert_allclose(found[0], vkkit.texture.reference(image, uv[0]), atol=1e-5)
    np.testing.assert_allclose(found[1], np.tile(image.mean(axis=(0, 1)), (13, 1)), atol=1e-5)
    assert not found[2, :3].any()
    gradients = checked(texture_backward, noise(rng, 9, 13, 3), image, uv, "mipmap", "repeat", steps)
    assert all(np.isfinite(one).all() for one in gradients.values())
    d_image = texture_backward(noise(rng, 9, 13, 3), image, uv, "mipmap", "repeat", steps)["image"]
    assert d_image.storage.nbytes == d_image.nbytes  # an export saves a whole buffer


def coverage(positions, triangles, size):
    raster = vkkit.rasterize(positions, triangles, size)
    return vkkit.antialias((raster.triangle >= 0).astype(np.float32), raster, positions)


def area_and_gradient(positions, triangles, size):
    image, pullback = vkkit.vjp(lambda x: coverage(x, triangles, size), np.float32(positions))
    return image.numpy().sum(), pullback(np.ones(image.shape, np.float32))[0].numpy()


@pytest.mark.parametrize(
    "points", [[[-0.71, -0.62], [0.83, -0.33], [-0.1, 0.77]], [[-0.5, -0.5], [-0.5, 0.5], [0.5, -0.5]]]
)
def test_the_area_of_a_triangle_has_its_closed_form(points):
    w = np.array([[1.0], [2], [0.5]])
    area, gradient = area_and_gradient(np.c_[points, [0.5] * 3, [1] * 3] * w, [[0, 1, 2]], (96, 128))
    signed = np.linalg.det(np.c_[points, [1] * 3]) / 2 * 48 * 64
    exact = (np.roll(points, -1, 0) - np.roll(points, 1, 0))[:, ::-1] * [1, -1] * np.sign(signed) / 2 * 48 * 64
    exact = np.c_[exact, [0] * 3, -np.sum(exact * points, axis=1)] / w
    assert area == pytest.approx(abs(signed), rel=2e-3)
    np.testing.assert_allclose(gradient, exact, atol=0.05 * np.abs(exact).max())


def test_seams_windings_and_doubled_faces_leave_a_silhouette_as_it_is(rng):
    size = 64, 64
    positions = seen(CUBE, size=size)
    area, gradient = area_and_gradient(positions, FACES, size)
    assert np.abs(gradient).max() > 10
    for faces in rng.permuted(FACES, axis=1), np.r_[FACES, FACES[:, ::-1]]:
        other_area, other = area_and_gradient(positions, faces, size)
        assert other_area == pytest.approx(area)
        np.testing.assert_allclose(other, gradient, atol=1e-2)
    _, apart = area_and_gradient(positions[:, FACES.ravel()], np.arange(36).reshape(-1, 3), size)
    welded = (FACES.ravel() == np.arange(8)[:, None]) @ apart  # a seam within a pixel of the outline counts too
    assert np.sum(welded * gradient) > 0.97 * np.linalg.norm(welded) * np.linalg.norm(gradient)


def test_only_silhouettes_are_blended(rng):
    fan = np.c_[np.zeros(300, int), np.arange(300) + 1, (np.arange(300) + 1) % 300 + 1]
    turns = np.arange(300) * 2 * np.pi / 300
    positions = np.r_[[[0.1, 0.05, 0.5, 1]], np.c_[2 * np.cos(turns), 2 * np.sin(turns), [0.5] * 300, [1] * 300]]
    color, raster = noise(rng, *SIZE), vkkit.rasterize(positions, fan, SIZE)
    np.testing.assert_array_equal(checked(vkkit.antialias, color, raster, positions), color)


def render(positions, uvs, image, triangles, size=SIZE):
    raster = vkkit.rasterize(positions, triangles, size)
    steps = vkkit.pixel_derivatives(uvs, raster, positions)
    color = vkkit.texture(image, vkkit.interpolate(uvs, raster), "mipmap", derivatives=steps)
    return vkkit.antialias(color, raster, positions)


def pulled(cotangent, *arguments):
    return to_host(vkkit.vjp(render, *arguments)[1](cotangent)[:3])


def test_broken_triangles_get_zero_and_poison_nothing(rng):
    positions, uvs, image, cotangent = seen(CUBE), noise(rng, 8, 2), noise(rng, 11, 6, 3), noise(rng, 2, *SIZE, 3)
    extra = np.float32([[np.nan, 0, 1, 2], [0, np.inf, 1, 2], [0, 0, -5, -1], [1, 0, -5, -1], [0, 1, -5, -1]])
    more = np.concatenate([positions, [extra] * 2], axis=1), np.r_[uvs, np.full((5, 2), np.nan, np.float32)]
    broken = [[0, 1, 8], [9, 4, 6], [10, 11, 12], [2, 2, 3], [5, 5, 5], [0, 4, 99]]
    found = pulled(cotangent, *more, image, vkkit.array(np.r_[FACES, broken], np.uint32))
    assert not found[0][:, 8:].any()
    assert not found[1][8:].any()
    for got, clean in zip(
        [found[0][:, :8], found[1][:8], found[2]], pulled(cotangent, positions, uvs, image, FACES), strict=True
    ):
        np.testing.assert_allclose(got, clean, atol=1e-5 * np.abs(clean).max())


def test_a_line_that_snapping_gives_an_area_gets_zero():
    points = (np.array([8.5, 8.5]) + np.outer([-3.0007, 2.0021, 5.0043], [1, 0.3])) / 8 - 1
    positions = np.float32(np.c_[points, [0.5] * 3, [1] * 3])
    shown = np.zeros((16, 16), np.int32), np.full((16, 16, 2), 0.3, np.float32), np.zeros((16, 16), np.float32)
    raster = vkkit.Raster(*map(vkkit.array, (*shown, np.uint32([[0, 1, 2]]))))
    assert not checked(rasterize_backward, shown[1], None, raster, positions)["positions"].any()
    assert not checked(vkkit.pixel_derivatives, np.eye(3, 2), raster, positions).any()


@pytest.mark.parametrize("scale", [2.0**-70, 2.0**70])
def test_the_scale_of_clip_space_changes_only_the_scale_of_its_gradient(rng, scale):
    positions, *rest, cotangent = seen(CUBE), noise(rng, 8, 2), noise(rng, 11, 6, 3), FACES, noise(rng, 2, *SIZE, 3)
    plain, scaled = (pulled(cotangent, positions * np.float32(one), *rest)[0] for one in (1, scale))
    np.testing.assert_allclose(scaled * scale, plain, atol=1e-5 * np.abs(plain).max())


def test_a_recorded_step_follows_its_inputs(rng):
    positions, *rest = map(vkkit.array, (seen(CUBE), noise(rng, 8, 2), noise(rng, 11, 6, 3), np.uint32(FACES)))
    cotangent = vkkit.array(noise(rng, 2, *SIZE, 3))
    with vkkit.record() as step:
        gradients = vkkit.vjp(render, positions, *rest)[1](cotangent)[:3]
    for scale in 0.7, 1.2:
        positions.write(seen(CUBE * scale))
        step.run()
        for got, plain in zip(to_host(gradients), pulled(cotangent, positions, *rest), strict=True):
            np.testing.assert_allclose(got, plain, atol=1e-5 * np.abs(plain).max())


def test_one_gradient_alone_is_the_same(rng):
    inputs, cotangent = [seen(CUBE), noise(rng, 8, 2), noise(rng, 11, 6, 3)], noise(rng, 2, *SIZE, 3)
    for i, together in enumerate(pulled(cotangent, *inputs, FACES)):
        _, pullback = vkkit.vjp(lambda x, i=i: render(*inputs[:i], x, *inputs[i + 1 :], FACES), inputs[i])
        np.testing.assert_allclose(pullback(cotangent)[0], together, atol=1e-5 * np.abs(together).max())


def test_a_backward_is_tuned_under_the_key_that_a_pullback_looks_up(scene, rng):
    (positions, raster), color = scene, noise(rng, 2, *SIZE, 3)
    lookups = color[0], color[..., :2], "mipmap", "repeat", noise(rng, 2, *SIZE, 4)
    for forward, back, inputs in (
        (vkkit.antialias, antialias_backward, (color, raster, positions)),
        (vkkit.texture, texture_backward, lookups),
    ):
        saved = forward.saving(*inputs)[1]
        assert back.problem(back.bind(color, *inputs)) == back.problem(back.bind(color, *inputs, **saved))


def test_packed_passes_on_the_gradients_of_its_parts(scene, rng):
    (positions, raster), cotangent = scene, noise(rng, 2, *SIZE, 4)
    _, pullback = vkkit.vjp(lambda x: vkkit.rasterize(x, raster.triangles, SIZE).packed(), positions)
    exact = rasterize_backward.reference(cotangent[..., :2], cotangent[..., 2], to_host(raster), positions)["positions"]
    np.testing.assert_allclose(pullback(cotangent)[0], exact, atol=1e-4 * np.abs(exact).max())


def test_lengths_on_the_device(rng):
    positions, uvs, image, cotangent = seen(CUBE)[0], noise(rng, 8, 2), noise(rng, 11, 6, 3), noise(rng, *SIZE, 3)
    found = pulled(cotangent, with_device_length(positions), with_device_length(uvs), image, with_device_length(FACES))
    for got, plain in zip(found, pulled(cotangent, positions, uvs, image, FACES), strict=True):
        np.testing.assert_allclose(got, plain, atol=1e-5 * np.abs(plain).max())
    given, uv, steps = (with_device_length(noise(rng, 50, channels)) for channels in (3, 2, 4))
    checked(texture_backward, given, image, uv, "mipmap", "repeat", steps)
    checked(vkkit.texture, image, uv, "mipmap", "repeat", steps.numpy())
    checked(texture_backward, noise(rng, 2, 5, 3), np.stack([image, -image]), with_device_length(noise(rng, 2, 5, 2)))
    raster = vkkit.rasterize(seen(CUBE), FACES, SIZE)
    first = vkkit.Raster(*(one.with_count(vkkit.array(np.uint32(1))) for one in raster[:3]), raster.triangles)
    checked(interpolate_backward, noise(rng, 1, *SIZE, 2), uvs, first)


@pytest.mark.parametrize(("vertices", "faces", "size"), [(8, 0, SIZE), (0, 0, SIZE), (8, 12, (0, 5))])
def test_empty_inputs(rng, vertices, faces, size):
    inputs = seen(CUBE)[:, :vertices], noise(rng, vertices, 2), noise(rng, 11, 6, 3)
    found = pulled(np.ones((2, *size, 3), np.float32), *inputs, FACES[:faces], size)
    assert [one.shape for one in found] == [one.shape for one in inputs]
    assert not found[0].any()
    assert found[2].sum() == pytest.approx(6 * size[0] * size[1])  # the background's
    for stage in vkkit.antialias, vkkit.pixel_derivatives:
        first = np.ones((2, *size)) if stage is vkkit.antialias else inputs[1]
        checked(stage, first, vkkit.rasterize(inputs[0], FACES[:faces], size), inputs[0])


def check_scatters(rng, config):
    """On noise, so that a subgroup has lists of peers of every length, with a background that looks up one place."""
    shown = rng.integers(-1, 3, (37, 45), np.int32) * 4, rng.uniform(0, 0.5, (37, 45, 2)), np.zeros((37, 45))
    shown[0][10:, :20] = rng.integers(0, 3000, (27, 20))
    triangles = vkkit.array(rng.integers(0, 40, (3000, 3), np.uint32))
    raster = vkkit.Raster(vkkit.array(shown[0]), *(vkkit.array(one, np.float32) for one in shown[1:]), triangles)
    checked(interpolate_backward, noise(rng, 37, 45, 3), noise(rng, 40, 3), raster, config=config)
    uv = shown[1] * (np.arange(37) % 30 < 4)[:, None, None]
    checked(texture_backward, noise(rng, 37, 45, 3), noise(rng, 11, 6, 3), uv, config=config)


@pytest.mark.subgroups
def test_sums_over_subgroups(rng):
    check_scatters(rng, {"tile_width": 2})


@pytest.mark.parametrize("config", [{"combine": False, "tile_width": 32}, {"coalesce": False, "local_size": 64}])
def test_the_other_ways_to_add(rng, config):
    check_scatters(rng, config)


def test_without_float_atomics(rng):
    with profiled("minimum"):
        assert "shaderBufferFloat32AtomicAdd" not in vkkit.device().features
        check_scatters(rng, None)


def test_bad_arguments(scene):
    (positions, raster), image = scene, np.ones((4, 4))
    for message, call in {
        "those that were drawn": lambda: vkkit.antialias(np.ones((2, *SIZE)), raster, positions[0]),
        "color must be the raster's": lambda: vkkit.antialias(np.ones(SIZE), raster, positions),
        "out of range for 5": lambda: vkkit.pixel_derivatives(np.ones((12, 2)), raster, positions[:, :5]),
        "go together": lambda: vkkit.texture(image, np.ones((5, 2)), "mipmap"),
        "filter='mipmap'": lambda: vkkit.texture(image, np.ones((5, 2)), derivatives=np.ones((5, 4))),
        r"must be \[5, 4\]": lambda: vkkit.texture(image, np.ones((5, 2)), "mipmap", derivatives=np.ones((5, 2))),
        "cotangent must be": lambda: interpolate_backward(np.ones(SIZE), np.ones(12), raster),
        "wanted is a tuple": lambda: texture_backward(np.ones(5), image, np.ones((5, 2)), wanted=("texels",)),
        "triangles must be": lambda: vkkit.interpolate(np.ones(12), raster._replace(triangles=raster.triangles[0])),
    }.items():
        with pytest.raises((ValueError, IndexError), match=message):
            call()
    with pytest.raises(IndexError, match="out of range for the uvs"):
        vkkit.pixel_derivatives(
            np.ones((3, 2)), raster, positions, vkkit.array(raster.triangles.numpy()).copy() + 1
        ).numpy()


def test_against_nvdiffrast(samples):
    peer = np.load(samples / "gradients/nvdiffrast.npz")

    def pictures(positions, attributes, uvs, image):
        raster = vkkit.rasterize(positions, peer["triangles"], (48, 64), (-1, 1))
        color, uv = vkkit.interpolate(attributes, raster), vkkit.interpolate(uvs, raster)
        steps = vkkit.pixel_derivatives(uvs, raster, positions)
        return {
            "interpolated": color,
            "uv_derivatives": steps,
            "linear": vkkit.texture(image, uv),
            "mipmapped": vkkit.texture(image, uv, "mipmap", derivatives=steps),
            "antialiased": vkkit.antialias(color, raster, positions),
        }

    names, same = ["positions", "attributes", "uvs", "image"], peer["d_noise"].any(axis=-1)
    results, pullback = vkkit.vjp(pictures, *(peer[name] for name in names))
    errors = {}
    for output, result in to_host(results).items():
        errors[output] = np.abs(result - peer[output])[same].max() / np.abs(peer[output]).max()
        if output != "uv_derivatives":
            cotangent = dict.fromkeys(results) | {output: peer["d_smooth" if output == "antialiased" else "d_noise"]}
            for name, found in zip(names, to_host(pullback(cotangent)), strict=True):
                if (key := f"{output}.{name}") in peer:
                    errors[key] = np.abs(found - peer[key]).max() / np.abs(peer[key]).max()
                if key == "antialiased.positions":
                    cosine = np.sum(found * peer[key]) / np.linalg.norm(found) / np.linalg.norm(peer[key])
    assert cosine > 0.95
    for key, error in errors.items():
        assert key.startswith("antialiased.") or error < 1e-3, key  # see the next test


def test_antialias_against_nvdiffrast_on_its_own_raster(samples):
    """Six pixels see another triangle there, which is all that sets the antialiased gradients apart."""
    peer = np.load(samples / "gradients/nvdiffrast.npz")
    packed, positions, attributes = peer["packed"], peer["positions"], peer["attributes"]
    images = np.int32(packed[..., 3] - 1), packed[..., :2], packed[..., 2]
    raster = vkkit.Raster(*map(vkkit.array, (*images, np.uint32(peer["triangles"]))))

    def picture(attributes, positions, weights):
        return vkkit.antialias(vkkit.interpolate(attributes, raster._replace(weights=weights)), raster, positions)

    result, pullback = vkkit.vjp(picture, attributes, positions, raster.weights)
    d_attributes, d_positions, d_weights = pullback(peer["d_smooth"])
    d_positions += rasterize_backward(d_weights, None, raster, positions)["positions"]
    for key, found, bound in ("", result, 1e-4), (".attributes", d_attributes, 1e-5), (".positions", d_positions, 1e-3):
        exact = peer[f"antialiased{key}"]
        np.testing.assert_allclose(found, exact, rtol=0, atol=bound * np.abs(exact).max())


@pytest.mark.parametrize("seed", range(6))
def test_random_meshes(seed):
    """Few vertices, so that many triangles share each edge; some behind the camera, and some on pixel centres."""
    rng = np.random.default_rng(seed)
    size, points = tuple(rng.integers(1, 40, 2)), rng.uniform(-1.3, 1.3, (3, 9, 4))
    points[..., 2], points[..., 3] = rng.uniform(-0.1, 1, (3, 9)), rng.choice([1, 1, 2, 0.5, -1], (3, 9))
    points[0, :, :2], points[0, :, 3] = (2 * rng.integers(0, size[::-1], (9, 2)) + 1) / size[::-1] - 1, 1
    raster, uvs = vkkit.rasterize(points, rng.integers(0, 9, (20, 3)), size), noise(rng, 9, 2)
    color, cotangent = noise(rng, 2, 3, *size, 4)
    checked(vkkit.antialias, color, raster, points)
    checked(antialias_backward, cotangent, color, raster, points)
    checked(vkkit.pixel_derivatives, uvs, raster, points)
    checked(pixel_derivatives_backward, cotangent, uvs, raster, points)
    checked(rasterize_backward, color[..., :2], color[..., 2], raster, points)
