"""`enable`, `disable`, `report` and VOXDNN_TORCH."""

import contextlib
import copy
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from routes import assert_alike, assert_unchanged, error_of
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import voxdnn
from voxdnn import _planning
from voxdnn.torch import _backend, disable, enable, report

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"
)


@contextlib.contextmanager
def enabled(model):
    with enable():
        yield model


@pytest.fixture
def model(device):
    return nn.Sequential(
        nn.Conv3d(4, 8, 3, padding=1, bias=False),
        nn.InstanceNorm3d(8, affine=True),
        nn.SiLU(inplace=True),
        nn.Conv3d(8, 8, 3, stride=2, groups=2, bias=False),
        nn.BatchNorm3d(8),
        nn.SiLU(),
        nn.ConvTranspose3d(8, 6, 2, stride=2),
        nn.GroupNorm(2, 6),
        nn.Conv3d(6, 3, 1),
    ).to(device)


@pytest.fixture
def x(device):
    return torch.randn(2, 4, 7, 8, 9, device=device, requires_grad=True)


def gradients(model, x, y, **keywords):
    return y, torch.autograd.grad(y.float().sin().sum(), [x, *model.parameters()], **keywords)


def train(model, x):
    return gradients(model, x, model(x)), list(model.buffers())


def frozen(model, x):
    return train(model.eval(), x)


def inferred(model, x):
    with torch.inference_mode():
        return model.eval()(x)


def checkpointed(model, x):
    return gradients(model, x, checkpoint(model, x, use_reentrant=False))


def penalised(model, x):
    return gradients(
        model, x, gradients(model, x, model(x), create_graph=True)[1][0], allow_unused=True
    )


def counted(model, x):
    with FlopCounterMode(display=False) as counter:
        model(x).sin().sum().backward()
    return x.grad, counter.get_total_flops()


def transformed(model, x):
    each = torch.func.vmap(torch.func.grad(lambda x: model.eval()(x[None]).sin().sum()))
    return each(x), torch.func.jvp(model, (x,), (x.cos(),))


def traced(model, x):
    return train(torch.jit.trace(model.eval(), x, check_trace=False), x)


def scripted(model, x):
    return train(torch.jit.script(model), x)


def exported(model, x):
    program = torch.export.export(model.eval(), (x,))
    return [str(node.target) for node in program.graph.nodes], program.module()(x)


def compiled(model, x):
    return train(torch.compile(model, backend="aot_eager", fullgraph=True), x)


def distributed(model, x):
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        parallel = nn.parallel.DistributedDataParallel(model)
        for _ in range(2):
            parallel(x).sin().sum().backward()
    finally:
        torch.distributed.destroy_process_group()
    return [parameter.grad for parameter in model.parameters()]


def threaded(model, x):
    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(model.eval(), [x[:, :, : 5 + i % 3] for i in range(12)]))


@pytest.mark.parametrize(
    "program",
    [
        train,
        frozen,
        inferred,
        checkpointed,
        penalised,
        counted,
        transformed,
        traced,
        scripted,
        exported,
        compiled,
        distributed,
        threaded,
    ],
)
def test_programs_are_unchanged(model, x, program):
    assert_unchanged(enabled, model, program, x, tolerance=2e-4)
    assert any(row["algorithm"] for row in report())


@pytest.mark.parametrize("filters_too", [False, True])
@pytest.mark.parametrize("program", [train, frozen])
def test_channels_last(model, x, program, filters_too):
    model = model.to(memory_format=torch.channels_last_3d) if filters_too else model
    x = x.detach().to(memory_format=torch.channels_last_3d).requires_grad_()
    assert_unchanged(enabled, model, program, x, tolerance=2e-4)


def test_autocast(model, x, device):
    def program(model, x):
        with torch.autocast(device, torch.bfloat16):
            return train(model, x)

    assert_unchanged(enabled, model, program, x, tolerance=0.1)
    assert all(row["algorithm"] for row in report())


def test_a_switch_of_pytorchs_changes_the_strides(device):
    x = torch.randn(2, 8, 9, 9, 9, device=device).to(memory_format=torch.channels_last_3d)
    backend = torch.backends.cudnn if device == "cuda" else torch.backends.mkldnn

    def program(model, x):
        first = model(x)
        with backend.flags(enabled=False, allow_tf32=None if device == "cpu" else False):
            return first, model(x)

    assert_unchanged(enabled, nn.Conv3d(8, 8, 3, device=device), program, x)


def test_the_report(model, x):
    with enabled(model):
        for _ in range(3):
            train(model, x)
            functional.conv1d(x[0, 0], x[0, 1, :, :, :3])
    train(model, x)
    (declined,) = (row for row in report() if not row["algorithm"])
    assert (declined["calls"], declined["reason"]) == (3, "the convolution is neither 2D nor 3D")
    served = [row for row in report() if row["algorithm"]]
    assert len(served) == 4 * 3 + 3 * 2
    for row in served:
        assert (row["calls"], row["reason"]) == (3, None)
        assert voxdnn.algorithms(row["problem"])
        assert any(
            row["problem"] in line and row["algorithm"] in line
            for line in str(report()).splitlines()
        )
    with enable():
        assert report() == []


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Conv2d(8, 8, 3), (2, 8, 9, 9)),
        (nn.GroupNorm(2, 8), (2, 8, 40, 40)),
        (nn.BatchNorm2d(8).eval(), (2, 8, 40, 40)),
    ],
)
def test_pytorch_keeps_what_we_would_not_speed_up_unless_there_is_a_policy(layer, shape):
    """A second call takes another way to PyTorch's kernel."""
    x = torch.randn(shape, requires_grad=True)
    assert_unchanged(enabled, layer, lambda *both: [train(*both) for _ in range(2)], x, tolerance=0)
    assert {(row["calls"], row["reason"]) for row in report()} == {
        (2, "PyTorch is expected to be as fast")
    }
    with voxdnn.options(policy="auto"):
        assert_unchanged(enabled, layer, train, x, tolerance=2e-4)
    assert {row["reason"] for row in report()} == {None}


def test_an_empty_batch_twice(model, x):
    assert_unchanged(
        enabled,
        model[-1],
        lambda *both: [train(*both) for _ in range(2)],
        x.new_zeros(0, 6, 2, 2, 2).requires_grad_(),
    )
    assert {row["reason"] for row in report()} == {"a tensor is empty"}


def test_a_naive_pick_is_left_to_pytorch(model, x):
    expected = train(copy.deepcopy(model), x)
    with enable(), voxdnn.options(policy="naive"):
        assert_alike(train(model, x), expected, 1e-6)
    assert {(row["algorithm"], row["reason"]) for row in report()} == {(None, "the pick is naive")}


def test_a_workspace_that_cannot_be_had(monkeypatch, device):
    plan = _planning.plan
    monkeypatch.setattr(_planning, "plan", lambda *arguments: (plan(*arguments)[0], 2**60, 0))
    x, w = torch.randn(1, 3, 11, 5, 5, device=device), torch.randn(13, 3, 3, 3, 3, device=device)
    expected = functional.conv3d(x, w)
    with enable():
        assert_alike([functional.conv3d(x, w) for _ in range(2)], [expected] * 2, 0)
    (row,) = report()
    assert (row["calls"], row["algorithm"]) == (2, None)
    assert "workspace" in row["reason"]


def test_a_channels_last_instance_norm_makes_no_copy(x):
    x = x.detach().to(memory_format=torch.channels_last_3d).requires_grad_()
    dy = torch.randn_like(x)
    with enabled(None), torch.profiler.profile(acc_events=True) as profile:
        torch.autograd.grad(functional.instance_norm(x), x, dy)
        with torch.inference_mode():
            functional.instance_norm(x)
    assert not {"aten::copy_", "aten::clone"} & {event.name for event in profile.events()}
    assert [row["calls"] for row in report() if row["algorithm"]] == [2, 1]


def test_disabling_between_the_passes(model, x):
    expected = train(copy.deepcopy(model), x)[0]
    with enabled(model):
        y = model(x)
    assert_alike(gradients(model, x, y), expected, 5e-3 if x.is_cuda else 2e-4)


def test_running_statistics_that_share_memory_lazily(x):
    mean, variance = torch.zeros(4, device=x.device), torch.ones(4, device=x.device)
    before = mean._lazy_clone()
    with enabled(None):
        functional.batch_norm(x, mean, variance, training=True)
    assert mean.all() and not before.any()


@pytest.mark.parametrize(
    "call",
    [
        lambda x, one: functional.conv3d(x, one(2, 4, 1, 1, 1).double()),
        lambda x, one: functional.conv3d(x, one(2, 4, 1, 1, 1), one(3)),
        lambda x, one: functional.conv3d(x, one(2, 4, 8, 1, 1)),
        lambda x, one: functional.conv_transpose3d(x, one(4, 2, 1, 1, 1), output_padding=1),
        lambda x, one: functional.batch_norm(x, one(4), one(4), one(4).double()),
        lambda x, one: functional.instance_norm(x, weight=one(3)),
        lambda x, one: functional.instance_norm(x, use_input_stats=False),
        lambda x, one: functional.group_norm(x, 2, one(4).half()),
    ],
)
def test_errors_are_pytorchs(x, call):
    expected = error_of(call, x, lambda *shape: x.new_ones(shape))
    with enabled(None):
        error = error_of(call, x, lambda *shape: x.new_ones(shape))
    assert (type(error), str(error)) == (type(expected), str(expected))


def test_bad_options_are_an_error(model, x):
    with enable(), voxdnn.options(policy="misspelt"), pytest.raises(RuntimeError, match="misspelt"):
        model(x)


def test_blocks_nest_and_nothing_warns(model, x):
    def calls():
        model[0](x)
        return sum(row["calls"] for row in report())

    torch.set_warn_always(True)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        enable()
    torch.set_warn_always(False)
    with enable(strict_f32=True):
        assert calls() == 1
    assert calls() == 2
    disable()
    disable()
    assert calls() == 2


def test_an_old_pytorch(monkeypatch):
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.9.1"))
    monkeypatch.setattr(_backend, "_connect", _backend._connect.__wrapped__)
    with pytest.raises(RuntimeError, match=r"needs PyTorch 2\.11 or newer, and this is 2\.9\.1"):
        enable()


@pytest.mark.parametrize(
    ("value", "first", "output"),
    [("1", "torch", "1"), ("1", "voxdnn.torch", "1"), ("", "torch", "untouched")],
)
def test_the_variable(value, first, output):
    program = f"""
import sys, {first}, torch
torch.nn.Conv3d(8, 8, 3)(torch.ones(1, 8, 5, 5, 5))
package = sys.modules.get("voxdnn")
print(package.torch.report()[0]["calls"] if package else "untouched")
"""
    environment = os.environ | {"VOXDNN_TORCH": value}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    assert (done.stdout.strip(), done.stderr) == (output, "")


@pytest.mark.gpu
def test_the_tf32_switch():
    x, w = torch.randn(2, 64, 16, 16, 16).cuda(), torch.randn(64, 64, 3, 3, 3).cuda()
    exact = functional.conv3d(x.double(), w.double())
    for strict_f32, allow_tf32 in ((False, True), (False, False), (True, True)):
        with enable(strict_f32), torch.backends.cudnn.flags(enabled=True, allow_tf32=allow_tf32):
            error = (functional.conv3d(x, w) - exact).abs().max() / exact.abs().max()
        assert (error > 3e-5) == (allow_tf32 and not strict_f32)


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
def test_a_cuda_graph_on_its_own_stream(model, x):
    with enabled(model.eval()), torch.no_grad():
        model(x)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = model(x)
        x.normal_()
        graph.replay()
        assert_alike(y, model(x), 0)
