"""Prints a table of PyTorch's best time for each 2D or 3D layer, and its roofline floor.

The time is the least of: its convolution with cuDNN's search on (every engine forward, the first 20
for gradients); the same in the other layout, conversions counted; and, where a 3D filter equals
its stride, a reshape and a matrix product. f32 is strict, and tf32 is f32 with TF32 allowed.
The floor is the larger of the bytes over an H100's bandwidth and the direct FLOP over its rate.
"""

import argparse
import functools
import math

import torch
from common import BYTES_PER_SECOND, Layer, read_table
from gpu import median_us

TYPES = {  # And FLOP/s: f32 counts as six bf16 products.
    "bf16": (torch.bfloat16, 790e12),
    "f16": (torch.float16, 790e12),
    "tf32": (torch.float32, 395e12),
    "f32": (torch.float32, 132e12),
    "f64": (torch.float64, 67e12),
}


def patch_product(which, x, w, y, layout):
    (n, c, *_), (k, _, kd, kh, kw), (_, _, od, oh, ow) = x.shape, w.shape, y.shape
    last = layout == torch.channels_last_3d
    order = (0, 2, 4, 6, 3, 5, 7, 1) if last else (0, 2, 4, 6, 1, 3, 5, 7)
    patches = x.view(n, c, od, kd, oh, kh, ow, kw).permute(order)
    matrix = (w.permute(0, 2, 3, 4, 1) if last else w).reshape(k, -1)
    if which == "fwd":
        product = patches.reshape(-1, matrix.shape[1]) @ matrix.t()
        return product.view(n, od, oh, ow, k).movedim(4, 1).contiguous(memory_format=layout)
    rows = y.movedim(1, 4).reshape(-1, k)
    if which == "bwd_filter":
        return rows.t() @ patches.reshape(-1, matrix.shape[1])
    back = (rows @ matrix).view(patches.shape).permute([order.index(axis) for axis in range(8)])
    return (back.movedim(1, 7) if last else back).contiguous()


def convolution(which, x, w, y, layer, layout, through):
    def shaped(tensor):
        return torch.empty_like(tensor, memory_format=through)

    def converted(tensor):
        # contiguous() keeps the stride of an axis of size 1, and PyTorch picks its route by it.
        tensor = tensor.contiguous(memory_format=through)
        return tensor.as_strided(tensor.shape, shaped(tensor).stride())

    rank, backward = len(layer.taps), torch.ops.aten.convolution_backward
    settings = (None, layer.stride, layer.pad, [1] * rank, False, [0] * rank, layer.groups)
    if which == "fwd":
        result = torch.ops.aten.convolution(converted(x), converted(w), *settings)
    elif which == "bwd_data":
        result = backward(converted(y), shaped(x), converted(w), *settings, [True, False, False])[0]
    else:
        result = backward(converted(y), converted(x), shaped(w), *settings, [False, True, False])[1]
    return result.contiguous(memory_format=layout)


def measure(layer, type_name, layout_name, which, searches):
    dtype, flops_per_second = TYPES[type_name]
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = type_name == "tf32"
    torch.backends.cudnn.benchmark = searches
    torch.backends.cudnn.benchmark_limit = 0 if which == "fwd" else 20
    last = torch.channels_last_3d if len(layer.taps) == 3 else torch.channels_last
    own, other = (last, torch.contiguous_format)[:: 1 if layout_name == "ndhwc" else -1]
    tensors = [
        torch.empty(shape, device="cuda", dtype=dtype, memory_format=own).normal_()
        for shape in (layer.x, layer.w, layer.y)
    ]
    routes = {"conv": functools.partial(convolution, which, *tensors, layer, own, own)}
    if searches:
        routes["conv_other_layout"] = functools.partial(
            convolution, which, *tensors, layer, own, other
        )
        tiles = all(size % taps == 0 for size, taps in zip(layer.x[2:], layer.taps, strict=True))
        is_patches = tiles and layer.taps == layer.stride and layer.pad == [0, 0, 0]
        if is_patches and layer.groups == 1:
            routes["matmul"] = functools.partial(patch_product, which, *tensors, own)
    us, route = min((median_us(function), name) for name, function in routes.items())
    flop = 2 * math.prod(layer.y) * math.prod(layer.w[1:])
    floor = max(flop / flops_per_second, sum(t.nbytes for t in tensors) / BYTES_PER_SECOND)
    return f"{us:.1f}", route, f"{floor * 1e6:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers", help="a table such as bench/layers.tsv")
    parser.add_argument("configurations", nargs="+", metavar="DTYPE:LAYOUT:PASS")
    parser.add_argument("--default-pick", action="store_true", help="no search and no other route")
    parser.add_argument("--set", default="", help="keys that replace each layer's, such as n=1")
    arguments = parser.parse_args()
    print("family\tlayer\tdtype\tlayout\tpass\tpeer_us\troute\tfloor_us")
    for configuration in arguments.configurations:
        for row in read_table(arguments.layers):
            layer = Layer(f"{row['problem']},{arguments.set}".rstrip(","))
            setting = configuration.split(":")
            figures = measure(layer, *setting, searches=not arguments.default_pick)
            print(row["family"], row["layer"], *setting, *figures, sep="\t", flush=True)


if __name__ == "__main__":
    main()
