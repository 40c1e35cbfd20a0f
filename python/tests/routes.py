"""The ways to run a model on voxdnn, and the comparison of a program with and without one."""

import contextlib
import copy

import pytest
import torch
from torch.utils import _pytree

import voxdnn.torch


@contextlib.contextmanager
def converted(model):
    yield voxdnn.torch.convert(model)


ROUTES = {"convert": converted}


def assert_reaches_voxdnn(function, *arguments):
    with voxdnn.options(policy="misspelt"), pytest.raises(ValueError, match="misspelt"):
        function(*arguments)


def assert_alike(actual, expected, tolerance=1e-5):
    """Nests of tensors and other values. Tensors must agree in class, type and strides too."""
    (actual, nest), (expected, expected_nest) = map(_pytree.tree_flatten, (actual, expected))
    assert nest == expected_nest
    for ours, theirs in zip(actual, expected, strict=True):
        if not isinstance(theirs, torch.Tensor):
            assert ours == theirs
            continue
        assert type(ours) is type(theirs)
        bound = tolerance * theirs.abs().max().item() if theirs.numel() else 0
        torch.testing.assert_close(ours, theirs, rtol=0, atol=bound)
        assert strides_of(ours) == strides_of(theirs)


def strides_of(tensor):
    """Those that an element's address depends on."""
    pairs = zip(tensor.shape, tensor.stride(), strict=True)
    return [stride for size, stride in pairs if size > 1 and tensor.numel()]


def assert_unchanged(route, model, program, *inputs, tolerance=1e-5):
    """`program(model, *inputs)` gives the same with and without the route."""

    def outcome(model):
        torch.manual_seed(0)
        torch.compiler.reset()
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return program(model, *copy.deepcopy(inputs))

    expected = outcome(copy.deepcopy(model))
    with route(copy.deepcopy(model)) as routed:
        assert_alike(outcome(routed), expected, tolerance)


def error_of(function, *arguments):
    with pytest.raises(Exception) as caught:
        function(*arguments)
    return caught.value
