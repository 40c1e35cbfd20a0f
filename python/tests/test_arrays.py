"""voxdnn.conv and voxdnn.conv_transpose."""

import contextlib
import ctypes
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from layers import assert_near, random_layer
from torch.nn import functional

import voxdnn
from voxdnn._arrays import Host

X = np.random.default_rng(0).normal(size=(2, 4, 6, 7))
W = np.random.default_rng(1).normal(size=(3, 4, 2, 3))


def reference(x, w, **settings):
    return functional.conv2d(
        *(torch.tensor(a.tolist(), dtype=torch.float64) for a in (x, w)), **settings
    )


@pytest.mark.parametrize("seed", range(30))
def test_numpy_matches_pytorch(seed):
    layer = random_layer(seed, rank=1 + seed % 3)
    function = voxdnn.conv_transpose if layer.transposed else voxdnn.conv
    result = function(*(t.numpy() for t in layer.tensors), **layer.settings)
    assert isinstance(result, np.ndarray)
    assert_near([result], [layer.theirs(*layer.tensors)])


def placed(array, offset):
    """A copy that starts `offset` bytes into an allocation."""
    return np.frombuffer(bytes(offset) + array.tobytes(), array.dtype, offset=offset).reshape(
        array.shape
    )


VIEWS = {
    "reversed": X[::-1, :, ::-1, ::-1],
    "stepped": X[:, :, 1:, ::2],
    "fortran": np.asfortranarray(X),
    "broadcast": np.broadcast_to(X[:1, :1], X.shape),
    "read-only at an odd element": placed(X, 8),
    "at an odd byte": placed(X, 1),
    "byte-swapped": X.astype(">f8"),
}


@pytest.mark.parametrize("name", VIEWS)
def test_views(name):
    assert_near([voxdnn.conv(VIEWS[name], W[::-1])], [reference(VIEWS[name], W[::-1])])


def test_negative_strides_as_cupy_exports_them():
    x = X[:, :, ::-1]
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer_in = signature(("PyCapsule_GetPointer", ctypes.pythonapi))

    class Unsigned:
        __dlpack_device__ = x.__dlpack_device__

        def __dlpack__(self, **_):
            capsule = x.__dlpack__()
            strides = ctypes.POINTER(ctypes.c_int64).from_address(
                pointer_in(capsule, b"dltensor") + 32
            )
            strides[2] = x.strides[2] % 2**64 // x.itemsize
            return capsule

    assert_near([voxdnn.conv(Unsigned(), W)], [reference(x, W)])


def test_channels_last_is_kept():
    x = np.ascontiguousarray(X.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
    assert voxdnn.conv(x, W).transpose(0, 2, 3, 1).flags.c_contiguous
    assert voxdnn.conv(X, W).flags.c_contiguous


def test_empty_arrays():
    assert voxdnn.conv(X[:0], W).shape == (0, 3, 5, 5)
    bias = np.arange(3.0)
    assert (voxdnn.conv(X[:, :0], W[:, :0], bias) == bias[:, None, None]).all()


@pytest.mark.parametrize(
    ("padding", "pairs"),
    [("valid", [(0, 0), (0, 0)]), ("same", [(0, 1), (1, 1)]), ([(2, 0), 1], [(2, 0), (1, 1)])],
)
@pytest.mark.parametrize(
    ("mode", "numpy_mode"),
    [("zeros", "constant"), ("replicate", "edge"), ("reflect", "reflect"), ("circular", "wrap")],
)
def test_padding(padding, pairs, mode, numpy_mode):
    padded = np.pad(X, [(0, 0), (0, 0), *pairs], numpy_mode)
    assert_near([voxdnn.conv(X, W, padding=padding, padding_mode=mode)], [reference(padded, W)])


def test_epilogue():
    scale, bias = np.array([2.0, -1, 3]), np.array([1.0, 2, 3])
    plain = voxdnn.conv(X, W)
    result = voxdnn.conv(X, W, bias, scale=scale, residual=plain, activation="relu")
    expected = np.maximum(plain * scale[:, None, None] + bias[:, None, None] + plain, 0)
    assert_near([result], [expected])


def test_tensors_stay_on_their_device(device):
    x, w = (torch.tensor(a).to(device, torch.bfloat16) for a in (X, W))
    result = voxdnn.conv(x, w)
    assert (result.device, result.dtype) == (x.device, x.dtype)
    assert_near([result], [reference(x, w)], 2**-8)


@pytest.mark.gpu
def test_cupy_on_its_current_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        result = voxdnn.conv(cupy.asarray(X)[:, :, ::-1], cupy.asarray(W)).get()
    assert_near([result], [reference(X[:, :, ::-1], W)])
    with pytest.raises(ValueError, match="w: is on cpu"):
        voxdnn.conv(cupy.asarray(X), W)


def test_a_tensor_whose_gpu_is_not_the_current_one(monkeypatch):
    current = [0]

    class OnSecondGpu(torch.Tensor):
        device = torch.device("cuda:1")

        def __dlpack_device__(self):
            return 2, 1

        def __dlpack__(self, **_):
            if current != [0, 1]:
                raise BufferError("Can't export tensors on a different CUDA device index")
            return self.as_subclass(torch.Tensor).__dlpack__()

    @contextlib.contextmanager
    def make_current(device):
        current.append(device.index)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device", make_current)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=0))
    x = torch.ones(1, 2, 3).as_subclass(OnSecondGpu)
    assert Host(x).view("x", x).address == x.data_ptr()
    assert Host(x).workspace(100)[0]
    assert current == [0]


@pytest.mark.parametrize("function", [voxdnn.conv, voxdnn.conv_transpose])
@pytest.mark.parametrize("name", ["x", "w", "bias", "scale", "residual"])
def test_masked_arrays_are_refused(function, name):
    shapes = {"x": (1, 2, 3), "w": (2, 2, 1), "bias": 2, "scale": 2, "residual": (1, 2, 3)}
    arrays = {key: np.ones(shape) for key, shape in shapes.items()}
    with pytest.raises(TypeError, match=f"{name}: is a masked array"):
        function(**arrays | {name: np.ma.masked_equal(arrays[name], 1)})


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"x": X.tolist()}, TypeError, "x: must be an array"),
        ({"x": X.astype(int)}, TypeError, "x: must hold"),
        ({"x": X.astype(object)}, TypeError, "x: "),
        ({"x": torch.tensor(X, requires_grad=True)}, ValueError, "requires a gradient"),
        ({"x": X[0, 0]}, ValueError, "x: needs a batch"),
        ({"x": X[..., :2]}, ValueError, "filter"),
        ({"w": W.astype(np.float32)}, TypeError, "w: must have the type"),
        ({"w": W[0]}, ValueError, "w: needs 4 axes"),
        ({"groups": 3}, ValueError, "groups"),
        ({"bias": np.ones(4)}, ValueError, "bias"),
        ({"bias": np.ones((3, 1))}, ValueError, "bias: has 2 axes"),
        ({"residual": X}, ValueError, "residual"),
        ({"stride": 0}, ValueError, "stride"),
        ({"stride": 1.5}, TypeError, "stride"),
        ({"dilation": (1, 1, 1)}, ValueError, "dilation: needs one value or 2"),
        ({"padding": -1}, ValueError, "padding"),
        ({"padding": "same", "stride": 2}, ValueError, "needs stride 1"),
        ({"padding_mode": "mirror"}, ValueError, "padding_mode: 'mirror'"),
        ({"activation": "tanh"}, ValueError, "activation: 'tanh'"),
    ],
)
def test_bad_arguments(changes, error, words):
    with pytest.raises(error, match=words):
        voxdnn.conv(**{"x": X, "w": W} | changes)


def test_threads_agree():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda gain: voxdnn.conv(X * gain, W) / gain, [1, 2, 4, 8] * 4))
    assert all((result == results[0]).all() for result in results)


def test_pytorch_is_not_imported():
    script = "import sys, voxdnn; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
