import gc

import numpy as np
import pytest

import vkkit
from vkkit.runtime.execute import transfer
from vkkit.runtime.interop.cuda import cuda_of


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


@pytest.fixture
def torch(device):
    if cuda_of(device) is None:
        pytest.skip("needs CUDA on this device")
    return pytest.importorskip("torch")


def test_any_producer_on_the_host():
    values = np.arange(12, dtype=np.int16).reshape(3, 4).T
    assert np.array_equal(vkkit.array(OnlyDLPack(values)), values)
    assert np.array_equal(vkkit.scan(OnlyDLPack(values)), np.cumsum(values))


def test_numpy_can_ask_for_a_copy_on_the_host():
    x = vkkit.array([1, 2])
    assert np.from_dlpack(x, device="cpu").tolist() == [1, 2]
    with pytest.raises(BufferError, match=r"Use \.numpy\(\)"):
        x.__dlpack__(dl_device=(1, 0), copy=False)


@pytest.mark.parametrize(("version", "name"), [(None, '"dltensor"'), ((0, 8), '"dltensor"'), ((1, 2), "_versioned")])
def test_a_capsule_is_versioned_when_asked(device, version, name):
    x = vkkit.array([1, 2])
    for place in [(1, 0), None] if cuda_of(device) else [(1, 0)]:
        assert name in repr(x.__dlpack__(dl_device=place, max_version=version))


def test_a_copy_on_the_host_can_be_written_to():
    x = vkkit.array([1, 2])
    copy = np.from_dlpack(x, device="cpu")
    copy[0] = 5
    assert (copy.tolist(), x.numpy().tolist()) == ([5, 2], [1, 2])


class Old:
    """A producer from before `max_version`, `dl_device` and `copy`."""

    def __init__(self, values, place=None):
        self.values, self.place = values, place

    def __dlpack__(self, stream=None):
        return self.values.__dlpack__()

    def __dlpack_device__(self):
        return self.place or self.values.__dlpack_device__()


@pytest.mark.parametrize("setting", [Old, np.ndarray, np.uint64, np.float32(2)])
def test_a_class_or_a_scalar_is_not_a_producer(setting):
    @vkkit.stage()
    def takes_a_setting(x: vkkit.Array, kind, *, config):
        assert kind is setting
        return x + 1

    assert takes_a_setting([1], setting).numpy().tolist() == [2]


@pytest.mark.parametrize("kind", [Old, np.uint64])
def test_a_class_is_not_an_operand(kind):
    with pytest.raises(TypeError, match="unsupported operand"):
        vkkit.array([1]) + kind


def test_older_producers_come_in():
    class OldWithNumpy(Old):
        def __array__(self, dtype=None, copy=None):
            return self.values

    values, pinned, metal = np.arange(5, dtype=np.int32), (3, 0), (8, 0)
    for producer in Old(values), Old(values, pinned), OldWithNumpy(values, metal):
        assert vkkit.scan(producer).numpy().tolist() == [0, 1, 3, 6, 10]
    with pytest.raises(TypeError, match="Copy it to the host first"):
        vkkit.array(Old(values, metal))


def test_older_producers_come_in_from_cuda(torch):
    assert vkkit.array(Old(torch.arange(3, device="cuda"))).numpy().tolist() == [0, 1, 2]


def test_pytorch_shares_the_memory(torch):
    x = vkkit.scan(np.ones(3_000_000, np.int32))
    tensor = torch.from_dlpack(x)
    assert tensor.is_cuda
    assert torch.equal(tensor, torch.arange(1, 3_000_001, device="cuda", dtype=torch.int32))
    tensor.neg_()
    torch.cuda.synchronize()
    assert x.numpy()[-1] == -3_000_000


def test_a_tensor_keeps_its_array_alive(torch, device, unguarded):
    before = device.memory().used
    tensor = torch.from_dlpack(vkkit.compact(np.arange(10**6), np.arange(10**6) % 2 == 1))
    gc.collect()
    device.trim()
    vkkit.zeros(10**6, np.int64).numpy()
    assert (len(tensor), int(tensor.sum())) == (500_000, 500_000**2)
    del tensor
    gc.collect()
    device.trim()
    assert device.memory().used <= before + 256


def test_tensors_come_in_without_the_host_after_their_work(torch, device, monkeypatch):
    with torch.cuda.stream(torch.cuda.Stream()), monkeypatch.context() as patch:
        patch.setattr(transfer, "upload", None)
        tensor = torch.zeros(2**24, device="cuda")
        for _ in range(200):
            tensor += 1
        least = vkkit.reduce(tensor, "min")
    assert float(least) == 200


@pytest.mark.parametrize("dtype", ["bool", "float16", "int32", "float64"])
def test_strided_tensors(torch, dtype):
    tensor = torch.randint(0, 3, (5, 6, 7), device="cuda").to(getattr(torch, dtype))
    for view in (
        tensor,
        tensor.permute(2, 0, 1),
        tensor[1:, ::2, 3],
        tensor[:1].expand(4, 6, 7),
        tensor[0, 0, 0],
        tensor[:0],
    ):
        assert np.array_equal(vkkit.array(view), view.cpu().numpy())
    with pytest.raises(TypeError, match="bfloat16"):
        vkkit.array(tensor.bfloat16())


def test_cupy_both_ways(torch):
    cupy = pytest.importorskip("cupy")
    keys = cupy.arange(1000, dtype=cupy.uint32)[::-1]
    assert np.array_equal(vkkit.array(keys), keys.get())
    assert np.array_equal(cupy.from_dlpack(vkkit.sort(keys)).get(), np.arange(1000))
