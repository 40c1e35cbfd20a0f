"""Two gloo processes on loopback."""

import copy
import datetime
import functools
import gc
import os
import weakref

import pytest
import torch
import torch.distributed as dist

# DDP would import this after the group is made, and its default arguments would keep the group.
import torch.distributed.nn
from layers import assert_near
from torch import nn
from torch.nn import functional

from voxdnn.torch import convert, sharded_conv3d


def check_ddp(rank):
    original = nn.Sequential(nn.Conv3d(2, 4, 3), nn.Tanh(), nn.ConvTranspose3d(4, 1, 2, 2)).double()
    model = nn.parallel.DistributedDataParallel(convert(copy.deepcopy(original)))
    x = torch.randn(4, 2, 5, 5, 5, dtype=torch.float64)
    for network, batch in ((original, x), (model, x.chunk(2)[rank])):
        optimizer = torch.optim.SGD(network.parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            network(batch).square().mean().backward()
            optimizer.step()
    assert_near(model.parameters(), original.parameters())


def check_shards(rank, depths, taps, **settings):
    shapes = (2, 2, sum(depths), 4, 4), (3, 2, taps, 1, 1), (3,)
    x, w, bias = (torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes)
    whole = functional.conv3d(x, w, bias, **settings)
    expected = torch.autograd.grad(whole.square().sum(), (x, w, bias))
    slab = x.detach().split(depths, 2)[rank].requires_grad_()
    y = sharded_conv3d(slab, w, bias, **settings)
    slabs = [None, None]
    dist.all_gather_object(slabs, y.detach())
    assert_near([torch.cat(slabs, 2)], [whole])
    actual = torch.autograd.grad(y.square().sum(), (slab, w, bias))
    assert_near(actual, [expected[0].split(depths, 2)[rank], *expected[1:]])


def close_group():
    """gloo's threads live as long as the group, and one that frees a tensor while Python exits
    aborts the process."""
    gc.collect()
    group = weakref.ref(dist.group.WORLD)
    dist.destroy_process_group()
    assert group() is None


def worker(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    timeout = datetime.timedelta(seconds=120)
    dist.init_process_group("gloo", f"file://{folder}/store", timeout, world_size=2, rank=rank)
    torch.manual_seed(0)
    check_ddp(rank)
    check = functools.partial(check_shards, rank)
    check([4, 4], 3, padding=1)
    check([5, 4], 3, padding=1, stride=2)
    check([3, 6], 2, stride=2)
    check([1, 7], 5, padding=(4, 0, 0), dilation=2)
    check([4, 5], 1, stride=3)
    check([6, 5], 4, padding="same")
    with pytest.raises(ValueError, match="rank 0 holds too few planes"):
        check([1, 7], 5)
    close_group()


def test_ddp_and_sharded_volumes(tmp_path):
    torch.multiprocessing.spawn(worker, (tmp_path,), nprocs=2)
