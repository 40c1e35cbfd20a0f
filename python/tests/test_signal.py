"""voxdnn.signal against SciPy."""

import functools

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import torch

from voxdnn import signal

MODES = ("full", "valid", "same")


def assert_equal(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-11, strict=True)


def scattered(rng, shape):
    """Random values, with the axes in any order in memory, some reversed and some with gaps."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, -1, 2], len(shape))
    array = rng.normal(size=(np.array(shape) * abs(steps))[order]).transpose(np.argsort(order))
    return array[tuple(slice(None, None, step) for step in steps)]


def assert_same_outcome(ours, theirs):
    try:
        expected = theirs()
    except ValueError:
        with pytest.raises(ValueError, match="kernel"):
            ours()
    else:
        assert_equal(ours(), expected)


@pytest.mark.parametrize("name", ["convolve", "correlate"])
@pytest.mark.parametrize("mode", MODES)
def test_all_axes(name, mode):
    for seed in range(100):
        rng = np.random.default_rng(seed)
        x, kernel = (scattered(rng, rng.integers(1, 7, 1 + seed % 3)) for _ in range(2))
        assert_same_outcome(
            functools.partial(getattr(signal, name), x, kernel, mode),
            functools.partial(getattr(scipy.signal, name), x, kernel, mode, method="direct"),
        )


@pytest.mark.parametrize("name", ["convolve", "correlate"])
@pytest.mark.parametrize("mode", MODES)
def test_chosen_axes_and_broadcast_batches(name, mode):
    for seed in range(150):
        rng = np.random.default_rng(seed)
        rank = rng.integers(1, 9)
        axes = rng.permutation(rank)[: rng.integers(1, 4)]
        shapes = np.where(rng.random((2, rank)) < 0.4, 1, rng.integers(2, 4, rank))
        shapes[:, axes] = rng.integers(1, [[8], [5]], (2, len(axes)))
        x, kernel = (scattered(rng, shape) for shape in shapes)
        flipped = kernel if name == "convolve" else np.flip(kernel, axes)
        assert_same_outcome(
            functools.partial(getattr(signal, name), x, kernel, mode, axes - seed % 2 * rank),
            functools.partial(scipy.signal.fftconvolve, x, flipped, mode, axes),
        )


@pytest.mark.parametrize("name", ["convolve", "correlate"])
@pytest.mark.parametrize("mode", MODES)
def test_separable_form(name, mode):
    rng = np.random.default_rng(0)
    x, a, b = scattered(rng, (6, 3, 9)), rng.normal(size=4), rng.normal(size=3)
    result = getattr(signal, f"{name}_separable")(x, [a, b], mode, axes=(2, 0))
    assert_equal(result, getattr(scipy.signal, name)(x, np.outer(b, a)[:, None], mode))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("zeros", "constant"), ("replicate", "nearest"), ("reflect", "mirror"), ("circular", "wrap")],
)
def test_ndimage(ours, theirs):
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(7, 8)), rng.normal(size=(3, 4))
    assert_equal(
        signal.correlate(x, kernel, "same", padding_mode=ours),
        scipy.ndimage.correlate(x, kernel, mode=theirs),
    )
    assert_equal(
        signal.convolve(x, kernel, "same_late", padding_mode=ours),
        scipy.ndimage.convolve(x, kernel, mode=theirs),
    )


def test_types_are_promoted():
    assert_equal(signal.convolve([1, 2, 3], [1, 10]), np.array([1.0, 12, 23, 30]))
    assert_equal(signal.convolve([True, True], [True, True]), np.array([1.0, 2, 1]))
    assert_equal(signal.convolve(np.uint8([200]), np.uint8([200])), np.array([40000.0]))
    assert_equal(signal.convolve(np.float32([2]), np.int16([3])), np.float32([6]))
    assert_equal(signal.convolve(np.float32([1]), [0.1]), np.array([0.1]))
    assert_equal(signal.convolve(2, 3), np.array(6.0))


def test_memory_order_is_kept():
    x = np.ones((4, 5, 6))
    assert signal.convolve(x, np.ones((2, 2, 2))).flags.c_contiguous
    assert signal.convolve(np.asfortranarray(x), np.ones((2, 2, 2))).flags.f_contiguous


def test_tensors(device):
    x = torch.arange(24, device=device).view(2, 3, 4).permute(2, 0, 1)
    kernel = [[[0.1, 0.2]], [[0.3, 0.4]]]
    result = signal.correlate(x, kernel, "same")
    assert result.device == x.device
    assert_equal(result.cpu().numpy(), scipy.signal.correlate(x.cpu().numpy(), kernel, "same"))


@pytest.mark.gpu
def test_cupy():
    cupy = pytest.importorskip("cupy")
    x = np.random.default_rng(0).normal(size=(9, 20, 30))
    result = signal.convolve_separable(cupy.asarray(x), [[1, 2, 1], [1, -1]], "same", axes=(0, 2))
    kernel = np.outer([1, 2, 1], [1, -1])[:, None]
    assert_equal(result.get(), scipy.signal.convolve(x, kernel, "same"))


ONES = np.ones((4, 4))


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((ONES, [1.0]), ValueError, "kernel: needs 2 axes"),
        ((ONES, ONES, "middle"), ValueError, "mode: 'middle'"),
        ((ONES, ONES, "full", 2), ValueError, "axes: needs"),
        ((ONES, ONES, "full", (0, -2)), ValueError, "twice"),
        ((ONES, ONES, "full", 0.5), TypeError, "axes: must be whole"),
        ((ONES, ONES[:3], "full", 1), ValueError, "batch of 3"),
        ((ONES, ONES[:0]), ValueError, "kernel: is empty"),
        ((ONES * 1j, ONES), TypeError, "complex"),
        ((np.ma.masked_equal(ONES, 1), ONES), TypeError, "masked"),
        ((np.ones((2,) * 4),) * 2, ValueError, "1 to 3"),
        ((np.ones((1,) * 9),) * 2, ValueError, "at most 8"),
    ],
)
def test_bad_arguments(arguments, error, words):
    with pytest.raises(error, match=words):
        signal.convolve(*arguments)
