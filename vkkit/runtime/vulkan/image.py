"""Two-dimensional Vulkan images. They stay in the general layout, so plain memory barriers order all use of them."""

import functools

from vkkit.errors import UnsupportedError
from vkkit.runtime.vulkan import vk
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.vk import NULL, Handle, lib

_USAGE = ("STORAGE", "SAMPLED", "TRANSFER_SRC")  # a trace copies from it


class Image:
    """`format` and `usage` are Vulkan's names without their prefix: "R32G32B32A32_SFLOAT", ("STORAGE", "SAMPLED")."""

    def __init__(self, device: Device, width: int, height: int, format: str, usage: tuple[str, ...] = _USAGE) -> None:
        self.device = device
        self.width, self.height, self.format = width, height, format
        limit = device.limits["maxImageDimension2D"]
        if not (0 < width <= limit and 0 < height <= limit):
            raise UnsupportedError(f"An image of {width} by {height} texels is past {device.name}'s limit of {limit}.")
        self.vk_format = getattr(lib, "VK_FORMAT_" + format)
        self.aspect = lib.VK_IMAGE_ASPECT_DEPTH_BIT if format.startswith("D") else lib.VK_IMAGE_ASPECT_COLOR_BIT
        self.range = {"aspectMask": self.aspect, "levelCount": 1, "layerCount": 1}
        self.handle = device.create(
            "Image",
            owner=self,
            imageType=lib.VK_IMAGE_TYPE_2D,
            format=self.vk_format,
            extent=(width, height, 1),
            mipLevels=1,
            arrayLayers=1,
            samples=1,
            usage=sum(getattr(lib, f"VK_IMAGE_USAGE_{name}_BIT") for name in usage),
        )
        needs = vk.new("VkMemoryRequirements")
        lib.vkGetImageMemoryRequirements(device.handle, self.handle, needs)
        if needs.size > device.pool.max_bytes:
            raise UnsupportedError(f"An image of {needs.size:,} bytes is past {device.name}'s largest allocation.")
        memory = device.pool.memory_for(needs, owner=self)
        vk.check(lib.vkBindImageMemory(device.handle, self.handle, memory, 0), "Binding an image")
        view = {"viewType": lib.VK_IMAGE_VIEW_TYPE_2D, "format": self.vk_format, "subresourceRange": self.range}
        self.view = device.create("ImageView", owner=self, image=self.handle, **view)
        self._make_general()

    def _make_general(self) -> None:
        barrier = vk.new(
            "VkImageMemoryBarrier",
            dstAccessMask=lib.VK_ACCESS_MEMORY_READ_BIT | lib.VK_ACCESS_MEMORY_WRITE_BIT,
            newLayout=lib.VK_IMAGE_LAYOUT_GENERAL,
            image=self.handle,
            subresourceRange=self.range,
        )
        everything = lib.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
        arguments = everything, everything, 0, 0, NULL, 0, NULL, 1, barrier
        self.device.queue.issue([(lib.vkCmdPipelineBarrier, arguments, False)])

    @property
    def storage(self) -> "Image":
        return self

    def __repr__(self) -> str:
        return f"<Image {self.width} by {self.height}, {self.format}>"


@functools.cache
def sampler(device: Device) -> Handle:
    """Nearest texel, and zero outside the image."""
    border = lib.VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_BORDER
    return device.create("Sampler", addressModeU=border, addressModeV=border, addressModeW=border)
