"""Every way to write is stopped or noticed, and no way to read is refused."""

import contextlib

import pytest
import torch

from runtime_guard import ConstError, cache_until_modified, const, make_const, make_writable, on_modify
from tests.guard.routes import MIN_TORCH, READS, REBINDS, WRITES, sample

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

#: NumPy refuses these itself, because the array is read-only.
REFUSED_BY_NUMPY = {"numpy_method", "numpy_asarray"}
#: Torch replaces the guard's error with one that quotes it.
REWRAPPED = {"load_state_dict", "inside_torchscript"}
CPU_ONLY = {"numpy_method", "numpy_asarray", "numpy_round_trip", "ctypes_pointer", "numpy_read", "dlpack_read"}
INTERCEPTED = [name for name in WRITES if name != "ctypes_pointer"]


@pytest.fixture
def route(name, on_device):
    if torch.__version__ < MIN_TORCH.get(name, "2.0"):
        pytest.skip(f"needs torch {MIN_TORCH[name]}")
    if name in CPU_ONLY and on_device.type != "cpu":
        pytest.skip("uses the memory from the CPU")
    return {**WRITES, **READS}[name]


@contextlib.contextmanager
def refused(name):
    if name in REFUSED_BY_NUMPY:
        expected = pytest.raises(ValueError, match="read-only")
    elif name == "inside_torchscript" and torch.__version__ < "2.4":
        expected = pytest.raises(RuntimeError, match="failed in the TorchScript interpreter")
    else:
        expected = pytest.raises(RuntimeError if name in REWRAPPED else ConstError, match="would change a const")
    with expected:
        yield


@pytest.mark.parametrize("name", INTERCEPTED)
def test_a_write_is_stopped_before_it_happens(name, route):
    tensor = make_const(sample())
    with refused(name):
        route(tensor)
    assert torch.equal(make_writable(tensor), sample())
    route(tensor)
    assert not torch.equal(tensor, sample())


@pytest.mark.parametrize("name", [name for name in INTERCEPTED if name not in REBINDS])
def test_a_write_through_an_older_alias_is_stopped(name, route):
    tensor = sample()
    alias = tensor.detach()
    with const(tensor), refused(name):
        route(alias)
    assert torch.equal(tensor, sample())


@pytest.mark.parametrize("name", sorted(REBINDS))
def test_an_alias_may_be_rebound(name, route):
    with const(sample()) as tensor:
        route(tensor.detach())
    assert torch.equal(tensor, sample())


@pytest.mark.parametrize("name", ["ctypes_pointer"])
def test_a_write_through_a_pointer_is_found_when_the_scope_ends(name, route):
    with pytest.raises(ConstError, match="cannot be intercepted"), const(sample()) as tensor:
        route(tensor)


@pytest.mark.parametrize("name", READS)
def test_a_read_is_allowed(name, route):
    with const(sample()) as tensor:
        route(tensor)
    assert torch.equal(tensor, sample())


@pytest.mark.parametrize("name", WRITES)
def test_a_hook_fires_before_the_write(name, route):
    tensor, expected, seen = sample(), sample(), []
    with on_modify(tensor, lambda write: seen.append((write, tensor.tolist()))):
        route(tensor)
    write, values = seen[0]
    assert values == expected.tolist()
    assert write.path == ("<unknown>" if write.line == 0 else route.__code__.co_filename)


@pytest.mark.parametrize("name", [name for name in READS if name not in {"numpy_read", "dlpack_read", "storage_read"}])
def test_a_hook_is_silent_on_a_read(name, route):
    tensor, seen = sample(), []
    with on_modify(tensor, seen.append):
        route(tensor)
    assert seen == []


@pytest.mark.parametrize("compare_values", [True, False])
@pytest.mark.parametrize("name", WRITES)
def test_the_cache_is_never_stale(name, route, compare_values):
    snapshot = cache_until_modified(compare_values=compare_values)(lambda tensor: tensor.clone())
    tensor = sample()
    first = snapshot(tensor)
    assert snapshot(tensor) is first
    route(tensor)
    assert not torch.equal(tensor, first)
    assert torch.equal(snapshot(tensor), tensor)
