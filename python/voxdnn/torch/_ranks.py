"""torch.nn.functional's convolutions of any rank, and `linear`, as 3D ones with unit axes."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._geometry import per_axis
from ._functional import conv3d, conv_transpose3d

_NEUTRAL = {"stride": 1, "dilation": 1, "padding": 0, "output_padding": 0}


def _of_any_rank(function: Callable[..., Tensor], *positional: str) -> Callable[..., Tensor]:
    def lifted(input: Tensor, weight: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        rank = weight.dim() - 2
        if rank == 3:
            return function(input, weight, *arguments, **keywords)
        keywords.update(zip(positional, arguments, strict=False))
        for name, neutral in _NEUTRAL.items():
            if name in keywords and not isinstance(keywords[name], str):
                keywords[name] = (*[neutral] * (3 - rank), *per_axis(name, keywords[name], rank))
        for _ in range(3 - rank):
            input, weight = input.unsqueeze(-rank - 1), weight.unsqueeze(2)
        return function(input, weight, **keywords).flatten(-3, -rank)

    return lifted


convolution = _of_any_rank(conv3d, "bias", "stride", "padding", "dilation", "groups")
transposed_convolution = _of_any_rank(
    conv_transpose3d, "bias", "stride", "padding", "output_padding", "groups", "dilation"
)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None, **keywords: Any) -> Tensor:
    rows = input.reshape(-1, input.shape[-1], 1, 1, 1)
    output = conv3d(rows, weight[..., None, None, None], bias, **keywords)
    return output.reshape(*input.shape[:-1], weight.shape[0])
