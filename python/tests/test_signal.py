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


@pytest.mark.parametrize(("ours", "theirs"), [("reflect", "reflect"), ("circular", "wrap")])
@pytest.mark.parametrize(
    ("shape", "taps"), [((1, 5, 6), (3, 3, 3)), ((2, 3), (9, 8)), ((4,), (31,))]
)
def test_padding_past_one_length(ours, theirs, shape, taps):
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=shape), rng.normal(size=taps)
    for mode, pads in (
        ("full", [(n - 1, n - 1) for n in taps]),
        ("same", [(n // 2, (n - 1) // 2) for n in taps]),
    ):
        expected = scipy.signal.convolve(np.pad(x, pads, theirs), kernel, "valid")
        assert_equal(signal.convolve(x, kernel, mode, padding_mode=ours), expected)


def test_types_are_promoted():
    assert_equal(signal.convolve([1, 2, 3], [1, 10]), np.array([1, 12, 23, 30]))
    assert_equal(signal.convolve([True, True], [True, True]), np.array([1.0, 2, 1]))
    assert_equal(signal.convolve(np.uint8([200]), np.int8([-100])), np.int16([-20000]))
    assert_equal(signal.convolve([True, True], np.uint8([1, 254])), np.uint8([1, 255, 254]))
    assert_equal(signal.convolve(np.float32([2]), np.int16([3])), np.float32([6]))
    assert_equal(signal.convolve(np.float32([1]), [0.1]), np.array([0.1]))
    assert_equal(signal.convolve(np.complex64([2j]), np.int16([3])), np.complex64([6j]))
    assert_equal(signal.convolve(np.complex64([1j]), [0.1]), np.array([0.1j]))
    assert_equal(signal.convolve(2, 3), np.array(6))
    assert_equal(signal.convolve(2j, 3j), np.array(-6 + 0j))
    assert_equal(signal.convolve(np.ones((0, 2), int), [[1, 1]]), np.ones((0, 3), int))


def assert_exact_or_refused(call, expected, dtype):
    """`expected` holds Python's integers. Returns whether they fit."""
    fits = np.iinfo(dtype).min <= np.min(expected) and np.max(expected) <= np.iinfo(dtype).max
    if fits:
        np.testing.assert_array_equal(call(), expected.astype(dtype), strict=True)
    else:
        with pytest.raises(OverflowError, match=f"does not fit in {np.dtype(dtype)}"):
            call()
    return fits


def random_integers(rng, dtype, bits, size):
    least = max(-(2**bits), np.iinfo(dtype).min)
    return rng.integers(least, min(2**bits, np.iinfo(dtype).max), size, dtype, endpoint=True)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.uint64])
def test_integers_are_exact_or_refused(dtype):
    outcomes, width = set(), np.iinfo(dtype).bits
    for seed in range(60):
        rng = np.random.default_rng(seed)
        bits = int(rng.integers(1, width + 1))
        rest = max(width - bits - int(rng.integers(0, 6)), 0)
        x = random_integers(rng, dtype, bits, (4, 5))
        a, b = (random_integers(rng, dtype, rest // 2, 3) for _ in range(2))
        kernel = np.outer(a.astype(object), b.astype(object))
        expected = sum(
            np.pad(x, [(i, 2 - i), (j, 2 - j)]).astype(object) * kernel[i, j]
            for i, j in np.ndindex(3, 3)
        )
        for call in (
            functools.partial(signal.convolve, x, kernel.astype(dtype)),
            functools.partial(signal.convolve_separable, x, [a, b]),
        ):
            outcomes.add(assert_exact_or_refused(call, expected, dtype))
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("x", "kernel", "dtype"),
    [
        (np.int64([2**60 + 5, 2**60 + 12]), [1, -1], np.int64),
        (np.uint64([2**64 - 8, 2**64 - 1]), [1, -1], np.int64),
        (np.int64([2**62 + 1, 2**62]), [2**62 + 1, -(2**62)], np.int64),
        (np.int64([2**62, 2**62 - 1]), [1, 1], np.int64),
        (np.int64([2**62, 2**62]), [1, 1], np.int64),
        (np.int64([-(2**62), -(2**62)]), [1, 1], np.int64),
        (np.int64([-(2**63), -1]), [1, 1], np.int64),
        (np.int64([2**32, 0]), [0, 2**32], np.int64),
        (np.uint64([2**63, 2**63 - 1]), np.uint64([1, 1]), np.uint64),
        (np.uint8([200, 56]), np.uint8([1, 1]), np.uint8),
        (np.full(4097, 2**21 - 1), np.full(4097, 2**21 - 1), np.int64),
    ],
)
def test_integers_at_the_edges(x, kernel, dtype):
    expected = np.array(
        [sum(int(a) * int(b) for a, b in zip(x[::-1], kernel, strict=True))], object
    )
    assert_exact_or_refused(lambda: signal.convolve(x, kernel, "valid"), expected, dtype)


@pytest.mark.parametrize("name", ["convolve", "correlate"])
@pytest.mark.parametrize("mode", MODES)
def test_complex_numbers(name, mode):
    ours, theirs = getattr(signal, name), getattr(scipy.signal, name)
    rng = np.random.default_rng(0)
    x, a, b = (rng.normal(size=(*n, 2)) @ [1, 1j] for n in [(5, 6), (2,), (3,)])
    kernel = np.outer(a, b)
    for pair in ((x, kernel), (kernel, x), (x.real, kernel), (x, kernel.real)):
        assert_equal(ours(*pair, mode), theirs(*pair, mode))
    assert_equal(getattr(signal, f"{name}_separable")(x, [a, b], mode), theirs(x, kernel, mode))


def test_an_infinite_part_leaves_the_other_alone():
    assert signal.convolve([complex(1, np.inf)], [2]).tolist() == [complex(2, np.inf)]


def test_integer_and_complex_tensors(device):
    x = torch.tensor([2**60 + 5, 2**60 + 12], device=device)
    result = signal.convolve(x, [1, -1], "valid")
    assert (result.tolist(), result.dtype, result.device) == ([7], x.dtype, x.device)
    with pytest.raises(OverflowError, match="int64"):
        signal.convolve(x, [4, 4])
    x = torch.tensor([1 + 2j, 3j], device=device).conj()
    result = signal.correlate(x, np.complex64([1j]))
    assert (result.tolist(), result.dtype, result.device) == ([-2 - 1j, -3], x.dtype, x.device)


@pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")
@pytest.mark.parametrize("other", [np.ones((2, 2)), torch.ones(2, 2), np.ones((2, 2), int)])
def test_masked_arrays_are_refused(other):
    masked = np.ma.masked_equal([[1, 2], [3, 4]], 2)
    tensor = torch.masked.masked_tensor(torch.ones(2, 2), torch.eye(2) > 0)
    for array in (masked, masked * 1j, list(masked), [[1, np.ma.masked], [3, 4]], tensor):
        with pytest.raises(TypeError, match="x: is a masked array"):
            signal.convolve(array, other)
        with pytest.raises(TypeError, match="kernel: is a masked array"):
            signal.correlate(other, array)
    with pytest.raises(TypeError, match="kernel: is a masked array"):
        signal.convolve_separable(other, masked)


@pytest.mark.parametrize("value", [1.0, 1, 2**55, 1j])
def test_memory_order_is_kept(value):
    x, kernel = np.full((4, 5, 6), value), np.ones((2, 2, 2), int)
    assert signal.convolve(x, kernel).flags.c_contiguous
    assert signal.convolve(np.asfortranarray(x), kernel).flags.f_contiguous
    assert signal.convolve(torch.tensor(x).permute(2, 1, 0), kernel).stride() == (1, 7, 42)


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
    assert signal.convolve(cupy.array([2**60 + 5, 2**60 + 12]), [1, -1], "valid").tolist() == [7]
    assert signal.correlate(cupy.array([1 + 2j]), [1j]).tolist() == [2 - 1j]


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
        (([2**70], [1]), TypeError, "x: "),
        (([2**63 + 1, -1], [1]), OverflowError, "x: holds integers past int64"),
        ((np.ones((2,) * 4),) * 2, ValueError, "1 to 3"),
        ((np.ones((1,) * 9),) * 2, ValueError, "at most 8"),
    ],
)
def test_bad_arguments(arguments, error, words):
    with pytest.raises(error, match=words):
        signal.convolve(*arguments)
