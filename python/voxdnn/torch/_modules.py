"""PyTorch's modules with our convolution inside. They hold no state beyond `Settings`."""

from typing import Any

from torch import Tensor, nn

from .._multiplier import Multiplier
from ._ranks import convolution, linear, transposed_convolution


class Settings:
    """The arguments of `conv3d` that `convert` sets on a module."""

    strict_f32 = False
    multiplier: Multiplier | None = None


class _Convolution(Settings):
    def _conv_forward(self: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            pads = self._reversed_padding_repeated_twice
            padding = tuple(zip(pads[-2::-2], pads[::-2], strict=True))
        return convolution(
            input,
            weight,
            bias,
            self.stride,
            padding,
            self.dilation,
            self.groups,
            padding_mode=self.padding_mode,
            strict_f32=self.strict_f32,
            multiplier=self.multiplier,
        )


class _Transposed(Settings):
    def forward(self: Any, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if self.padding_mode != "zeros":
            raise ValueError("padding_mode: a transposed convolution takes only 'zeros'")
        rank = len(self.kernel_size)
        output_padding = self._output_padding(
            input, output_size, self.stride, self.padding, self.kernel_size, rank, self.dilation
        )
        return transposed_convolution(
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            tuple(output_padding),
            self.groups,
            self.dilation,
            strict_f32=self.strict_f32,
            multiplier=self.multiplier,
        )


class Conv3d(_Convolution, nn.Conv3d):
    """torch.nn.Conv3d on `conv3d`. No padding mode makes a padded copy."""


class ConvTranspose3d(_Transposed, nn.ConvTranspose3d):
    """torch.nn.ConvTranspose3d on `conv_transpose3d`."""


class Conv2d(_Convolution, nn.Conv2d):
    pass


class Conv1d(_Convolution, nn.Conv1d):
    pass


class ConvTranspose2d(_Transposed, nn.ConvTranspose2d):
    pass


class ConvTranspose1d(_Transposed, nn.ConvTranspose1d):
    pass


class Linear(Settings, nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(
            input, self.weight, self.bias, strict_f32=self.strict_f32, multiplier=self.multiplier
        )
