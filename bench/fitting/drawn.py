"""Seeded problems like the layers of 3D networks, to fit costs on."""

import math
import random

NARROW = (8, 12, 16, 24, 32, 32, 40, 48, 56, 64, 64, 80)
WIDE = (96, 128, 128, 160, 192, 256, 256, 320, 384, 512, 640)
CUBE, FLAT, DEEP = (3, 3, 3), (1, 3, 3), (3, 1, 1)
ONE, HALVE, HALVE_PLANES = (1, 1, 1), (2, 2, 2), (1, 2, 2)


def geometry(dice):
    """Input channels, output channels, groups, filter and stride."""
    pick = dice.choice
    stride = pick([ONE] * 4 + [HALVE, HALVE_PLANES])
    taps = pick([CUBE] * 5 + [FLAT, DEEP])
    narrow, wide, any_width = pick(NARROW), pick(WIDE), pick(NARROW[2:] + WIDE[:7])
    groups, patch = pick([4, 8, 16, 32]), pick([HALVE, HALVE, (4, 4, 4), (2, 16, 16)])
    grouped, big = (
        groups * pick([4, 8, 16, 32]),
        pick([CUBE, FLAT, (1, 7, 7), (3, 7, 7), (7, 7, 7)]),
    )
    kinds = {
        (narrow, pick(NARROW), 1, taps, stride): 5,
        (wide, pick([wide, wide, pick(WIDE)]), 1, taps, stride): 4,
        (any_width, any_width, any_width, pick([CUBE, CUBE, taps, (5,) * 3, (7,) * 3]), stride): 4,
        (pick([1, 2, 3, 4]), pick(NARROW), 1, big, stride if big == CUBE else HALVE_PLANES): 2,
        (narrow, pick([1, 2, 3, 4, 14]), 1, pick([CUBE, ONE]), ONE): 1,
        (grouped, grouped, groups, CUBE, ONE): 1,
        (narrow if patch == HALVE else 3, pick(NARROW + WIDE), 1, patch, patch): 1,
        (any_width, pick(NARROW + WIDE), 1, ONE, pick([ONE, ONE, stride])): 2,
    }
    return dice.choices(list(kinds), list(kinds.values()))[0]


def problem(number):
    """Each number is a layer of its own, with 5 to 400 µs of work for an H100 at its peak."""
    dice = random.Random(number)
    c, k, groups, taps, stride = geometry(dice)
    k_each = k / math.prod(stride)
    voxel_seconds = max(2 * c / groups * k_each * math.prod(taps) / 700e12, 2 * (c + k_each) / 3e12)
    voxels = 5e-6 * 80 ** dice.random() / voxel_seconds
    n = dice.choice([1, 1, 2, 2, 4, 8])
    flatness = dice.choice([1, 1, 2, 4, 12])
    side = (voxels / n * flatness) ** (1 / 3)
    step = dice.choice([1, 2, 4, 8, 8, 16]) if side > 24 else dice.choice([1, 2])
    plane = [step * round(side * dice.uniform(0.8, 1.25) / step) for _ in range(2)]
    size = [max(*pair, 2) for pair in zip([round(side / flatness), *plane], taps, strict=True)]
    pad = [0 if taps == stride else t // 2 for t in taps]
    axes = {"in": size, "filter": taps, "stride": stride, "pad": pad}
    return (
        f"n={n},c={c},k={k},groups={groups},"
        + "".join(f"{key}={'x'.join(map(str, values))}," for key, values in axes.items())
        + f"dtype={dice.choice(['bf16', 'bf16', 'f16', 'f32'])},"
        + f"layout={dice.choice(['ncdhw', 'ndhwc'])},"
        + f"pass={dice.choice(['fwd', 'bwd_data', 'bwd_filter'])}"
        + dice.choice(["", "", ",bias=yes"])
    )
