"""PyTorch's own samples and error inputs for the operators that `enable` serves.

A seeded share of the samples runs by default, and all of them with VOXDNN_TEST_OPINFO=all.
"""

import copy
import os
import random

import pytest
import torch
from routes import error_of, strides_of
from torch import nn
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db
from torch.utils import _pytree

import voxdnn.torch

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")
FUNCTIONS = ("conv2d", "conv3d", "conv_transpose3d", "batch_norm", "instance_norm", "group_norm")
NAMES = {"native_batch_norm", *(f"nn.functional.{name}" for name in FUNCTIONS)}
CLASSES = (nn.Conv3d, nn.ConvTranspose3d, nn.BatchNorm3d, nn.InstanceNorm3d, nn.GroupNorm)
OPERATORS = [info for info in op_db if info.name in NAMES and not info.variant_test_name]
MODULES = [info for info in module_db if info.module_cls in CLASSES]
TOLERANCES = {torch.float64: 1e-9, torch.float32: 2e-4, torch.bfloat16: 2**-4, torch.float16: 2**-7}
each_operator = pytest.mark.parametrize("info", OPERATORS, ids=lambda info: info.name)


def share_of(samples, count):
    samples = list(samples)
    assert samples
    if os.environ.get("VOXDNN_TEST_OPINFO") == "all":
        return samples
    return random.Random(0).sample(samples, min(count, len(samples)))


def outcome(function, arguments, keywords, dtype=None):
    """The results, the gradients, and the state that is left. `dtype` converts the inputs."""
    function, arguments, keywords = copy.deepcopy((function, arguments, keywords))
    is_module = isinstance(function, nn.Module)
    if dtype:
        function = function.to(dtype) if is_module else function
        arguments, keywords = _pytree.tree_map_only(
            torch.Tensor,
            lambda t: t.detach().to(dtype).requires_grad_(t.requires_grad),
            (arguments, keywords),
        )
    state = [*function.parameters(), *function.buffers()] if is_module else []
    tensors = [t for t in _pytree.tree_leaves((arguments, keywords, state)) if torch.is_tensor(t)]
    results = _pytree.tree_leaves(function(*arguments, **keywords))
    y, sources = results[0], [tensor for tensor in tensors if tensor.requires_grad]
    dy = (torch.arange(y.numel(), device=y.device) * 7 % 11 - 5).view(y.shape).to(y.dtype) / 4
    return [*results, *torch.autograd.grad(y, sources, dy, allow_unused=True), *tensors]


def assert_as_pytorchs(function, arguments, keywords, dtype):
    """In form, and as near to f64's values as the tolerance or twice PyTorch's own error."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected = outcome(function, arguments, keywords)
        exact = outcome(function, arguments, keywords, torch.float64)
        with voxdnn.torch.enable(), voxdnn.options(policy="auto"):
            actual = outcome(function, arguments, keywords)
    for ours, theirs, truth in zip(actual, expected, exact, strict=True):
        assert (ours is None) == (theirs is None)
        if theirs is None:
            continue
        assert (ours.dtype, ours.shape, strides_of(ours)) == (
            theirs.dtype,
            theirs.shape,
            strides_of(theirs),
        )
        if theirs.numel():
            bound = max(
                TOLERANCES[dtype] * max(truth.abs().max(), 1), 2 * (theirs - truth).abs().max()
            )
            torch.testing.assert_close(
                ours.double(),
                truth.double(),
                rtol=0,
                atol=float(bound.detach() if torch.is_tensor(bound) else bound),
                equal_nan=True,
            )
    return any(row["algorithm"] for row in voxdnn.torch.report())


def channels_last(tensor):
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    layout = formats.get(tensor.dim(), torch.contiguous_format)
    return tensor.detach().contiguous(memory_format=layout).requires_grad_(tensor.requires_grad)


@each_operator
@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_samples(device, info, dtype):
    served = False
    for sample in share_of(info.sample_inputs(device, dtype, requires_grad=True), 6):
        arguments = sample.input, *sample.args
        strided = sample.noncontiguous()
        for case in (
            arguments,
            (strided.input, *strided.args),
            _pytree.tree_map_only(torch.Tensor, channels_last, arguments),
        ):
            case = _pytree.tree_map_only(
                torch.Tensor, lambda t: t.detach().requires_grad_(t.requires_grad), case
            )
            served |= assert_as_pytorchs(info.op, case, sample.kwargs, dtype)
    assert served


@each_operator
def test_derivatives(device, info):
    modes = {"fast_mode": True, "check_batched_grad": True}
    for sample in share_of(info.sample_inputs(device, torch.float64, requires_grad=True), 2):
        leaves, nest = _pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
        places = [
            i for i, leaf in enumerate(leaves) if torch.is_tensor(leaf) and leaf.requires_grad
        ]

        def function(*tensors, leaves=leaves, nest=nest, places=places):
            given = dict(zip(places, tensors, strict=True))
            arguments, keywords = nest.unflatten([given.get(*item) for item in enumerate(leaves)])
            return _pytree.tree_leaves(info.op(*arguments, **keywords))[0]

        tensors = [leaves[i] for i in places]
        with voxdnn.torch.enable(), voxdnn.options(policy="auto"):
            assert torch.autograd.gradcheck(function, tensors, **modes, check_forward_ad=True)
            assert torch.autograd.gradgradcheck(function, tensors, **modes)


@pytest.mark.parametrize(
    "info", [i for i in OPERATORS if i.error_inputs_func], ids=lambda info: info.name
)
def test_error_inputs(device, info):
    cases = list(info.error_inputs(device))
    assert cases
    for case in cases:
        sample = case.sample_input

        def call(sample=sample):
            return info.op(sample.input, *sample.args, **sample.kwargs)

        expected = error_of(call)
        with voxdnn.torch.enable():
            error = error_of(call)
        assert (type(error), str(error)) == (type(expected), str(expected))


@pytest.mark.parametrize("info", MODULES, ids=lambda info: info.name)
@pytest.mark.parametrize("training", [True, False])
def test_modules(device, info, training):
    served = False
    for case in share_of(info.module_inputs_func(info, device, torch.float32, True, training), 4):
        module = info.module_cls(*case.constructor_input.args, **case.constructor_input.kwargs)
        module.to(device).train(training)
        served |= assert_as_pytorchs(
            module, case.forward_input.args, case.forward_input.kwargs, torch.float32
        )
    assert served
