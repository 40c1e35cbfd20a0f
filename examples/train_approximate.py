"""Trains a small classifier with the exact and with Mitchell's multiplier, and plots both losses.

Every product of its convolutions and its linear layer, gradients included, comes from the table.
The images are noisy stripes, and the class is their direction.
"""

import argparse

import torch
from matplotlib import pyplot
from torch import nn

import voxdnn.torch

CLASSES, SIDE, BATCH = 8, 16, 32


def draw_batch():
    labels = torch.randint(CLASSES, (BATCH,))
    angle = (labels * torch.pi / CLASSES).view(-1, 1, 1, 1)
    steps = torch.arange(SIDE)
    phase = 2 * torch.pi * torch.rand(BATCH, 1, 1, 1)
    stripes = torch.sin(angle.cos() * steps + angle.sin() * steps[:, None] + phase)
    return stripes + 1.5 * torch.randn_like(stripes), labels


def classifier():
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.AvgPool2d(4),
        nn.Flatten(),
        nn.Linear(32 * (SIDE // 8) ** 2, CLASSES),
    )


def train(multiplier, steps, device):
    torch.manual_seed(0)
    model = voxdnn.torch.convert(classifier().to(device), multiplier=multiplier)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    losses = []
    for _ in range(steps):
        images, labels = (tensor.to(device) for tensor in draw_batch())
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--plot", default="losses.png")
    arguments = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    for multiplier in (voxdnn.Multiplier.exact(), voxdnn.Multiplier.mitchell()):
        losses = train(multiplier, arguments.steps, device)
        print(f"{multiplier.name}: loss from {losses[0]:.3f} to {losses[-1]:.3f}")
        pyplot.plot(losses, label=multiplier.name)
    pyplot.xlabel("step")
    pyplot.ylabel("cross-entropy")
    pyplot.legend()
    pyplot.savefig(arguments.plot)
    print(f"Wrote {arguments.plot}")


if __name__ == "__main__":
    main()
