"""Trains a small 3D U-Net to find spheres in noise, with PyTorch's convolutions and with ours.

usage: python train_unet.py [STEPS]
"""

import copy
import statistics
import sys
import time

import torch
from torch import nn

import voxdnn.torch

GPU = torch.cuda.is_available()
DEVICE, SIZE, WIDTH = ("cuda", 96, 32) if GPU else ("cpu", 24, 8)


def block(c, k, stride=1):
    first, second = nn.Conv3d(c, k, 3, stride, padding=1), nn.Conv3d(k, k, 3, padding=1)
    return nn.Sequential(first, nn.LeakyReLU(), second, nn.LeakyReLU())


class Level(nn.Module):
    """Goes down to half the size and back, beside a skip connection."""

    def __init__(self, c, depth):
        super().__init__()
        below = Level(2 * c, depth - 1) if depth > 1 else nn.Identity()
        self.detour = nn.Sequential(block(c, 2 * c, 2), below, nn.ConvTranspose3d(2 * c, c, 2, 2))
        self.merge = block(2 * c, c)

    def forward(self, x):
        return self.merge(torch.cat((x, self.detour(x)), 1))


def spheres(count):
    """Noisy volumes, and the mask of the sphere in each."""
    grid = torch.stack(
        torch.meshgrid([torch.linspace(0, 1, SIZE, device=DEVICE)] * 3, indexing="ij")
    )
    centres = torch.rand(count, 3, 1, 1, 1, device=DEVICE)
    masks = ((grid - centres).norm(dim=1, keepdim=True) < 0.4).float()
    return masks + torch.randn_like(masks), masks


def train(model, steps):
    """The median step's seconds and the last loss."""
    torch.manual_seed(1)
    optimizer, times = torch.optim.Adam(model.parameters(), 1e-3), []
    for _ in range(steps):
        volumes, masks = spheres(2)
        start = time.perf_counter()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=GPU):
            loss = nn.functional.binary_cross_entropy_with_logits(model(volumes), masks)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        last = loss.item()  # Waits for the GPU.
        times.append(time.perf_counter() - start)
    return statistics.median(times), last


def main():
    torch.backends.cudnn.benchmark = True
    steps = int(sys.argv[1]) if len(sys.argv) > 1 else 30
    torch.manual_seed(0)
    model = nn.Sequential(block(1, WIDTH), Level(WIDTH, 2), nn.Conv3d(WIDTH, 1, 1)).to(DEVICE)
    converted = voxdnn.torch.convert(copy.deepcopy(model))
    for name, network in (("PyTorch", model), ("voxdnn", converted)):
        seconds, loss = train(network, steps)
        print(f"{name:8} {1e3 * seconds:7.1f} ms a step, loss {loss:.4f} after {steps} steps")


if __name__ == "__main__":
    main()
