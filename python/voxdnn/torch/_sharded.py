"""Convolution of a volume that is cut along depth, one slab to a rank."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd.function import once_differentiable

from .._geometry import Geometry, Padding, PerAxis, forward_shape, geometry_of
from ._functional import conv3d


class _Partition(NamedTuple):
    """By rank, in planes of the whole volume."""

    held: list[range]
    read: list[range]  # by its outputs, padding included
    rank: int
    group: "dist.ProcessGroup | None"

    def halos(self, own: range, others: list[range]) -> Iterator[tuple[int, range]]:
        """Each other rank whose range meets `own`, and the planes in both."""
        for peer, other in enumerate(others):
            if peer != self.rank and (planes := _overlap(own, other)):
                yield peer, planes


def _overlap(a: range, b: range) -> range:
    return range(max(a.start, b.start), min(a.stop, b.stop))


def _planes(tensor: Tensor, covered: range, wanted: range) -> Tensor:
    return tensor.narrow(2, wanted.start - covered.start if wanted else 0, len(wanted))


def _partition(x: Tensor, w: Tensor, geometry: Geometry, group: Any) -> _Partition:
    """An output goes to the rank that holds the middle of its window."""
    depths = [x.new_empty(1, dtype=torch.int64) for _ in range(dist.get_world_size(group))]
    dist.all_gather(depths, x.new_tensor([x.shape[2]], dtype=torch.int64), group)
    edges = [0, *itertools.accumulate(torch.cat(depths).tolist())]
    outputs = forward_shape((*x.shape[:2], edges[-1], *x.shape[3:]), w.shape, geometry)[2]
    step, pad = max(geometry.stride[0], 1), geometry.pad_before[0]
    span = (w.shape[2] - 1) * geometry.dilation[0]
    firsts = [min(max(-((span // 2 - pad - edge) // step), 0), outputs) for edge in edges[1:-1]]
    read = []
    for rank, (first, end) in enumerate(itertools.pairwise([0, *firsts, outputs])):
        read.append(range(first * step - pad, (end - 1) * step - pad + span + 1))
        if first == end or not _overlap(read[-1], range(edges[-1])):
            raise ValueError(f"input: rank {rank} holds too few planes to have an output")
    held = list(itertools.starmap(range, itertools.pairwise(edges)))
    return _Partition(held, read, dist.get_rank(group), group)


def _trade(
    partition: _Partition, tensor: Tensor, have: list[range], want: list[range]
) -> list[tuple[range, Tensor]]:
    """Sends the planes that others want, and returns the pieces of this rank's wanted range."""
    own, wanted, group = have[partition.rank], want[partition.rank], partition.group
    operations = [
        dist.P2POp(dist.isend, _planes(tensor, own, planes).contiguous(), None, group, 0, peer)
        for peer, planes in partition.halos(own, want)
    ]
    pieces = [(_overlap(own, wanted), _planes(tensor, own, _overlap(own, wanted)))]
    for peer, planes in partition.halos(wanted, have):
        piece = tensor.new_empty((*tensor.shape[:2], len(planes), *tensor.shape[3:]))
        operations.append(dist.P2POp(dist.irecv, piece, None, group, 0, peer))
        pieces.append((planes, piece))
    for request in dist.batch_isend_irecv(operations) if operations else ():
        request.wait()
    return pieces


def _gather(partition: _Partition, tensor: Tensor, have: list[range], want: list[range]) -> Tensor:
    """This rank's wanted planes, each the sum of the ranks' copies in a fixed order."""
    wanted = want[partition.rank]
    layout = torch.channels_last_3d if tensor.stride(1) == 1 else torch.contiguous_format
    shape = (*tensor.shape[:2], len(wanted), *tensor.shape[3:])
    result = torch.empty(shape, dtype=tensor.dtype, device=tensor.device, memory_format=layout)
    result.zero_()
    for planes, piece in _trade(partition, tensor, have, want):
        _planes(result, wanted, planes).add_(piece)
    return result


class _Exchange(torch.autograd.Function):
    """Adds the halos to x. Backward, returns their gradients and sums those of the parameters.
    One node does it all, so that every rank communicates in the same order."""

    @staticmethod
    def forward(ctx: Any, partition: _Partition, x: Tensor, *parameters: Tensor) -> Any:
        ctx.partition = partition
        volume = range(partition.held[-1].stop)
        ctx.needed = [_overlap(planes, volume) for planes in partition.read]
        outputs = (
            _gather(partition, x, partition.held, ctx.needed),
            *map(Tensor.detach, parameters),
        )
        flags = zip(outputs, ctx.needs_input_grad[1:], strict=True)
        ctx.mark_non_differentiable(*(output for output, needed in flags if not needed))
        return outputs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dx: Tensor, *gradients: Tensor) -> Any:
        partition = ctx.partition
        results: list[Any] = [None] * len(ctx.needs_input_grad)
        if ctx.needs_input_grad[1]:
            results[1] = _gather(partition, dx, ctx.needed, partition.held)
        for index, gradient in enumerate(gradients, 2):
            if ctx.needs_input_grad[index]:
                results[index] = gradient.clone(memory_format=torch.contiguous_format)
                dist.all_reduce(results[index], group=partition.group)
        return tuple(results)


def sharded_conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    group: "dist.ProcessGroup | None" = None,
    strict_f32: bool = False,
) -> Tensor:
    """`conv3d` of the volume that the ranks' inputs make when joined along depth, in rank order.

    Every rank of `group` calls it, and runs its backward pass, with the same parameters and
    arguments. Slabs may differ in depth. Each rank gets its slab of the output, and the gradients
    of `weight` and `bias` for the whole volume.
    """
    if input.dim() != 5:
        raise ValueError(f"input: needs 5 axes, not {input.dim()}")
    geometry = geometry_of(input.shape, weight.shape, stride, padding, dilation, groups)
    partition = _partition(input, weight, geometry, group)
    parameters = (weight,) if bias is None else (weight, bias)
    x, weight, *biases = _Exchange.apply(partition, input, *parameters)  # type: ignore[no-untyped-call]
    read, depth = partition.read[partition.rank], partition.held[-1].stop
    pairs = list(zip(geometry.pad_before, geometry.pad_after, strict=True))
    pairs[0] = max(-read.start, 0), max(read.stop - depth, 0)
    bias = biases[0] if biases else None
    return conv3d(x, weight, bias, stride, tuple(pairs), dilation, groups, strict_f32=strict_f32)
