"""Grows garden.splat: a cherry tree, a pond and flower beds on a floating island. Up is -y.

    python data/make_garden.py

Every leaf, petal and blade is one Gaussian. Sunlight and shadow are baked into the colours.
The scene is built with z up, and turned as it is written.
"""

from pathlib import Path

import numpy as np

from vkkit.scene.splat_files import SPLAT_ROW

rng = np.random.default_rng(2)
UP = np.array([0.0, 0.0, 1.0])
SUN = np.array([-0.35, -0.55, 0.76])
POND, POND_RADIUS = np.array([0.3, -0.33]), 0.36
TREE = np.array([-0.25, 0.25])
parts = []


def unit(v):
    return v / np.linalg.norm(v, axis=-1, keepdims=True)


def jitter(n, size):
    return rng.normal(size=(n, 3)) * size


def mix(a, b, t):
    return np.asarray(a) + np.subtract(b, a) * np.clip(t, 0, 1)[:, None]


def waves(points, frequency):
    """Smooth noise, roughly from -1 to 1, that is the same on every call."""
    directions = np.random.default_rng(1).normal(size=(points.shape[1], 9))
    return np.sin(points @ directions * frequency + np.arange(9)).sum(axis=1) / 4


def add(centres, along, normal, size, color, opacity=1.0):
    """Gaussians whose `size` is their extent along `along`, across it, and along `normal`."""
    n = len(centres)
    along, normal, size, color = (np.broadcast_to(value, (n, 3)) for value in (along, normal, size, color))
    along = unit(along)
    across = unit(np.cross(normal, along) + jitter(n, 1e-6))
    frames = np.stack([along, across, np.cross(along, across)], axis=2)
    parts.append((centres, frames, size, color * rng.normal(1, 0.04, (n, 1)), np.full(n, opacity)))


def sunflower(n):
    """Points that cover the unit disc evenly."""
    k = np.arange(n) + 0.5
    return np.sqrt(k / n)[:, None] * ring(k * 2.399963)[:, :2]


def ring(angles):
    return np.stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)], axis=1)


def shore(xy):
    """Distance from the pond's edge; negative in the water."""
    return np.linalg.norm(xy - POND, axis=1) - POND_RADIUS * (1 + 0.16 * waves(xy, 3))


def ground(xy):
    hill = 0.13 * np.exp(-((xy - TREE) ** 2).sum(axis=1) / 0.25) + 0.012 * waves(xy, 4) + 0.02
    return np.c_[xy, hill * np.clip(shore(xy) / 0.2, 0, 1)]


def lawn(n, margin=0.04):
    xy = unit(rng.normal(size=(n, 2))) * np.sqrt(rng.random((n, 1))) * 0.99
    return ground(xy[shore(xy) > margin])


def ball(centre, radii, n, color):
    """A lumpy stone or a cap: a shell of discs."""
    k = np.arange(n) + 0.5
    z = 1 - 1.3 * k / n
    normals = ring(k * 2.399963) * np.sqrt(1 - z * z)[:, None] + z[:, None] * UP
    points = centre + normals * radii
    disc = 1.9 * np.mean(radii) / np.sqrt(n)
    normals = unit(normals / radii)
    add(points, np.cross(normals, jitter(n, 1)), normals, [disc, disc, disc / 4], color)


def island():
    xy = sunflower(5600) * 0.965
    land, water = ground(xy[shore(xy) > 0]), ground(xy[shore(xy) <= 0])
    green = mix([0.2, 0.38, 0.12], [0.36, 0.52, 0.16], 0.5 + waves(land, 5))
    add(land, [1, 0, 0], UP, [0.017, 0.017, 0.004], green)
    blue = mix([0.42, 0.76, 0.74], [0.08, 0.36, 0.58], -shore(water[:, :2]) / 0.22)
    add(water, [1, 0, 0], UP, [0.02, 0.02, 0.001], blue)

    n = 12000
    depth, angle = 1 - (1 - (np.arange(n) + 0.5) / n) ** 0.7, np.arange(n) * 2.399963

    def cliff(depth, angle):
        point = ring(angle) * (0.97 - 0.96 * depth[:, None] ** 1.7) - 0.85 * depth[:, None] * UP
        crags = 0.07 * waves(point * [1, 1, 0.4], 6) + 0.035 * waves(point, 15)
        return point + (ring(angle) - UP) * (crags * np.minimum(depth * 6, 1))[:, None]

    rock = cliff(depth, angle)
    along = cliff(depth, angle + 1e-3) - rock
    strata = mix([0.52, 0.38, 0.28], [0.8, 0.66, 0.5], 0.5 + 0.5 * np.sin(rock[:, 2] * 48 + 2 * waves(rock, 3)))
    normal = np.cross(cliff(depth + 1e-3, angle) - rock, along)
    add(rock, along, normal, [0.017, 0.013, 0.003], mix([0.36, 0.25, 0.17], strata, depth * 9) * 1.15)

    for turn in rng.uniform(0, 2 * np.pi, 46):  # ivy over the edge
        drop = rng.random(34) * rng.uniform(0.04, 0.3)
        leaves = ring(turn + rng.normal(0, 0.016, 34)) * 1.0 - drop[:, None] * UP
        color = mix([0.16, 0.4, 0.14], [0.45, 0.66, 0.22], rng.random(34))
        add(leaves, jitter(34, 1), leaves + UP + jitter(34, 0.4), [0.009, 0.007, 0.001], color)


def grass():
    roots = lawn(15500)
    n = len(roots)
    lean = unit(UP + jitter(n, 0.3))
    length = rng.uniform(0.008, 0.017, n) * (1 + 0.4 * waves(roots, 7))
    color = mix([0.25, 0.52, 0.14], [0.66, 0.8, 0.26], 0.45 + 0.35 * waves(roots, 5) + rng.normal(0, 0.15, n))
    add(roots + lean * length[:, None] * 1.2, lean, SUN + jitter(n, 0.5), np.c_[length, [[0.0022, 0.002]] * n], color)


def branch(start, direction, length, radius, level):
    """A limb and all that grows from it. Returns the tips."""
    steps = int(np.clip(length / 0.016, 4, 30))
    path = start + np.cumsum(unit(direction + np.cumsum(jitter(steps, 0.1), axis=0)), axis=0) * length / steps
    heading = unit(np.gradient(path, axis=0))
    sides = int(np.clip(radius * 420, 3, 18))
    widths = radius * np.linspace(1, 0.72, steps) * (1 + (level == 0) * 0.8 * np.exp(-np.arange(steps) / 2.5))
    for side in range(sides):
        first = unit(np.cross(heading, [0.3, 1, 0.1]))
        turn = 2 * np.pi * side / sides + np.arange(steps)[:, None] * 0.07
        out = np.cos(turn) * first + np.sin(turn) * np.cross(heading, first)
        size = np.c_[np.full(steps, length / steps), widths * 3.6 / sides, widths / 6]
        bark = mix([0.24, 0.15, 0.12], [0.48, 0.34, 0.26], rng.random(steps) * 0.5 + rng.random() * 0.5)
        add(path + out * widths[:, None], heading, out, size, bark)
    if level == 4:
        return [path[-1]]
    forks = 3 if level < 3 else 2
    angles = rng.uniform(0, 7) + np.arange(forks) * 2 * np.pi / forks
    shoots = unit(heading[-1] * [0.9, 0.9, 0.6] + ring(angles) * 0.75 + jitter(forks, 0.14) + 0.14 * UP)
    return [
        tip for to in shoots for tip in branch(path[-1], to, length * rng.uniform(0.58, 0.78), radius * 0.58, level + 1)
    ]


def cherry_tree():
    for tip in branch(ground(TREE[None])[0] - 0.02 * UP, unit(np.array([0.15, -0.05, 1])), 0.42, 0.048, 0):
        n = 310
        out = unit(jitter(n, 1))
        color = mix([0.98, 0.5, 0.66], [1.0, 0.88, 0.92], 0.5 + 0.3 * out[:, 2] + rng.normal(0, 0.22, n))
        places = tip + out * rng.random((n, 1)) ** 0.45 * [0.125, 0.125, 0.07]
        add(places, jitter(n, 1), out + UP + jitter(n, 0.5), [0.0075, 0.006, 0.003], color, 0.95)
    fallen = ground(np.clip(TREE + rng.normal(0, 0.3, (420, 2)), -0.68, 0.68))
    fallen[:, 2] += np.where(shore(fallen[:, :2]) > 0, 0.025, 0.006)
    fallen[:70, 2] += rng.random(70) * 0.6  # still on their way
    add(fallen, jitter(420, 1), UP + jitter(420, 0.3), [0.006, 0.004, 0.002], [1.0, 0.76, 0.84])


def blossom(centre, petals, size, rise, color):
    out = unit(ring(rng.uniform(0, 7) + np.arange(petals) * 2 * np.pi / petals) + rise * UP)
    add(centre + out * size * 1.5, out, UP, [size, size * 0.6, size * 0.2], color)
    add(centre[None] + size * 0.6 * UP, [1, 0, 0], UP, [size * 0.5] * 3, [1.0, 0.8, 0.15])


def flowers():
    beds = [
        ((-0.55, -0.5), 0.13, 60, [0.95, 0.16, 0.12]),
        ((-0.15, -0.78), 0.09, 34, [1.0, 0.8, 0.16]),
        ((0.72, 0.22), 0.11, 44, [1.0, 0.52, 0.12]),
        ((-0.78, 0.0), 0.1, 36, [1.0, 1.0, 0.96]),
        ((0.0, 0.0), 0.6, 70, [1.0, 1.0, 0.96]),
    ]
    for centre, spread, count, color in beds:
        xy = rng.normal(centre, spread, (count, 2))
        for root in ground(xy[(shore(xy) > 0.06) & (np.linalg.norm(xy, axis=1) < 0.97)]):
            small = spread > 0.5
            stem = (UP + jitter(1, 0.12)[0]) * rng.uniform(0.07, 0.14) * (0.45 if small else 1)
            add(root + stem * [[0.3], [0.7]], stem, SUN, [stem[2] / 5, 0.0016, 0.0016], [0.24, 0.5, 0.18])
            blossom(root + stem, 6, 0.005 if small else 0.0085, 0.5, color)
    for centre in (0.38, 0.62), (-0.5, 0.68), (-0.78, -0.3):  # lupins
        xy = rng.normal(centre, 0.075, (20, 2))
        for root in ground(xy[np.linalg.norm(xy, axis=1) < 0.97]):
            stem, t = (UP + jitter(1, 0.09)[0]) * rng.uniform(0.16, 0.28), np.linspace(0, 1, 34)
            add(root + stem * [[0.15], [0.4]], stem, SUN, [stem[2] / 8, 0.002, 0.002], [0.24, 0.5, 0.18])
            out = ring(np.arange(34) * 2.4)
            places = root + stem * (0.45 + 0.55 * t[:, None]) + out * 0.014 * (1.1 - t[:, None])
            add(places, UP, out + UP, [0.0048] * 3, mix([0.36, 0.24, 0.85], [0.76, 0.62, 1.0], t))


def pond():
    edge = POND + ring(np.linspace(0, 2 * np.pi, 40, endpoint=False))[:, :2] * POND_RADIUS
    for _ in range(8):
        edge -= unit(edge - POND) * shore(edge)[:, None]
    for stone in ground(edge + rng.normal(0, 0.007, edge.shape)):
        ball(stone, rng.uniform(0.022, 0.046, 3) * [1, 1, 0.7], 60, rng.uniform(0.58, 0.8) * np.array([1, 0.98, 0.94]))
    for number, offset in enumerate([(0.14, 0.1), (0.2, -0.02), (0.06, 0.19), (-0.17, -0.1), (-0.08, -0.2)]):
        pad = sunflower(70)
        pad = pad[np.abs(np.arctan2(pad[:, 1], pad[:, 0]) - number + 2) > 0.4]
        centre = np.r_[POND + offset, 0.016]
        add(centre + np.c_[pad * 0.048, 0 * pad[:, 0]], [1, 0, 0], UP, [0.007, 0.007, 0.001], [0.36, 0.66, 0.26])
        if number % 3 == 0:
            blossom(centre + 0.012 * UP, 9, 0.012, 0.4, [1.0, 0.62, 0.78])
            blossom(centre + 0.018 * UP, 6, 0.009, 1.3, [1.0, 0.92, 0.95])
    t = np.linspace(0, 1, 16)
    for start in 0.6, 2.6, 4.9:  # carp
        heading = ring(start + t * 0.9)
        size = np.c_[0.005 + 0 * t, 0.002 + 0.008 * np.sin(np.pi * t**1.6) + 0.007 * (t < 0.1), 0.002 + 0 * t]
        color = mix([1.0, 0.4, 0.08], [1.0, 0.96, 0.9], 3 * np.sin(t * 11 + start) - 1)
        add(np.r_[POND, 0.014] + heading * 0.1, np.cross(UP, heading), UP, size, color, 0.9)


def toadstools():
    for (x, y), size in ((-0.3, -0.16), 0.05), ((-0.39, -0.1), 0.034), ((-0.22, -0.09), 0.026):
        root = ground(np.array([[x, y]]))[0]
        ball(root + 0.7 * size * UP, size * np.array([0.3, 0.3, 1.0]), 90, [0.96, 0.92, 0.8])
        radii = size * np.array([1, 1, 0.62])
        ball(root + 1.8 * size * UP, radii, 190, [0.9, 0.14, 0.1])
        out = unit(np.c_[sunflower(13), np.full(13, 0.55)])
        add(root + 1.8 * size * UP + out * radii * 1.1, np.cross(out, SUN), out, [size / 11] * 3, [1.0, 0.98, 0.92])


def light(centres, normals, sizes):
    """Warm sun and cool sky, each dimmed by what lies in its way on a grid of voxels."""
    cell, half = 0.025, 64
    area = np.prod(np.sort(sizes)[:, 1:], axis=1) * 2 * np.pi
    density = np.histogramdd(centres, 2 * half, [(-half * cell, half * cell)] * 3, weights=area / cell**2)[0]

    def reaching(direction, thickness):
        steps = np.arange(2.2, 60)[:, None, None] * unit(direction) * cell
        voxels = np.clip(((centres + steps) / cell + half).astype(int), 0, 2 * half - 1)
        return np.exp(-thickness * density[tuple(voxels.T)].sum(axis=1))

    sun = np.mean([reaching(SUN + offset, 0.55) for offset in jitter(6, 0.04)], axis=0)
    around = [*(ring(np.arange(7) * 0.9) + 0.9 * UP), *(ring(np.arange(5) * 1.26) - 0.2 * UP)]
    sky = np.mean([reaching(direction, 0.3) for direction in around], axis=0)
    bounce = np.clip(0.5 - 0.5 * normals[:, 2] + 0.5 * normals @ SUN, 0, 1) * np.clip(-8 * centres[:, 2], 0, 1)
    facing = np.clip(0.3 + 0.8 * normals @ SUN, 0, 1)
    lit = (sun * facing)[:, None] * [0.72, 0.64, 0.48] + (0.12 + 0.55 * sky)[:, None] * [0.82, 0.84, 1.0]
    lit += 0.6 * bounce[:, None] * [1.0, 0.9, 0.8]  # from the clouds below
    return lit ** (1 / 1.7)


def quaternions(frames):
    """wxyz for rotation matrices: the leading eigenvector of Bar-Itzhack's matrix, which has no special cases."""
    trace = np.trace(frames, axis1=1, axis2=2)
    matrices = np.empty((len(frames), 4, 4))
    matrices[:, 0, 0] = trace
    matrices[:, 0, 1:] = matrices[:, 1:, 0] = (frames - frames.mT)[:, [2, 0, 1], [1, 2, 0]]
    matrices[:, 1:, 1:] = frames + frames.mT - trace[:, None, None] * np.eye(3)
    return np.linalg.eigh(matrices)[1][:, :, -1]


def main():
    for grow in island, grass, cherry_tree, flowers, pond, toadstools:
        grow()
    centres, frames, sizes, colors, opacities = map(np.concatenate, zip(*parts, strict=True))
    to_file = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
    rows = np.empty(len(centres), SPLAT_ROW)
    rows["mean"], rows["scale"] = centres @ to_file.T, sizes
    rows["rgba"] = np.rint(np.c_[colors * light(centres, frames[:, :, 2], sizes), opacities].clip(0, 1) * 255)
    rows["quat"] = np.rint(quaternions(to_file @ frames) * 128 + 128).clip(0, 255)
    rng.permutation(rows).tofile(Path(__file__).with_name("garden.splat"))  # in no order, as a trained scene is
    print(f"{len(rows):,} splats, {rows.nbytes / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
