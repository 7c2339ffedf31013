import struct

import numpy as np
import pytest

import vkkit
from vkkit.scene.ply import Ply

SPLAT = "x y z scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3 opacity f_dc_0 f_dc_1 f_dc_2".split()  # noqa: SIM905


def splat_file(values):
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(values)}"]
    return "\n".join([*lines, *(f"property float {name}" for name in SPLAT), "end_header\n"]).encode(), values.tobytes()


@pytest.mark.parametrize("rows", [1, 3000])
def test_line_end_conversion_is_told_from_a_header_written_on_windows(tmp_path, rng, rows):
    values = rng.random((rows, len(SPLAT)), np.float32)
    values.view(np.uint8)[0, :2] = list(b"\r\n")  # which whole data may hold too
    header, body = splat_file(values)
    path, header = tmp_path / "a.ply", header.replace(b"\n", b"\r\n")
    for whole in [body, body + b"\r\n"][: 1 + (rows > 1)]:
        path.write_bytes(header + whole)
        np.testing.assert_array_equal(vkkit.load_splats(path).means, values[:, :3])
    path.write_bytes(header + body.replace(b"\n", b"\r\n"))
    with pytest.raises(ValueError, match="line-end conversion"):
        vkkit.load_splats(path)


@pytest.mark.parametrize("lengths", [[3, 3, 3], [3, 0, 5, 3], [4, 2], []])
@pytest.mark.parametrize("form", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_lists_among_other_properties(tmp_path, form, lengths):
    header = f"ply\nformat {form} 1.0\ncomment  two words\nelement face {len(lengths)}\nproperty uchar before\n"
    header += "property list ushort int a\nproperty list uchar double b\nproperty short after\n"
    header += "element tail 1\nproperty float t\nend_header\n"
    rows = [(f"BH{n}iBdh", [i, n, *range(n), 1, i / 2, -i]) for i, n in enumerate(lengths)] + [("f", [0.5])]
    if form == "ascii":
        body = "\n".join(" ".join(map(str, values)) for _, values in rows).encode()
    else:
        body = b"".join(struct.pack("<>"["big" in form] + codes, *values) for codes, values in rows)
    (tmp_path / "a.ply").write_bytes(header.encode() + body)
    with (tmp_path / "a.ply").open("rb") as file:
        ply = Ply(file)
        face, tail = ply.tables().values()
    assert ply.comments == [b"two words"]
    assert face["before"].tolist() == (-face["after"]).tolist() == (2 * face["b"].items).tolist()
    assert face["before"].tolist() == list(range(len(lengths)))
    assert face["a"].lengths.tolist() == lengths
    assert face["a"].items.tolist() == [i for n in lengths for i in range(n)]
    assert tail["t"].tolist() == [0.5]
