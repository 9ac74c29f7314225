import gc

import pytest
import torch


@pytest.fixture(
    params=["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"))]
)
def device(request):
    return torch.device(request.param)


@pytest.fixture
def on_device(device):
    """Make `device` the default, for tests whose tensors come from plain factory calls."""
    if device.type == "cpu":  # A default device is a function mode, so the CPU runs without one.
        yield device
    else:
        with device:
            yield device


@pytest.fixture(autouse=True, scope="module")
def _free_watched_tensors():
    """A const tensor in a traceback's cycle would keep the write hook installed for the next module."""
    yield
    gc.collect()
