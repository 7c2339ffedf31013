"""SPZ, the compressed format of github.com/nianticlabs/spz. Versions 1 to 4 are read, and version 3 is written.

A header is followed by six streams: positions, opacities, colours, scales, rotations and harmonics. Up to version 3
the whole file is gzipped. Version 4 has a plain header, and compresses each stream with Zstandard.
"""

import gzip
import io
import struct
import zlib
from typing import Any, BinaryIO

import numpy as np

from vkkit.errors import Error
from vkkit.scene.splat_math import SH_SIZES, Parts, in_axes, kept_harmonics, normalised

_HEADER = struct.Struct("<4sIIBBBB")  # "NGSP", version, splats, degree, fractional bits, flags, streams
_ANTIALIASED, _HAS_EXTENSIONS = 1, 2
_ORBIT_LIMITS, _AXES = 0xADBE0002, 0xADBE0003  # extensions; the first is advice for a viewer's camera
# Where a file's x, y and z point (right or left, down or up, front or back), by that extension's number, from 1.
_AXES_NAMES = "LDB RDB LUB RUB LDF RDF LUF RUF LFD RFD LFU RFU LBD RBD LBU RBU".split()  # noqa: SIM905
_USUAL_AXES = "RUB"
_DISPUTED_AXES = ("LFD", "RFD", "LBU", "RBU")  # the format's own library has these half a turn about x from their names
_COLOR_SCALE = 0.15
_QUAT_STEP = 0.5**0.5 / 511
_OTHERS = np.array([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])  # a quaternion's components but its largest
_SHIFTS = np.array([20, 10, 0], np.uint32)
_BLOCK_BYTES = 1 << 24


def _to_ply(axes: str) -> np.ndarray:
    """The matrix from such axes to PLY's, which are RDF."""
    return np.array([[(letter == plus) - (letter == minus) for letter in axes] for plus, minus in ("RL", "DU", "FB")])


def read(data: bytes, notes: list[str]) -> Parts:
    """The arguments of a Splats, in PLY's axes. What the user should be warned of is added to `notes`."""
    plain = data.startswith(b"NGSP")
    file = io.BytesIO(data) if plain else gzip.GzipFile(fileobj=io.BytesIO(data))
    try:
        magic, version, n, degree, bits, flags, listed = _HEADER.unpack(_take(file, _HEADER.size))
        if magic != b"NGSP":
            raise ValueError("it is compressed with gzip, but is not SPZ. Unpack it first.")
        if not 1 <= version <= 4:
            raise ValueError(f"it is SPZ version {version}, and vkkit reads 1 to 4. Save it as one of those.")
        if degree > 4 or bits > 30:
            raise ValueError(f"its header is damaged: harmonics of degree {degree}, and {bits} fractional bits.")
        widths = [6 if version == 1 else 9, 1, 3, 3, 3 if version < 3 else 4, 3 * degree * (degree + 2)]
        sizes = [n * width for width in widths]
        if plain and version == 4:  # an older one is plain if a download has unzipped it
            streams, records = _zstandard_streams(data, sizes, listed)
        else:  # reading on to the end also tests the checksum
            streams, records = [_take(file, size) for size in sizes], file.read(_BLOCK_BYTES)
    except (EOFError, gzip.BadGzipFile, zlib.error, struct.error) as error:
        raise ValueError(f"it is truncated or damaged ({error}).") from None
    axes = _stored_axes(records, notes) if flags & _HAS_EXTENSIONS else _USUAL_AXES

    tables = [np.frombuffer(stream, np.uint8).reshape(n, width) for stream, width in zip(streams, widths, strict=True)]
    positions, alphas, colors, scales, turns, rest = tables
    sh = np.empty((n, kept := kept_harmonics((degree + 1) ** 2, notes), 3), np.float32)
    sh[:, 0] = (colors / np.float32(255) - 0.5) / _COLOR_SCALE
    sh[:, 1:] = rest[:, : 3 * (kept - 1)].reshape(n, kept - 1, 3) / np.float32(128) - 1
    parts = {
        "means": positions.view("<f2") if version == 1 else _int24(positions.reshape(n, 3, 3)) / 2**bits,
        "scales": np.exp(scales / np.float32(16) - 10),
        "quats": normalised(np.roll(_unpacked_quats(turns), 1, axis=1)),
        "opacities": alphas[:, 0] / np.float32(255),
        "sh": sh,
    }
    return in_axes(parts, _to_ply(axes)) | {"antialiased": bool(flags & _ANTIALIASED)}


def _take(file: Any, size: int) -> bytearray:
    """Reads by blocks, so that a wrong header costs no more memory than the file really holds."""
    data = bytearray()
    while len(data) < size:
        if not (block := file.read(min(size - len(data), _BLOCK_BYTES))):
            raise EOFError(f"a part of {size:,} bytes ends after {len(data):,}")
        data += block
    return data


def _zstandard_streams(data: bytes, sizes: list[int], listed: int) -> tuple[list[bytearray], bytes]:
    """Version 4's streams, and its extension records. Its table of contents leaves empty streams out."""
    try:
        import zstandard
    except ImportError as error:
        raise Error("Reading SPZ version 4 needs zstandard: pip install 'vkkit[formats]'.") from error
    (contents,) = struct.unpack_from("<I", data, _HEADER.size)
    table = struct.unpack_from(f"<{2 * listed}Q", data, contents)
    packed, start = table[::2], contents + 16 * listed
    if contents < 32 or list(table[1::2]) != [size for size in sizes if size] or start + sum(packed) > len(data):
        raise ValueError("it is truncated or damaged: its table of contents does not fit its header and its length.")
    streams, lengths = [], iter(packed)
    for size in sizes:
        end = start + (next(lengths) if size else 0)
        try:
            reader = zstandard.ZstdDecompressor().stream_reader(data[start:end], read_across_frames=True)
            streams.append(_take(reader, size))
            if reader.read(1):  # which also tests a checksum, if there is one
                raise ValueError(f"it is damaged: a stream holds more than its {size:,} bytes.")
        except zstandard.ZstdError as error:
            raise ValueError(f"it is damaged ({error}).") from None
        start = end
    return streams, data[32:contents]


def _stored_axes(records: bytes, notes: list[str]) -> str:
    """What the extension records say of the axes. Each is a type, a length and that many bytes."""
    axes, unknown, start = _USUAL_AXES, set(), 0
    while start < len(records):
        kind, length = struct.unpack("<II", records[start : start + 8].ljust(8))
        payload, start = records[start + 8 : start + 8 + length], start + 8 + length
        if start > len(records) or not kind or (kind == _AXES and length < 4):
            raise ValueError("its extension records are truncated or damaged.")
        if kind == _AXES:
            if (number := int.from_bytes(payload[:4], "little")) > len(_AXES_NAMES):
                raise ValueError(f"its coordinate system extension has the number {number}, and SPZ defines 1 to 16.")
            if not number:
                notes.append(f"This file's coordinate system extension names no axes. They are taken to be {axes}.")
            axes = _AXES_NAMES[number - 1] if number else axes
        elif kind != _ORBIT_LIMITS:
            unknown.add(kind)
    if axes in _DISPUTED_AXES:
        notes.append(
            f"This file's axes are {axes}, which Niantic's library stores half a turn from what the name says. "
            "If the scene is upside down, use splats.transform(np.diag([1, -1, -1, 1]))."
        )
    if unknown:
        kinds = ", ".join(f"0x{kind:08X}" for kind in sorted(unknown)[:8])
        notes.append(f"An unknown SPZ extension was skipped ({kinds}). If it changes the encoding, the scene is wrong.")
    return axes


def _int24(triples: np.ndarray) -> np.ndarray:
    return (
        triples[..., 2].view(np.int8).astype(np.int32) << 16 | triples[..., 1].astype(np.int32) << 8 | triples[..., 0]
    )


def _unpacked_quats(stored: np.ndarray) -> np.ndarray:
    """xyzw. Three components are stored: the first, a byte each; or the smallest, as a sign and nine bits each."""
    if stored.shape[1] == 3:
        three, missing = stored / np.float32(127.5) - 1, np.full(len(stored), 3)
    else:
        words = stored.view("<u4")
        fields, missing = words >> _SHIFTS, words[:, 0] >> 30
        three = np.where(fields & 512, -_QUAT_STEP, _QUAT_STEP) * (fields & 511)
    quats, rows = np.empty((len(stored), 4), np.float32), np.arange(len(stored))
    quats[rows[:, None], _OTHERS[missing]] = three
    quats[rows, missing] = np.sqrt(np.maximum(1 - np.square(three).sum(axis=1), 0))
    return quats


def _packed_quats(quats: np.ndarray) -> np.ndarray:
    largest = np.abs(quats).argmax(axis=1, keepdims=True)
    three = np.take_along_axis(quats, _OTHERS[largest[:, 0]], 1) * np.sign(np.take_along_axis(quats, largest, 1))
    fields = np.rint(np.abs(three) / _QUAT_STEP).astype(np.uint32) | (three < 0) << np.uint32(9)
    return (largest[:, 0].astype(np.uint32) << 30 | np.bitwise_or.reduce(fields << _SHIFTS, axis=1)).astype("<u4")


def as_bytes(values: np.ndarray, what: str, notes: list[str]) -> np.ndarray:
    """Rounds [N, M] values into 0 to 255, with a note if that moves any by more than a step."""
    if clipped := np.count_nonzero(((values < -1) | (values > 256)).any(axis=1)):
        notes.append(f"{clipped:,} of {len(values):,} splats have {what}, which were clipped.")
    return np.rint(values.clip(0, 255)).astype(np.uint8, order="C")


def write(file: BinaryIO, parts: Parts, antialiased: bool, notes: list[str]) -> None:
    """Takes finite values and unit quaternions. Version 3 is the one that the most readers open."""
    means, scales, quats, opacities, sh = in_axes(parts, _to_ply(_USUAL_AXES).T).values()
    n, reach, sizes = len(means), float(np.abs(means).max(initial=0)), scales.max(axis=1)
    bits = next((bits for bits in range(23, 0, -1) if reach * 2**bits <= 2**23 - 1), 0)  # the finest steps that fit
    advice = "Crop it, or bring it to the origin with transform()."
    if not bits:
        raise ValueError(f"SPZ holds coordinates up to {2**22 - 1:,}, and this scene reaches {reach:.3g}. {advice}")
    if sizes.any() and 2.0**-bits > np.median(sizes[sizes > 0]) / 4:
        notes.append(f"The scene reaches {reach:.3g}, so positions were rounded to steps of {2.0**-bits:.2g}. {advice}")
    levels = 16 * (np.log(scales) + 10)
    # A splat that is thin along an axis or two looks the same at the least thickness that there is.
    levels = np.where((levels.max(axis=1) >= 0)[:, None] | (sizes == 0)[:, None], np.maximum(levels, 0), levels)
    streams = [
        np.rint(means * 2.0**bits).astype("<i4", order="C").view(np.uint8).reshape(-1, 4)[:, :3],
        as_bytes(255 * opacities[:, None], "opacities outside 0 to 1", notes),
        as_bytes(255 * (0.5 + _COLOR_SCALE * sh[:, 0]), "colours outside -0.44 to 1.44", notes),
        as_bytes(levels, "scales outside 4.5e-5 to 379", notes),
        _packed_quats(np.roll(quats, -1, axis=1)),
        as_bytes(128 * (sh[:, 1:].reshape(n, 3 * (sh.shape[1] - 1)) + 1), "harmonics outside -1 to 1", notes),
    ]
    with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as zipped:
        zipped.write(_HEADER.pack(b"NGSP", 3, n, SH_SIZES.index(sh.shape[1]), bits, _ANTIALIASED * antialiased, 0))
        zipped.writelines(stream.tobytes() for stream in streams)
