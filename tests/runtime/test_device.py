import gc
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import run_python

import vkkit
from vkkit.runtime.execute import selection, transfer
from vkkit.runtime.vulkan import queue, vk
from vkkit.runtime.vulkan.device import Device

EXPLAIN = """
import vkkit
try:
    vkkit.scan([1])
except vkkit.Error as error:
    print(type(error).__name__, error)
"""


class Meddling:
    """Vulkan, but for one function."""

    def __init__(self, **replaced):
        self.__dict__.update(replaced)

    def __getattr__(self, name):
        return getattr(vk.lib, name)


@pytest.fixture
def spare_device(device, monkeypatch):
    """The same hardware opened again, and selected for this test only."""
    spare = Device(device.physical).open()
    monkeypatch.setattr(selection, "_known", [spare])
    monkeypatch.setattr(selection, "_selected", spare)
    return spare


def test_selection(device):
    assert device in vkkit.devices()
    assert vkkit.device(device.name.upper()[:8]) is vkkit.device(vkkit.devices().index(device)) is device
    with pytest.raises(vkkit.DeviceError, match=r"No Vulkan device matches 'abacus'\. There are 0: "):
        vkkit.device("abacus")
    assert vkkit.device() is device
    assert "matches 'abacus'" in run_python(EXPLAIN, VKKIT_DEVICE="abacus")


def test_software_comes_with_a_notice(device):
    if not vkkit.devices()[0].software:
        pytest.skip("there is a GPU")
    assert "No GPU found" in run_python("import vkkit; vkkit.device()", VKKIT_DEVICE="")


def test_no_driver():
    said = run_python(EXPLAIN, VK_DRIVER_FILES="/none.json", VK_LOADER_DRIVERS_DISABLE="*")
    assert "DeviceError No Vulkan driver was found" in said


def test_no_loader():
    absent = "import sys\nclass Absent:\n def __getattr__(self, name): raise OSError\nsys.modules['vulkan'] = Absent()"
    assert "DeviceError The Vulkan loader was not found" in run_python(absent + EXPLAIN)


def test_no_compiler():
    assert "CompileError The GLSL compiler shaderc was not found" in run_python(EXPLAIN, VKKIT_SHADERC="/none.so")


def test_two_devices_do_not_mix(device, spare_device):
    there = vkkit.array([0])
    with selection.using(device):
        here = vkkit.array([5])
    with pytest.raises(ValueError, match="different devices"):
        vkkit.take(here, there)
    assert vkkit.take(here, [0]).device is device


def test_a_lost_device_says_so_and_opens_anew(spare_device, monkeypatch):
    x = vkkit.array([1, 2])
    with monkeypatch.context() as patch:
        patch.setattr(queue, "lib", Meddling(vkQueueSubmit=lambda *args: vk.lib.VK_ERROR_DEVICE_LOST))
        with pytest.raises(vkkit.DeviceLostError, match="opens it anew"):
            vkkit.scan(x).numpy()
    with pytest.raises(vkkit.DeviceLostError):
        x.numpy()
    assert vkkit.device() is not spare_device
    assert vkkit.scan([1, 2]).numpy().tolist() == [1, 3]


def test_work_goes_on_after_running_out_of_memory(spare_device, unguarded, monkeypatch):
    monkeypatch.setattr(spare_device.pool, "_heap_bytes", 64 << 20)
    held = vkkit.zeros(40 << 20, np.uint8)
    with pytest.raises(vkkit.OutOfMemoryError, match="Delete arrays"):
        vkkit.empty(30 << 20, np.uint8)
    del held  # its cached block has to make way
    assert not vkkit.zeros(30 << 20, np.uint8).numpy().any()


def test_small_arrays_give_their_memory_back_too(spare_device, unguarded, monkeypatch):
    monkeypatch.setattr(spare_device.pool, "_heap_bytes", 32 << 20)
    with pytest.raises(vkkit.OutOfMemoryError):
        [vkkit.empty(1 << 20, np.uint8) for _ in range(40)]
    assert len([vkkit.empty(1 << 19, np.uint8) for _ in range(30)]) == 30


def test_an_interrupted_write_is_not_left_half_done(monkeypatch):
    x, copy, calls = vkkit.zeros(2**17, np.uint32), transfer._copy, itertools.count()

    def interrupted(*args):
        if next(calls) == 2:
            raise KeyboardInterrupt
        copy(*args)

    monkeypatch.setattr(transfer, "CHUNK_BYTES", 2**17)
    monkeypatch.setattr(transfer, "_copy", interrupted)
    with pytest.raises(KeyboardInterrupt):
        x.write(np.ones(2**17, np.uint32))
    assert x.numpy().all()


def test_a_cell_run_a_thousand_times_leaks_nothing(device, unguarded):
    def cell():
        x = vkkit.array(np.arange(20_000, dtype=np.uint32))
        kernel = vkkit.kernel("layout(binding = 0) buffer X { uint x[]; }; void main() { x[0] = 0; }")
        with vkkit.trace(buffers=True), vkkit.record():
            kernel(x=x, groups=1)
            total = vkkit.reduce(x)
        assert int(total) == 199_990_000

    def held():
        gc.collect()
        used, cached, objects = device.memory()
        # The queue keeps a bounded ring of command buffers, each with its pool of descriptors.
        objects["CommandPool"] -= len(device.queue._ring)
        return used, cached, objects

    cell()
    before = held()
    for _ in range(1000):
        cell()
    assert held() == before


def test_threads_do_not_share_recordings():
    together = threading.Barrier(3)

    def work(seed):
        data = np.random.default_rng(seed).integers(0, 999, 30_000, np.uint32)
        together.wait()
        for _ in range(5):
            with vkkit.record() as pipeline:
                sums = vkkit.scan(data)
            pipeline.run()
            assert np.array_equal(sums, np.cumsum(data))
            assert int(vkkit.reduce(data)) == data.sum()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))


def test_stages_work_past_the_group_limit(rng, device, monkeypatch):
    monkeypatch.setitem(device.limits, "maxComputeWorkGroupCount", (7, 1000, 1))
    x, small = rng.integers(0, 256, 10_001, np.uint8), {"local_size": 64, "items": 4}
    for variant in vkkit.scan.variants:
        assert np.array_equal(vkkit.scan(x, config=small | {"variant": variant}), np.cumsum(x))
    assert np.array_equal(vkkit.compact(x, x > 9, config=small), x[x > 9])
    assert np.array_equal(vkkit.take(x, x), x[x])
    for variant in "split", "onesweep":
        assert np.array_equal(vkkit.sort(x, config={"variant": variant, "local_size": 64}), np.sort(x))


def test_stages_work_past_the_storage_range(unguarded):
    x = np.ones(2**24 + 1000, np.uint64)  # lavapipe binds 128 MiB at most
    assert vkkit.take(vkkit.scan(x), [2**24, -1]).numpy().tolist() == [2**24 + 1, len(x)]
