"""The CPU backend in a process that already runs PyTorch's threads."""

import os
import signal

import numpy as np
import pytest

import voxdnn

torch = pytest.importorskip("torch")

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((1, 16, 12, 24, 24), dtype=np.float32)
W = RANDOM.standard_normal((24, 16, 3, 3, 3), dtype=np.float32)


def conv_after_torch(threads):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        theirs = torch.conv3d(torch.from_numpy(X), torch.from_numpy(W))
        ours = voxdnn.conv(X, W)
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    np.testing.assert_allclose(ours, theirs.numpy(), atol=2e-4)
    return ours


def test_any_thread_count_gives_the_same_bits():
    expected = conv_after_torch(1)
    for threads in (4, 2, 3):
        np.testing.assert_array_equal(conv_after_torch(threads), expected)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_hang():
    expected = conv_after_torch(4)
    child = os.fork()
    if not child:
        same = False
        try:
            signal.alarm(60)
            same = np.array_equal(voxdnn.conv(X, W), expected)
        finally:
            os._exit(not same)
    assert os.waitpid(child, 0)[1] == 0
