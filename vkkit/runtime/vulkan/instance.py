"""The process's Vulkan instance, and the validation layer's messages."""

import ctypes
import functools
import os
import sys
from pathlib import Path

from vkkit.errors import DeviceError
from vkkit.runtime.vulkan import vk
from vkkit.runtime.vulkan.vk import NULL, Handle, ffi, lib

_LAYER = "VK_LAYER_KHRONOS_validation"
_NO_DRIVER = (
    "No Vulkan driver was found. Install your GPU's driver, or the software device: "
    "mesa-lavapipe from conda-forge, or mesa-vulkan-drivers on Debian."
)

messages: list[str] = []


def raise_messages() -> None:
    """Raises what the validation layer has said. An exception cannot leave its callback, so callers ask."""
    if messages:
        said = "\n".join(messages)
        messages.clear()
        raise DeviceError(f"The Vulkan validation layer reports:\n{said}")


@ffi.callback("PFN_vkDebugUtilsMessengerCallbackEXT")
def _on_message(severity: int, kind: int, data: Handle, user: Handle) -> int:
    message = vk.text(data.pMessage)
    # The layer takes a shader's `buffer.length()` for a change of layout, which only an image can have.
    if not ("writes to VkBuffer" in message and "but layout transition does" in message):
        messages.append(message)
    return 0


def function(name: str) -> Handle:
    """An extension's function; the loader exports only the core ones."""
    return _function(instance(), name)


def _function(handle: Handle, name: str) -> Handle:
    return ffi.cast("PFN_" + name, lib.vkGetInstanceProcAddr(handle, name.encode()))


def _show_environment_to_loader() -> None:
    """conda's loader does not look in its own prefix for drivers and layers."""
    share = Path(sys.prefix, "Library" if sys.platform == "win32" else "", "share", "vulkan")
    for variable, folder in ("VK_ADD_DRIVER_FILES", "icd.d"), ("VK_ADD_LAYER_PATH", "explicit_layer.d"):
        paths = [path for path in os.environ.get(variable, "").split(os.pathsep) if path]
        if (share / folder).is_dir() and str(share / folder) not in paths:
            os.environ[variable] = os.pathsep.join([*paths, str(share / folder)])


def _validation_settings() -> Handle:
    layers = vk.listed(lib.vkEnumerateInstanceLayerProperties, "VkLayerProperties")
    if _LAYER not in [vk.text(layer.layerName) for layer in layers]:
        raise DeviceError("VKKIT_VALIDATE is set, but the layer is missing. Install vulkan-validation-layers.")
    settings = [
        vk.new(
            "VkLayerSettingEXT",
            pLayerName=_LAYER,
            pSettingName=name,
            type=lib.VK_LAYER_SETTING_TYPE_BOOL32_EXT,
            valueCount=1,
            pValues=ffi.new("VkBool32*", 1),
        )
        for name in ("validate_sync", "syncval_shader_accesses_heuristic")
    ]
    return vk.new("VkLayerSettingsCreateInfoEXT", settingCount=len(settings), pSettings=settings)


def _listen(handle: Handle) -> None:
    info = vk.new(
        "VkDebugUtilsMessengerCreateInfoEXT",
        messageSeverity=lib.VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT
        | lib.VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        messageType=lib.VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT
        | lib.VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
        pfnUserCallback=_on_message,
    )
    create = _function(handle, "vkCreateDebugUtilsMessengerEXT")
    vk.check(create(handle, info, NULL, ffi.new("VkDebugUtilsMessengerEXT*")), "Listening to the validation layer")


def _skip_exit_handlers() -> None:
    """For a forked child: the C exit handlers of a layer or a driver may wait for threads that only the parent has.

    Handlers run latest first, after Python has finished. These two flush C's files, and end with the right status.
    """
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):  # glibc
        libc.on_exit(libc._exit, None)
        libc["__cxa_atexit"](libc.fflush, None, None)


@functools.cache
def instance() -> Handle:
    _show_environment_to_loader()
    # With AVX-512, lavapipe crashes on reading a float32 image. This leaves it AVX2.
    os.environ.setdefault("GALLIUM_OVERRIDE_CPU_CAPS", "avx")
    validate = os.environ.get("VKKIT_VALIDATE", "0") not in ("", "0")
    offered = vk.listed(lib.vkEnumerateInstanceExtensionProperties, "VkExtensionProperties", NULL)
    # MoltenVK is listed only to those who ask for portability drivers.
    portability = "VK_KHR_portability_enumeration" in [vk.text(entry.extensionName) for entry in offered]
    extensions = ["VK_KHR_portability_enumeration"] if portability else []
    if validate:
        extensions += ["VK_EXT_debug_utils", "VK_EXT_layer_settings"]
    info = vk.new(
        "VkInstanceCreateInfo",
        pNext=_validation_settings() if validate else NULL,
        flags=lib.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR if portability else 0,
        pApplicationInfo=vk.new("VkApplicationInfo", pApplicationName="vkkit", apiVersion=vk.API_VERSION),
        enabledLayerCount=int(validate),
        ppEnabledLayerNames=[_LAYER],
        enabledExtensionCount=len(extensions),
        ppEnabledExtensionNames=extensions,
    )
    handle = ffi.new("VkInstance*")
    result = lib.vkCreateInstance(info, NULL, handle)
    if result == lib.VK_ERROR_INCOMPATIBLE_DRIVER:
        raise DeviceError(_NO_DRIVER)
    vk.check(result, "Starting Vulkan")
    if sys.platform == "linux":
        os.register_at_fork(after_in_child=_skip_exit_handlers)
    if validate:
        _listen(handle[0])
    return handle[0]


def physical_devices() -> list[Handle]:
    handle = instance()
    try:
        found = list(vk.listed(lib.vkEnumeratePhysicalDevices, "VkPhysicalDevice", handle))
    except DeviceError as error:  # drivers are installed, but none has hardware to drive
        raise DeviceError(_NO_DRIVER) from error
    if not found:
        raise DeviceError(_NO_DRIVER)
    return found
