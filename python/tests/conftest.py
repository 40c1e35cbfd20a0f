import os

import pytest
import torch
from routes import ROUTES

os.environ["VOXDNN_UNTRIED"] = "1"  # The tests are how kernels get tried.

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: runs only where there is a GPU")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu"):
            item.add_marker(needs_gpu)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(params=ROUTES)
def route(request):
    """A way to run a model on voxdnn: `with route(model) as model`."""
    return ROUTES[request.param]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
