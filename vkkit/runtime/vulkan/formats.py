"""Formats of texels, under the names that GLSL gives them."""

from typing import NamedTuple

import numpy as np


class Format(NamedTuple):
    name: str
    vulkan: str  # without its prefix
    channels: int
    dtype: np.dtype  # of a channel in memory
    numbers: str  # the kind that a shader sees: "f", "i" or "u"

    @property
    def normalized(self) -> bool:
        """Whether its integers stand for 0 to 1, or with a sign for -1 to 1."""
        return self.numbers != self.dtype.kind


# GLSL's suffix, Vulkan's, the kinds in memory and in the shader, and the widths. A type's default is its first.
_ENCODINGS = [
    ("f", "SFLOAT", "ff", (16, 32)),
    ("", "UNORM", "uf", (8,)),
    ("ui", "UINT", "uu", (8, 16, 32)),
    ("i", "SINT", "ii", (8, 16, 32)),
    ("", "UNORM", "uf", (16,)),
    ("_snorm", "SNORM", "if", (8, 16)),
    ("_srgb", "SRGB", "uf", (8,)),
]
FORMATS = {
    (name := f"{letters.lower()}{bits}{suffix}"): Format(
        name,
        "".join(f"{letter}{bits}" for letter in letters) + f"_{encoding}",
        len(letters),
        np.dtype(f"{kinds[0]}{bits // 8}"),
        kinds[1],
    )
    for suffix, encoding, kinds, widths in _ENCODINGS
    for bits in widths
    for letters in ("R", "RG", "RGBA")
}
BY_VULKAN_NAME = {one.vulkan: one for one in FORMATS.values()}

# In the order of SPIR-V's numbers for them, from 1.
_IN_SPIRV = """rgba32f rgba16f r32f rgba8 rgba8_snorm rg32f rg16f r11f_g11f_b10f r16f rgba16 rgb10_a2 rg16 rg8 r16 r8
    rgba16_snorm rg16_snorm rg8_snorm r16_snorm r8_snorm rgba32i rgba16i rgba8i r32i rg32i rg16i rg8i r16i r8i
    rgba32ui rgba16ui rgba8ui r32ui rgb10_a2ui rg32ui rg16ui rg8ui r16ui r8ui r64ui r64i"""
SPIRV_NAMES = dict(enumerate(_IN_SPIRV.split(), 1))
