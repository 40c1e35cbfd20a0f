"""Python's signal handlers run during a long filtering, as Ctrl-C needs."""

import itertools
import signal

import numpy as np
import pytest

import voxdnn.signal


def test_a_handler_that_raises_ends_a_long_call():
    x, kernel = np.ones((200,) * 3), np.ones((61,) * 3)
    calls = itertools.count(1)

    # Signals that arrive during a call that never looks give one run of the handler between them.
    def handler(*_):
        if next(calls) == 8:
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            voxdnn.signal.convolve(x, kernel)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert voxdnn.signal.convolve([1.0, 2], [1, 10]).tolist() == [1, 12, 20]
