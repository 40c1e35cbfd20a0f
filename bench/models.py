"""Times a bf16 training step of whole models, before and after voxdnn.torch.convert.

Needs a GPU and torchvision. PyTorch runs with cudnn.benchmark on. The step's time is the median by
CUDA events. One profiled step gives the time that the GPU is busy, and the part of it launched
within the convolution operators, bias and layout work included. Peak memory is what tensors and
workspaces ask for. `host` times an eager call on a tiny layer.
"""

import argparse
import statistics
import timeit
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from unittest import mock

import networks
import torch
from torch.autograd import DeviceType
from torchvision.models import video

import voxdnn.torch
from voxdnn import _binding, _planning
from voxdnn.torch import _launch

CLASSES = 4
MODELS = {  # How to build it, its input's shape, and its labels' shape.
    "r3d_18": (video.r3d_18, (16, 3, 16, 112, 112), (16,)),
    "r2plus1d_18": (video.r2plus1d_18, (16, 3, 16, 112, 112), (16,)),
    "mvit_v2_s": (video.mvit_v2_s, (8, 3, 16, 224, 224), (8,)),
    "nnunet": (lambda: networks.NNUNet(CLASSES), (2, 1, 128, 128, 128), (2, 128, 128, 128)),
    "mednext": (lambda: networks.MedNeXt(CLASSES), (2, 1, 128, 128, 128), (2, 128, 128, 128)),
}
LAYOUTS = {"ncdhw": torch.contiguous_format, "ndhwc": torch.channels_last_3d}
CONVOLUTIONS = {
    "aten::convolution",
    "aten::convolution_backward",
    "VoxdnnConvolution",
    "VoxdnnConvolutionBackward",
}


class Result(NamedTuple):
    step_ms: float
    peak_mib: float
    losses: list[float]


def build(name, layout):
    """The model and one batch, on the GPU."""
    make, shape, label_shape = MODELS[name]
    torch.manual_seed(0)
    with torch.device("cuda"):
        model, x, labels = make(), torch.randn(shape), torch.randint(CLASSES, label_shape)
    for module in model.modules():
        if isinstance(module, (torch.nn.Conv3d, torch.nn.ConvTranspose3d)):
            module.to(memory_format=LAYOUTS[layout])
    return model, x.to(memory_format=LAYOUTS[layout]), labels


def training_step(model, x, labels):
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)

    def step():
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(x), labels, reduction="none").mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def compile_on_all_cores(step):
    """A step that runs none of our kernels, and leaves their planning to a pool of threads."""
    futures = {}
    with ThreadPoolExecutor() as pool:

        def plan_later(*arguments, plan=_planning.plan):
            futures[arguments] = pool.submit(plan, *arguments)
            return None, 0, 0

        with mock.patch.object(_planning, "plan", plan_later), mock.patch.object(_binding, "run"):
            step()
    _launch._plan.cache_clear()
    for future in futures.values():
        future.result()


def profile_step(step):
    """The ms in which the GPU is busy, and those of them that convolutions launched.

    A kernel may start early and wait for the one before. Such overlaps count once.
    """
    step()
    with torch.profiler.profile(acc_events=True) as profile:
        step()
        torch.cuda.synchronize()
    within = [event for event in profile.events() if event.name in CONVOLUTIONS]
    for event in within:
        within += event.cpu_children
    operators = {event.id for event in within if event.kernels}
    events = profile.profiler.kineto_results.events()
    kernels = (
        e for e in events if e.device_type() == DeviceType.CUDA and not e.is_user_annotation()
    )
    end = busy = convolving = 0
    for kernel in sorted(kernels, key=lambda kernel: kernel.start_ns()):
        start, end = max(end, kernel.start_ns()), max(end, kernel.end_ns())
        busy += end - start
        convolving += (end - start) * (kernel.linked_correlation_id() in operators)
    return busy / 1e6, convolving / 1e6


def measure(step, steps):
    torch.manual_seed(1)
    losses = [step()]  # Searches or compiles.
    torch.cuda.reset_peak_memory_stats()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(steps + 1)]
    events[0].record()
    for event in events[1:]:
        losses.append(step())
        event.record()
    torch.cuda.synchronize()
    peak = torch.cuda.memory_stats()["requested_bytes.all.peak"] / 2**20
    times = map(torch.cuda.Event.elapsed_time, events[:-1], events[1:])
    return Result(statistics.median(times), peak, torch.stack(losses).tolist())


def step_of(name, layout, converted):
    model, x, labels = build(name, layout)
    return training_step(voxdnn.torch.convert(model) if converted else model, x, labels)


def changes(labels, theirs, ours):
    figures = zip(labels, theirs, ours, strict=False)
    return ", ".join(f"{label} {a:.1f} -> {b:.1f} ({a / b:.2f}x)" for label, a, b in figures)


def compare_steps(name, layout, steps):
    compile_on_all_cores(step_of(name, layout, True))
    theirs, ours = (measure(step_of(name, layout, converted), steps) for converted in (False, True))
    gap = max(abs(a - b) for a, b in zip(theirs.losses, ours.losses, strict=True))
    print(
        f"{name} {layout}: {changes(('step ms', 'peak MiB'), theirs, ours)},",
        f"loss from {theirs.losses[0]:.4f} to {theirs.losses[-1]:.4f} -> {ours.losses[-1]:.4f},",
        f"largest gap in {steps} steps {gap:.4f}",
        flush=True,
    )


def compare_kernels(name, layout):
    theirs, ours = (profile_step(step_of(name, layout, converted)) for converted in (False, True))
    print(f"{name} {layout}: {changes(('busy ms', 'convolution ms'), theirs, ours)}", flush=True)


def compare_host_time():
    x, w = (torch.randn(8, 8, 3, 3, 3, device="cuda", dtype=torch.bfloat16) for _ in range(2))

    def microseconds(function):
        return min(timeit.repeat(lambda: function(x, w, padding=1), number=100, repeat=10)) * 1e4

    for needs_gradient in (False, True):
        w.requires_grad_(needs_gradient)
        theirs, ours = microseconds(torch.conv3d), microseconds(voxdnn.torch.conv3d)
        print(f"host, requires_grad={needs_gradient}: {theirs:.1f} -> {ours:.1f} us a call")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=[*MODELS, "host"], default=[*MODELS, "host"])
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    parser.add_argument("--steps", type=int, default=50)
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    cases = [(m, layout) for m in arguments.models if m != "host" for layout in arguments.layouts]
    if "host" in arguments.models:
        compare_host_time()
    for case in cases:
        compare_steps(*case, arguments.steps)
    for case in cases:  # Last, since the profiler slows every later launch.
        compare_kernels(*case)


if __name__ == "__main__":
    main()
