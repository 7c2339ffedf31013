"""What the tests of splats and their files share."""

import contextlib
import warnings

import numpy as np

from vkkit import Splats, load_splats
from vkkit.scene.splat_math import harmonics, normalised, rotations


def scene(rng, n=9, degree=1, antialiased=False):
    quats, sh = normalised(rng.normal(size=(n, 4))), rng.uniform(-0.9, 0.9, (n, (degree + 1) ** 2, 3))
    return Splats(
        rng.normal(size=(n, 3)), rng.uniform(0.1, 2, (n, 3)), quats, rng.uniform(0.1, 0.9, n), sh, antialiased
    )


def assert_same(got, wanted, tolerance=1e-5):
    assert got.antialiased is wanted.antialiased
    for name, values in vars(wanted).items():
        np.testing.assert_allclose(getattr(got, name), values, atol=tolerance, err_msg=name, strict=True)


def assert_moved(got, before, linear, shift=0, turn=None, tolerance=1e-5):
    """From the definitions: the points, the covariances, and the colours seen along matching directions."""

    def covariances(splats, matrix):
        axes = matrix @ (rotations(splats.quats) * splats.scales[:, None])
        return axes @ axes.mT

    linear, directions = np.asarray(linear, float), normalised(np.random.default_rng(1).normal(size=(20, 3)))
    turned = normalised(directions @ (linear if turn is None else turn).T)
    for name, values, wanted in [
        ("means", got.means, before.means @ linear.T + shift),
        ("covariances", covariances(got, np.eye(3)), covariances(before, linear)),
        ("opacities", got.opacities, before.opacities),
        ("colours", harmonics(turned, got.degree) @ got.sh, harmonics(directions, before.degree) @ before.sh),
    ]:
        np.testing.assert_allclose(values, wanted, atol=tolerance * np.abs(wanted).max(initial=0), err_msg=name)


def survivors(rng, path, clean, pack=bytes, tries=200, alphabet=range(256)):
    """How many copies of a file still load when cut short or changed. The others must raise ValueError."""
    loaded = 0
    for _ in range(tries):
        data = np.frombuffer(clean, np.uint8)[
            : len(clean) if rng.random() < 0.8 else rng.integers(1, len(clean))
        ].copy()
        data[rng.integers(len(data))] = rng.choice(list(alphabet))
        path.write_bytes(pack(data.tobytes()))
        with contextlib.suppress(ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            load_splats(path)
            loaded += 1
    return loaded
