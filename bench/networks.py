"""Two segmentation networks in their usual configurations, without deep supervision."""

import itertools

import torch
from torch import nn
from torch.nn import functional


class NNUNet(nn.Module):
    """nnU-Net's plain 3D U-Net for a 128^3 patch: six stages of two convolutions."""

    def __init__(self, classes, widths=(32, 64, 128, 256, 320, 320)):
        super().__init__()
        steps = list(itertools.pairwise(widths))
        self.encoder = nn.ModuleList([self.stage(1, widths[0])])
        self.encoder.extend(self.stage(c, k, stride=2) for c, k in steps)
        self.ups = nn.ModuleList(nn.ConvTranspose3d(k, c, 2, 2) for c, k in reversed(steps))
        self.decoder = nn.ModuleList(self.stage(2 * c, c) for c, _ in reversed(steps))
        self.head = nn.Conv3d(widths[0], classes, 1)

    @staticmethod
    def stage(c, k, stride=1):
        layers = []
        for conv in (nn.Conv3d(c, k, 3, stride, padding=1), nn.Conv3d(k, k, 3, padding=1)):
            layers += [conv, nn.InstanceNorm3d(k, affine=True), nn.LeakyReLU(inplace=True)]
        return nn.Sequential(*layers)

    def forward(self, x):
        skips = []
        for stage in self.encoder:
            x = stage(x)
            skips.append(x)
        for up, stage, skip in zip(self.ups, self.decoder, skips[-2::-1], strict=True):
            x = stage(torch.cat((up(x), skip), 1))
        return self.head(x)


class MedNeXtBlock(nn.Module):
    """A channel-wise filter and an inverted bottleneck. Unequal widths make it resample by two."""

    def __init__(self, c, k, taps=3, expansion=2):
        super().__init__()
        self.upsamples = k < c
        conv = nn.ConvTranspose3d if self.upsamples else nn.Conv3d
        self.body = nn.Sequential(
            conv(c, c, taps, stride=1 if c == k else 2, padding=taps // 2, groups=c),
            nn.GroupNorm(c, c),
            nn.Conv3d(c, expansion * c, 1),
            nn.GELU(),
            nn.Conv3d(expansion * c, k, 1),
        )
        self.shortcut = nn.Identity() if c == k else conv(c, k, 1, stride=2)

    def forward(self, x):
        y = self.body(x) + self.shortcut(x)
        return functional.pad(y, (1, 0) * 3) if self.upsamples else y


class MedNeXt(nn.Module):
    """MedNeXt-S with 3x3x3 filters: 32 to 512 channels, two blocks to a stage."""

    def __init__(self, classes, widths=(32, 64, 128, 256)):
        super().__init__()
        self.stem = nn.Conv3d(1, widths[0], 1)
        self.encoder = nn.ModuleList(self.stage(c) for c in widths)
        self.downs = nn.ModuleList(MedNeXtBlock(c, 2 * c) for c in widths)
        self.bottleneck = self.stage(2 * widths[-1])
        self.ups = nn.ModuleList(MedNeXtBlock(2 * c, c) for c in reversed(widths))
        self.decoder = nn.ModuleList(self.stage(c) for c in reversed(widths))
        self.head = nn.ConvTranspose3d(widths[0], classes, 1)

    @staticmethod
    def stage(c):
        return nn.Sequential(MedNeXtBlock(c, c), MedNeXtBlock(c, c))

    def forward(self, x):
        x, skips = self.stem(x), []
        for stage, down in zip(self.encoder, self.downs, strict=True):
            skips.append(stage(x))
            x = down(skips[-1])
        x = self.bottleneck(x)
        for up, stage in zip(self.ups, self.decoder, strict=True):
            x = stage(up(x) + skips.pop())
        return self.head(x)
