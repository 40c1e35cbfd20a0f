"""PyTorch's own samples and error inputs for its 3D convolutions."""

import functools

import pytest
import torch
from routes import assert_reaches_voxdnn, assert_unchanged
from torch import nn
from torch.nn import functional
from torch.testing._internal.common_methods_invocations import op_db

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")
NAMES = ("nn.functional.conv3d", "nn.functional.conv_transpose3d")
OPERATORS = {info.name: info for info in op_db if info.name in NAMES}
TOLERANCES = {
    torch.float64: 1e-12,
    torch.float32: 1e-5,
    torch.bfloat16: 2**-5,
    torch.float16: 2**-8,
    torch.complex64: 1e-5,
}


class Convolution(nn.Conv3d):
    def forward(self, *arguments, **keywords):
        return functional.conv3d(*arguments, **keywords)


class Transposed(nn.ConvTranspose3d):
    def forward(self, *arguments, **keywords):
        return functional.conv_transpose3d(*arguments, **keywords)


@pytest.fixture(params=NAMES)
def info(request):
    return OPERATORS[request.param]


@pytest.fixture
def caller(info):
    """A module that is the function."""
    return (Transposed if "transpose" in info.name else Convolution)(1, 1, 1)


def tensors_of(sample):
    return [tensor for tensor in (sample.input, *sample.args) if tensor is not None]


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_samples(route, device, info, caller, dtype):
    def program(model, tensors, keywords):
        y = model(*tensors, **keywords)
        gradients = torch.autograd.grad(y, tensors, torch.randn_like(y))
        return y, [gradient.contiguous() for gradient in gradients]

    samples = list(info.sample_inputs(device, dtype, requires_grad=True))
    assert samples
    for sample in samples:
        for case in (sample, sample.noncontiguous()):
            tensors = [tensor.detach().requires_grad_() for tensor in tensors_of(case)]
            tolerance = TOLERANCES[dtype]
            assert_unchanged(route, caller, program, tensors, case.kwargs, tolerance=tolerance)


def test_derivatives(route, device, info, caller):
    modes = {"fast_mode": True, "check_batched_grad": True}
    with route(caller) as model:
        for sample in info.sample_inputs(device, torch.float64, requires_grad=True):
            function, tensors = functools.partial(model, **sample.kwargs), tensors_of(sample)
            assert_reaches_voxdnn(function, *tensors)
            forward = {"check_forward_ad": True, "check_batched_forward_grad": True}
            assert torch.autograd.gradcheck(function, tensors, **modes, **forward)
            assert torch.autograd.gradgradcheck(function, tensors, **modes, check_fwd_over_rev=True)


def test_error_inputs(route, device):
    """PyTorch has none for the transposed convolution."""
    cases = list(OPERATORS[NAMES[0]].error_inputs(device))
    assert cases
    with route(Convolution(1, 1, 1)) as model:
        for case in cases:
            sample = case.sample_input
            with pytest.raises(case.error_type, match=case.error_regex):
                model(sample.input, *sample.args, **sample.kwargs)
