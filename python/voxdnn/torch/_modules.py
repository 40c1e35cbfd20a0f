"""PyTorch's modules with our convolution inside. They hold no state beyond `Settings`."""

from typing import Any

from torch import Tensor, nn

from .._multiplier import Multiplier
from ._functional import conv3d, conv_transpose3d


class Settings:
    """The arguments of `conv3d` that `convert` sets on a module."""

    strict_f32 = False
    multiplier: Multiplier | None = None


def _convolve(module: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A 1D to 3D module's convolution, on tensors that have three spatial axes."""
    absent = 3 - len(module.kernel_size)
    padding = module.padding
    if module.padding_mode != "zeros":
        pads = module._reversed_padding_repeated_twice
        padding = tuple(zip(pads[-2::-2], pads[::-2], strict=True))
    return conv3d(
        input,
        weight,
        bias,
        (1,) * absent + module.stride if absent else module.stride,
        (0,) * absent + padding if absent and not isinstance(padding, str) else padding,
        (1,) * absent + module.dilation if absent else module.dilation,
        module.groups,
        padding_mode=module.padding_mode,
        strict_f32=module.strict_f32,
        multiplier=module.multiplier,
    )


class Conv3d(Settings, nn.Conv3d):
    """torch.nn.Conv3d on `conv3d`. No padding mode makes a padded copy."""

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return _convolve(self, input, weight, bias)


class Conv2d(Settings, nn.Conv2d):
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return _convolve(self, input.unsqueeze(-3), weight.unsqueeze(-3), bias).squeeze(-3)


class Conv1d(Settings, nn.Conv1d):
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        input, weight = input[..., None, None, :], weight[..., None, None, :]
        return _convolve(self, input, weight, bias).flatten(-3)


class Linear(Settings, nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        rows, weight = (
            input.reshape(-1, input.shape[-1], 1, 1, 1),
            self.weight[..., None, None, None],
        )
        output = conv3d(
            rows, weight, self.bias, strict_f32=self.strict_f32, multiplier=self.multiplier
        )
        return output.reshape(*input.shape[:-1], self.out_features)


class ConvTranspose3d(Settings, nn.ConvTranspose3d):
    """torch.nn.ConvTranspose3d on `conv_transpose3d`."""

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if self.padding_mode != "zeros":
            raise ValueError("padding_mode: a transposed convolution takes only 'zeros'")
        this: Any = self  # PyTorch annotates these tuples as lists.
        output_padding = this._output_padding(
            input, output_size, self.stride, self.padding, self.kernel_size, 3, self.dilation
        )
        return conv_transpose3d(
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
