import copy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import checked, profiled
from stages.splats.scenes import AHEAD, ASIDE, balls, cloud

import vkkit
from vkkit import Camera, Splats, render_splats
from vkkit.framework.checking import Mismatch
from vkkit.framework.trees import to_host
from vkkit.runtime.vulkan.memory import Deferred
from vkkit.stages.splats.render_splats_backward import EVERYTHING, PARTS, render_splats_backward

SKY = (0.1, 0.5, 0.9)


def noise(camera=ASIDE):
    rng, size = np.random.default_rng(1), (camera.height, camera.width)
    return tuple(rng.standard_normal(shape, np.float32) for shape in ((*size, 3), size, size))


def arguments(splats, camera=ASIDE, cotangent=None, **options):
    return cotangent or noise(camera), splats, camera, *render_splats.saving(splats, camera, SKY, **options)


def gradients(*args, **options):
    return checked(render_splats_backward, *arguments(*args, **options))


def assert_close(got, wanted, share, name=""):
    assert np.abs(np.asarray(got) - wanted).max() <= share * np.abs(wanted).max(), name


@pytest.mark.parametrize("antialiased", [False, True])
def test_the_reference_follows_finite_differences_of_the_float64_picture(rng, antialiased):
    splats, cotangent = cloud(rng, 40, 3, size=0.3), noise()
    splats.opacities[:8], splats.means[0], splats.scales[0] = 1, (4.5, 0, 4), 1  # capped alpha; a held slope
    saved = {"background": SKY, "order": None, "antialiased": antialiased}
    found = render_splats_backward.reference(cotangent, splats, ASIDE, None, saved, EVERYTHING)
    start = vars(splats) | {"world_to_camera": ASIDE.world_to_camera[:3], "background": SKY}
    start = {name: np.asarray(values, float) for name, values in start.items()}

    def loss(values):
        camera = copy.copy(ASIDE)
        vars(camera)["world_to_camera"] = np.vstack([values["world_to_camera"], [0, 0, 0, 1]])
        frame = render_splats.reference(SimpleNamespace(**values), camera, values["background"], None, antialiased)
        return sum(np.vdot(part, weights) for part, weights in zip(frame, cotangent, strict=True))

    for name, values in start.items():
        step = 1e-9 * rng.standard_normal(values.shape)  # too short to take a pixel across the cut at 1/255
        difference = (loss(start | {name: values + step}) - loss(start | {name: values - step})) / 2
        assert np.vdot(found[name], step) == pytest.approx(difference, rel=1e-4), name


@pytest.mark.parametrize(("degree", "antialiased"), [(0, False), (1, True), (2, False), (3, True)])
def test_each_degree_and_mode(rng, degree, antialiased):
    assert all(one.any() for one in gradients(cloud(rng, 300, degree), antialiased=antialiased).values())


@pytest.mark.subgroups
@pytest.mark.parametrize("n", [1, 33, 700])
def test_counts(rng, n):
    gradients(cloud(rng, n))


@pytest.mark.parametrize("config", [{"teams": 1, "unroll": 3}, {"teams": 2, "block_height": 4, "unroll": 1}])
def test_configs(rng, config):
    checked(
        render_splats_backward, *arguments(cloud(rng, 300), config={"tile_size": 16, "local_size": 128}), config=config
    )


def test_with_no_float_atomics(rng):
    with profiled("minimum"):
        assert "shaderBufferFloat32AtomicAdd" not in vkkit.device().features
        gradients(cloud(rng, 300))


def test_opaque_splats_that_hide_others_and_reach_in_from_outside(rng):
    splats = replace(cloud(rng, 300, size=0.5), opacities=np.ones(300))
    pose = ASIDE.world_to_camera @ np.diag([2, 2, 2, 1])
    found = gradients(splats, Camera(pose, 40, 70, 5, 60, 75, 51))
    assert 0 < np.count_nonzero(found["opacities"]) < 250


def test_dots_needles_and_discs(rng):
    splats = cloud(rng, 100, 1, size=0.03)
    splats.scales[:5], splats.scales[5:10], splats.scales[10:40, 2] = 0, (30, 1e-2, 1e-2), 0
    gradients(splats, antialiased=True)


def test_needles_far_longer_than_the_picture_keep_their_precision(rng):
    needles = replace(cloud(rng, 20), scales=np.tile([300, 1e-4, 1e-4], (20, 1)))
    checked(render_splats_backward, *arguments(needles), ("means", "quats", "opacities", "sh"))


@pytest.mark.parametrize(
    ("used", "wanted"),
    [("color", ("sh",)), ("alpha", ("opacities", "background")), ("depth", ("quats",)), ("color", ("means",))],
)
def test_only_what_is_wanted_is_worked_out(rng, used, wanted):
    cotangent = tuple(
        one if name == used else None for name, one in zip(("color", "alpha", "depth"), noise(), strict=True)
    )
    found = checked(render_splats_backward, *arguments(cloud(rng, 200, 2), ASIDE, cotangent), wanted)
    assert tuple(found) == wanted
    assert found[wanted[0]].any()


def test_splats_that_are_left_out_get_zero_and_poison_nothing(rng):
    splats = cloud(rng, 80, 1)
    for row, (name, bad) in enumerate((name, bad) for name in PARTS for bad in (np.nan, np.inf, -np.inf)):
        getattr(splats, name).reshape(80, -1)[row, -1] = bad
    splats.quats[15], splats.scales[16], splats.scales[17], splats.opacities[18] = 0, 1e30, 0, 0
    splats.means[19:22] = ASIDE.eye, (0, 0, -30), (90, 0, 3)
    found, alone = (gradients(one, antialiased=True) for one in (splats, splats[22:]))
    for name in EVERYTHING:
        assert name not in PARTS or not found[name][:22].any()
        assert_close(found[name][22:] if name in PARTS else found[name], alone[name], 1e-5, name)


@pytest.mark.parametrize("means", [np.zeros((0, 3)), [(0, 0, -3)]])
def test_with_nothing_in_view_only_the_background_has_a_gradient(means):
    assert [name for name, one in gradients(balls(means), AHEAD).items() if one.any()] == ["background"]


def test_a_given_order_that_repeats_a_splat(rng):
    found = gradients(balls(rng.normal((0, 0, 3), 0.1, (9, 3))), AHEAD, order=[5, 7, 5])
    assert np.flatnonzero(found["opacities"]).tolist() == [5, 7]


def test_splats_chosen_on_the_device(rng):
    splats, keep = cloud(rng, 300), rng.random(300) < 0.5
    found = gradients(Splats(*(vkkit.compact(values, keep) for values in vars(splats).values())))
    assert len(found["sh"]) == keep.sum()


def test_the_check_notices_a_gradient_that_is_one_percent_off(rng):
    found = gradients(cloud(rng, 300))
    with pytest.raises(Mismatch, match="quats"):
        render_splats_backward.verify(found | {"quats": 1.01 * found["quats"]}, found, {})


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"cotangent": np.zeros((51, 75, 3))}, TypeError, "each of color, alpha and depth"),
        ({"cotangent": (None, np.zeros((51, 74)), None)}, ValueError, "cotangent of alpha"),
        ({"splats": balls([(0, 0, 3)] * 2)}, ValueError, "for these splats"),
        ({"camera": replace(AHEAD, width=76)}, ValueError, "this camera"),
        ({"wanted": ("colors",)}, ValueError, "some of means"),
        ({"config": {"teams": 3}}, vkkit.UnsupportedError, "'teams'"),
    ],
)
def test_wrong_arguments(change, error, message):
    given = zip(("cotangent", "splats", "camera", "frame", "saved"), arguments(balls([(0, 0, 3)])), strict=True)
    with pytest.raises(error, match=message):
        render_splats_backward(**dict(given) | change)


@pytest.mark.parametrize("mode", ["classic", "antialiased"])
def test_vjp_matches_gsplat(samples, mode):
    stored = np.load(samples / "gradients/gsplat.npz")
    splats = Splats(*(stored[name] for name in PARTS), mode != "classic")
    camera = Camera(stored["world_to_camera"], *stored["fx_fy_cx_cy"], 56, 40)
    frame, pullback = vkkit.vjp(lambda *scene: render_splats(*scene, stored["background"]), splats, camera)
    for output in frame._fields:
        cotangent = tuple(stored[f"d_{name}"] if name == output else None for name in frame._fields)
        d_splats, d_camera = to_host(pullback(cotangent))
        for name in PARTS:
            assert_close(getattr(d_splats, name), stored[f"{mode}.{output}.{name}"], 1e-3, f"{output}.{name}")
        ours, theirs = d_camera.world_to_camera, stored[f"{mode}.{output}.world_to_camera"]
        assert_close(ours[:3], theirs[:3], 1e-3, output)


def test_a_replayed_step_follows_its_parameters_and_grows_its_scratch(rng):
    start, nearer = replace(cloud(rng, 200, size=0.01), opacities=np.full(200, 0.02)), ASIDE.world_to_camera.copy()
    nearer[2, 3] -= 0.5
    splats, pose = start.to_device(), vkkit.array(ASIDE.world_to_camera)
    cotangent, last_pose = tuple(map(vkkit.array, noise())), vkkit.array(nearer)
    with vkkit.record() as step:
        found = vkkit.vjp(render_splats, splats, replace(ASIDE, world_to_camera=pose), np.float32(SKY))[1](cotangent)
        splats.scales *= 100
        pose[...] = last_pose
    with vkkit.trace(buffers=True) as trace:
        step.run()
    rooms = [one.buffers["keys"].capacity for one in trace.steps if one.name == "render_splats/overlap"]
    assert len(rooms) == 2
    assert min(rooms) > 1000
    found = vars(found[0]) | {"world_to_camera": found[1].world_to_camera[:3], "background": found[2]}
    expected = gradients(replace(start, scales=100 * start.scales), replace(ASIDE, world_to_camera=nearer))
    for name in EVERYTHING:
        assert_close(found[name], expected[name], 1e-4, name)


def test_a_recorded_step_whose_arrays_share_memory_gives_the_same_gradients(rng, unguarded, monkeypatch):
    monkeypatch.setattr(Deferred, "LEAST_BYTES", 0)
    splats, cotangent = cloud(rng, 2000, 3, size=0.01).to_device(), tuple(map(vkkit.array, noise()))

    def step():
        return vkkit.vjp(lambda splats: render_splats(splats, ASIDE), splats)[1](cotangent)[0]

    with vkkit.record() as pipeline:
        found = step()
    for scale in 1, 50:  # which outgrows the scratch
        splats.scales *= scale
        pipeline.run()
        for name, expected in vars(step()).items():
            assert_close(getattr(found, name), expected.numpy(), 1e-4, name)


@pytest.mark.parametrize(
    ("n", "size", "for_each_splat", "for_each_pixel"),
    [
        (20_000, (75, 51), 236 + 36, 0),  # the gradients and the sums
        (7_100, (480, 270), 48 + 44, 20),  # the projected splats and all gradients but that of sh; the frame
    ],
)
def test_the_memory_of_a_recorded_step(rng, unguarded, monkeypatch, n, size, for_each_splat, for_each_pixel):
    monkeypatch.setattr(Deferred, "LEAST_BYTES", 0)
    splats = cloud(rng, n, 3, size=0.003).to_device()
    camera = Camera.look_at(ASIDE.eye, (0, 0, 3), width=size[0], height=size[1])
    cotangent = vkkit.array(noise(camera)[0])
    with vkkit.record() as pipeline:
        _gradients = vkkit.vjp(lambda splats: render_splats(splats, camera).color, splats)[1](cotangent)
    written = {one.storage for step in pipeline.commands for one in step.writes.values()}
    blocks = {one.memory if type(one) is Deferred else one for one in written}
    assert sum(one.nbytes for one in blocks) <= 1.01 * (for_each_splat * n + for_each_pixel * size[0] * size[1])
