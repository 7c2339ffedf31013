import copy

import numpy as np
import pytest
from compiling import hlsl, stripped

import vkkit
from vkkit.runtime.vulkan.formats import FORMATS
from vkkit.tuning import identity

pytestmark = pytest.mark.images

TWICE = """layout(local_size_x_id = 0, local_size_y_id = 1) in;
layout(constant_id = 2) const int rows = 1000;
layout(binding = 0, r32f) readonly uniform image2D src;
layout(binding = 1, r32f) uniform image2D dst;
void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    if (all(lessThan(at, imageSize(dst))) && at.y < rows) imageStore(dst, at, 2 * imageLoad(src, at));
}
"""
SAMPLE = """layout(binding = 0) uniform sampler2D picture;
layout(binding = 1) readonly buffer At { vec2 uv[]; };
layout(binding = 2) writeonly buffer Out { float got[]; };
void main() { got[gl_WorkGroupID.x] = textureLod(picture, uv[gl_WorkGroupID.x], 0).r; }
"""
GRID = np.arange(35, dtype=np.float32).reshape(5, 7)


@pytest.fixture(scope="module")
def twice():
    return vkkit.kernel(TWICE, name="twice")


@pytest.mark.parametrize("name", [name for name in FORMATS if "srgb" not in name])
def test_each_format_is_read_and_written_as_glsl_names_it(name, rng):
    texel, prefix = FORMATS[name], FORMATS[name].numbers.strip("f")
    data = rng.integers(-100 * (texel.dtype.kind != "u"), 100, (2, 3, 5, texel.channels)).astype(texel.dtype)
    kernel = vkkit.kernel(f"""layout(binding = 0, {name}) readonly uniform {prefix}image3D src;
        layout(binding = 1, {name}) writeonly uniform {prefix}image3D dst;
        layout(binding = 2) writeonly buffer Seen {{ vec4 seen; }};
        void main() {{
            ivec3 at = ivec3(gl_WorkGroupID);
            imageStore(dst, ivec3(4 - at.x, at.yz), imageLoad(src, at));
            if (at == ivec3(4, 2, 1)) seen = vec4(imageLoad(src, at));
        }}""")
    src, dst, seen = vkkit.image(data, name), vkkit.image(data.shape, name), vkkit.empty(4)
    kernel(src=src, dst=dst, seen=seen, groups=(5, 3, 2))
    assert (dst.dtype, dst.shape, dst.format) == (data.dtype, data.shape, name)
    assert np.array_equal(dst.numpy(), data[:, :, ::-1])
    scale = np.iinfo(texel.dtype).max if texel.normalized else 1
    assert np.allclose(seen.numpy()[: texel.channels], data[1, 2, 4] / scale, atol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "shape", "format"),
    [("u1", (3, 5, 4), "rgba8"), ("f2", (3, 5, 2), "rg16f"), ("f4", (3, 5), "r32f"), ("u4", (2, 3, 5, 1), "r32ui")],
)
def test_to_and_from_arrays(dtype, shape, format, rng):
    data = rng.integers(0, 200, shape).astype(dtype)
    for source in data, np.asfortranarray(data), vkkit.array(data), vkkit.image(data):
        picture = vkkit.image(source)
        assert picture.format == format
        for result in picture.numpy(), picture.array().numpy(), np.asarray(copy.deepcopy(picture)):
            assert result.dtype == dtype
            assert np.array_equal(result, data)
    for step, make in enumerate([np.asarray, vkkit.array, vkkit.image, np.ndarray.tolist]):
        picture.write(make(data + step))
        assert np.array_equal(picture, data + step)


def test_host_data_is_converted_to_the_format_that_is_asked_for():
    assert vkkit.image([[0, 0.5, 1]], "r8").numpy().tolist() == [[0, 128, 255]]
    assert vkkit.image([[-1.0, 1]], "R16_SNORM").numpy().tolist() == [[-32767, 32767]]
    assert vkkit.image([[0.1]], "r16f").numpy() == np.float16(0.1)
    picture = vkkit.image([[3, 4]], "r8")
    picture.write(np.array([[0.0, 1.0]]))
    assert picture.numpy().tolist() == [[0, 255]]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: vkkit.image(np.zeros((4, 4, 3), "u1")), ValueError, "Add a fourth"),
        (lambda: vkkit.image(np.zeros((8, 8, 8), "f4")), ValueError, "For a volume"),
        (lambda: vkkit.image(np.zeros(4, "f4")), ValueError, r"is \[H, W\]"),
        (lambda: vkkit.image((0, 4, 4)), ValueError, "has texels"),
        (lambda: vkkit.image((1, 2**20, 1)), vkkit.UnsupportedError, "limit"),
        (lambda: vkkit.image(np.zeros((4, 4))), TypeError, "No image holds float64"),
        (lambda: vkkit.image(GRID, "rgba8"), ValueError, "4 channels"),
        (lambda: vkkit.image(GRID, "r32"), ValueError, "Did you mean"),
        (lambda: vkkit.image(GRID, "r8"), ValueError, "from 0 to 1"),
        (lambda: vkkit.image(GRID + 0.5, "r32i"), TypeError, "do not fit"),
        (lambda: vkkit.image(GRID * 1e6, "r16f"), TypeError, "do not fit"),
        (lambda: vkkit.image(vkkit.array(GRID), "r16f"), TypeError, "Only host data"),
        (lambda: vkkit.image(GRID, "r32i", filter="linear"), ValueError, "no linear filter"),
        (lambda: vkkit.image(GRID, wrap="tile"), ValueError, "wrap is one of"),
        (lambda: vkkit.image(GRID).write(GRID.T), ValueError, "shape"),
        (lambda: vkkit.image(GRID).write(GRID.astype("f8") + 0.1), TypeError, "do not fit"),
    ],
)
def test_bad_images(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize(
    ("declaration", "read", "message"),
    [
        ("uniform sampler2DShadow", "textureLod(p, vec3(0), 0)", "compares depths"),
        ("uniform sampler2DShadow", "textureGather(p, vec2(0), 0.5).x", "compares depths"),
        ("layout(rgb10_a2) uniform image2D", "imageLoad(p, ivec2(0)).x", "'p' is an image of a packed"),
        ("uniform sampler2DArray", "textureLod(p, vec3(0), 0).x", "'p' is a layered image"),
        ("uniform samplerCube", "textureLod(p, vec3(1), 0).x", "'p' is a cube image"),
        ("uniform samplerBuffer", "texelFetch(p, 0).x", "'p' is a texel buffer"),
    ],
)
def test_a_shader_that_no_image_could_serve_is_refused(declaration, read, message):
    with pytest.raises(vkkit.UnsupportedError, match=message):
        vkkit.kernel(f"{declaration} p; buffer Y {{ float y; }}; void main() {{ y = {read}; }}")


def test_an_image_must_fit_its_binding(twice):
    for src, message in [
        (vkkit.array(GRID), "needs a vkkit.image"),
        (vkkit.image(GRID, "r16f"), "is r32f in the shader, but the image is r16f"),
        (vkkit.image((2, 2, 2, 1)), "2-D image in the shader"),
    ]:
        with pytest.raises(TypeError, match=message):
            twice(src=src, dst=vkkit.image(GRID), groups=1)
    buffers = {"uv": vkkit.zeros(2), "got": vkkit.empty(1)}
    with pytest.raises(TypeError, match="holds floats in the shader, but r32ui gives unsigned"):
        vkkit.kernel(SAMPLE)(picture=vkkit.image(GRID, "r32ui"), **buffers, groups=1)
    with pytest.raises(TypeError, match="is a buffer"):
        vkkit.kernel(SAMPLE)(**buffers | dict.fromkeys(["picture", "uv"], vkkit.image(GRID)), groups=1)


@pytest.mark.parametrize(
    ("wrap", "mode"), [("clamp", "edge"), ("repeat", "wrap"), ("mirror", "symmetric"), ("border", "constant")]
)
def test_filters_and_wraps(wrap, mode):
    row, places = np.float16([[8, 16, 64, 32]]), np.arange(-3, 7) + 0.75
    padded, uv = np.pad(row[0], 4, mode).astype(float), np.float32(np.c_[places / 4, np.full(10, 0.5)])
    expected = {"nearest": padded[1:11], "linear": np.interp(places + 3.5, np.arange(12), padded)}
    for filter, wanted in expected.items():
        got = vkkit.empty(10)
        vkkit.kernel(SAMPLE)(picture=vkkit.image(row, filter=filter, wrap=wrap), uv=uv, got=got, groups=10)
        assert np.allclose(got, wanted, atol=0.25)


def test_srgb_is_decoded_when_sampled():
    picture, got = vkkit.image(np.full((1, 1, 4), 188, np.uint8), "rgba8_srgb"), vkkit.empty(1)
    vkkit.kernel(SAMPLE)(picture=picture, uv=vkkit.zeros(2), got=got, groups=1)
    assert got.item() == pytest.approx(((188 / 255 + 0.055) / 1.055) ** 2.4, abs=0.005)


def test_floats_for_srgb_are_what_the_shader_sees():
    linear, got = np.array([[[0.5, 0.002, 1, 0.5]]]), vkkit.empty(1)
    picture = vkkit.image(linear, "rgba8_srgb")
    assert picture.numpy().ravel().tolist() == [188, 7, 255, 128]
    picture.write(linear / 2)
    vkkit.kernel(SAMPLE)(picture=picture, uv=vkkit.zeros(2), got=got, groups=1)
    assert got.item() == pytest.approx(0.25, abs=0.005)


@pytest.mark.parametrize("register", ["s0", "s3"])
def test_textures_and_samplers_apart(register):
    code = hlsl(f"""Texture2D<float> a : register(t0); Texture2D<float> b : register(t1);
        SamplerState how : register({register}); RWTexture2D<float> dst : register(u2);
        [numthreads(1, 1, 1)] void main() {{
            dst[uint2(0, 0)] = a.SampleLevel(how, float2(0.5, 0.5), 0) + b.Load(int3(1, 0, 0));
        }}""")
    smooth, sharp = (vkkit.image(np.float16([[0, 8]]), filter=name) for name in ("linear", "nearest"))
    kernel, dst = vkkit.kernel(code), vkkit.image((1, 1))
    kernel(a=smooth, b=smooth, dst=dst, groups=1)
    assert dst.numpy().item() == 12
    vkkit.kernel(stripped(code))({0: sharp, 1: sharp, 2: dst}, groups=1)
    assert dst.numpy().item() in (8, 16)
    if register == "s3":
        kernel(a=sharp, b=sharp, how=smooth, dst=dst, groups=1)
        assert dst.numpy().item() == 12
        with pytest.raises(TypeError, match="A sampler takes the image"):
            kernel(a=sharp, b=smooth, dst=dst, groups=1)


@pytest.mark.parametrize("read", ["textureLod(usampler2D(labels, how), vec2(0.75), 0)", "middle(labels, how)"])
def test_a_linear_sampler_is_refused_only_where_it_would_filter_integers(read):
    kernel = vkkit.kernel(f"""layout(binding = 0) uniform utexture2D labels;
        layout(binding = 1) uniform texture2D picture;
        layout(binding = 2) uniform sampler how;
        layout(binding = 3) uniform sampler other;
        layout(binding = 4) writeonly buffer Out {{ float got; }};
        uvec4 middle(utexture2D image, sampler with) {{ return textureLod(usampler2D(image, with), vec2(0.75), 0); }}
        void main() {{
            got = {read}.r + textureLod(sampler2D(picture, other), vec2(0.5), 0).r;
        }}""")
    labels, picture = vkkit.image(np.uint32([[10, 200]])), vkkit.image(np.float16([[0, 8]]), filter="linear")
    given = {"labels": labels, "picture": picture, "other": picture, "got": vkkit.empty(1), "groups": 1}
    kernel(how=labels, **given)
    assert given["got"].item() == 204
    with pytest.raises(ValueError, match=r"'how' filters 'labels'.*no linear filter"):
        kernel(how=picture, **given)


def test_a_fetch_is_not_filtered():
    kernel = vkkit.kernel("""layout(binding = 0) uniform utexture2D labels;
        layout(binding = 1) uniform sampler how;
        layout(binding = 2) writeonly buffer Out { uint got; };
        void main() { got = texelFetch(usampler2D(labels, how), ivec2(0), 0).r; }""")
    # It is not run, since the validation layer takes this for sampling.
    assert [one.samplers for one in kernel.pipeline().bindings] == [[], [], []]


def test_a_recording_follows_writes_and_restarts_what_it_made(twice):
    src, rows = vkkit.image(GRID), vkkit.array(GRID)
    with vkkit.record() as recording:
        middle, own = vkkit.image(GRID.shape), vkkit.image(GRID)
        twice(src=src, dst=middle, threads=(7, 5))
        result, follower = middle.array(), vkkit.image(rows)
        twice(src=own.copy(), dst=own, threads=(7, 5))
        with pytest.raises(ValueError, match="needs a read-back"):
            own.numpy()
    src.write(GRID + 1)
    rows.write(-GRID)
    recording.run()
    assert np.array_equal(result, 2 * GRID + 2)
    assert np.array_equal(follower, -GRID)
    assert np.array_equal(own, 2 * GRID)
    own.write(3 * GRID)
    recording.run()
    recording.run()
    assert np.array_equal(own, 6 * GRID)


def test_a_trace_keeps_what_each_step_wrote(twice):
    a, b = vkkit.image(GRID), vkkit.image(GRID.shape)
    with vkkit.trace(buffers=True) as trace:
        for src, dst in (a, b), (b, a), (a, b):
            twice(src=src, dst=dst, threads=(7, 5))
    assert [step.name for step in trace.steps] == ["twice"] * 3
    for step, factor in zip(trace.steps, (2, 4, 8), strict=True):
        assert np.array_equal(step.buffers["dst"].numpy(), factor * GRID)


@pytest.mark.parametrize("output", ["new", "kept"])
@pytest.mark.parametrize("planned", [False, True])
def test_checking_and_tuning(twice, output, planned):
    kept = vkkit.image(GRID.shape)

    @vkkit.stage(space={"local_size": [4, 8], "rows": [5, 4]}, reference=lambda src: 2 * src, planned=planned)
    def double(src, *, config):
        dst = kept if output == "kept" else vkkit.image(GRID.shape)
        twice(src=vkkit.image(src) if isinstance(src, vkkit.Array) else src, dst=dst, threads=(7, 5), config=config)
        return dst

    for src in vkkit.image(GRID), GRID, GRID + 1:
        assert np.array_equal(double(src), 2 * np.asarray(src))
    src = vkkit.image(GRID)
    assert repr(vkkit.check(double, src)) == "double(r32f[5, 7]) is right."
    report = vkkit.check(double, src, config={"rows": 4})
    assert (report.index, report.unwritten) == ((4, 0), 7)
    if not planned:
        sweep = vkkit.tune(double, src)
        assert {(one.config["rows"], one.status) for one in sweep.results} == {(5, "ok"), (4, "wrong")}
        assert {one.bytes for one in sweep.results} == {2 * GRID.nbytes}


def test_a_check_works_on_copies_at_any_depth(twice):
    @vkkit.stage(reference=lambda pair: {"out": 2 * pair["images"][0]})
    def in_place(pair, *, config):
        first, second = pair["images"]
        assert first is second
        twice(src=first.copy(), dst=second, threads=(7, 5))
        return {"out": first}

    picture = vkkit.image(GRID)
    assert vkkit.check(in_place, {"images": [picture, picture]})
    assert vkkit.measure(in_place, {"images": [picture, picture]})
    assert np.array_equal(picture, GRID)


def test_the_sanitizer_leaves_an_image_as_it_was(twice):
    dst = vkkit.image(GRID)
    assert vkkit.sanitize(twice, src=vkkit.image(GRID), dst=dst, threads=(7, 5))
    assert np.array_equal(dst, GRID)


def test_a_stored_sweep_tells_images_apart():
    images = [vkkit.image(GRID), vkkit.image(GRID + 1), vkkit.image(GRID, wrap="repeat"), vkkit.image(GRID)]
    first, *others, same = map(identity.digest, images)
    assert first == same
    assert len({first, *others}) == 3


def test_a_built_in_stage_takes_an_image_without_a_read_back():
    picture = vkkit.image(GRID)
    with vkkit.record():
        total = vkkit.reduce(picture)
    assert total.item() == GRID.sum()


def test_images_are_freed(device, unguarded):
    before = device.memory().objects.get("Image", 0)
    for _ in range(20):
        vkkit.image(GRID).copy().numpy()
    assert device.memory().objects.get("Image", 0) <= before
