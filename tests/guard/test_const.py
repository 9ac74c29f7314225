import collections
import copy
import ctypes
import inspect
import threading

import numpy as np
import pytest
import torch
from torch import nn

import runtime_guard
from runtime_guard import ConstError, GuardError, const, is_const, make_const, make_writable

pytestmark = pytest.mark.usefixtures("on_device")


def line():
    return inspect.currentframe().f_back.f_lineno


def test_the_error_names_the_operation_and_both_lines():
    tensor, made = make_const(torch.ones(2, 3)), line()
    with pytest.raises(ConstError) as caught:
        tensor[0].mul_(2)
    assert str(caught.value).splitlines()[:3] == [
        "`mul_` would change a const tensor of shape (2, 3)",
        f"  written at    {__file__}:{made + 2}",
        f"  made const at {__file__}:{made}",
    ]
    assert isinstance(caught.value, GuardError) and isinstance(caught.value, RuntimeError)


def test_a_write_inside_torch_is_blamed_on_the_users_line_and_names_the_buffer():
    model = make_const(nn.Sequential(nn.BatchNorm1d(2)))
    with pytest.raises(ConstError, match=rf"(?s)`0.num_batches_tracked`.*{__file__}:{line() + 1}\n"):
        model(torch.randn(4, 2))
    assert model.eval()(torch.randn(4, 2)).shape == (4, 2)


def test_a_const_module_trains_nothing_but_still_gets_gradients(device):
    model = nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    before = model.weight.detach().clone()
    with const(model):
        model.to(device).float()(torch.ones(2)).sum().backward()
        with pytest.raises(ConstError):
            optimizer.step()
        with pytest.raises(ConstError, match=r"`\.data =`"):
            model.double()
    assert torch.equal(model.weight, before)
    optimizer.step()
    assert torch.equal(model.weight, before - 1)


def test_a_pytree_is_returned_as_it_is_and_other_leaves_are_ignored():
    pair = collections.namedtuple("Pair", "left right")(torch.ones(1), "text")
    tree = {"a": [torch.ones(1), 3], "b": pair, "c": nn.Linear(1, 1), "d": collections.UserDict(x=torch.ones(1))}
    assert make_const(tree) is tree and is_const(tree)
    with pytest.raises(ConstError, match=r"`\['c'\]\.bias`"):
        nn.init.zeros_(tree["c"].bias)
    make_writable(pair)
    assert not is_const(tree) and is_const(tree["a"]) and is_const(tree["d"]["x"])
    assert make_writable(tree) is tree and not is_const(tree["c"])


def test_a_registered_pytree_is_searched():
    result = torch.ones(2, 2).max(dim=0)
    with const(result):
        assert is_const(result.indices)


@pytest.mark.parametrize("value", [3, None, np.ones(2), nn.Linear(1, 1).parameters()])
def test_what_holds_no_tensor_is_refused(value):
    with pytest.raises(TypeError, match=f"not {type(value).__name__}"):
        make_const(value)


@pytest.mark.filterwarnings("ignore:Lazy modules")
def test_a_lazy_module_is_refused_and_nothing_is_flagged():
    model = nn.Sequential(nn.Linear(1, 1), nn.LazyLinear(1))
    with pytest.raises(GuardError, match="Run a lazy module once first"):
        make_const(model)
    assert not is_const(model[0].weight)


@pytest.mark.parametrize(
    ("fixed", "free"),
    [(np.s_[0], np.s_[1:]), (np.s_[:, 0], np.s_[:, 1:]), (np.s_[::2], np.s_[1::2]), (np.s_[:2, :2], np.s_[:2, 2:])],
)
def test_a_disjoint_slice_stays_writable(fixed, free):
    tensor = torch.zeros(4, 4)
    with const(tensor[fixed]):
        tensor[free] += 1
        assert is_const(tensor[fixed]) and is_const(tensor) and not is_const(tensor[free])
        with pytest.raises(ConstError):
            tensor.add_(1)
    assert tensor[fixed].sum() == 0 and tensor[free].min() == 1


def test_a_part_cannot_be_made_writable_but_the_whole_frees_its_parts():
    tensor = make_const(torch.zeros(4, 4))
    make_const(tensor[:, 0])
    with pytest.raises(GuardError, match="only a part of a const tensor of shape"):
        make_writable(tensor[0])
    assert is_const(tensor[0])
    make_writable(tensor.T)
    assert not is_const(tensor)


def test_scopes_nest_and_keep_what_was_const():
    tensor, lasting = torch.ones(2), make_const(make_const(torch.ones(2)))
    with const(tensor):
        with pytest.raises(KeyError), const([tensor, lasting]):
            raise KeyError
        assert is_const(tensor)
    assert not is_const(tensor) and is_const(lasting)
    assert not is_const(make_writable(lasting))


def test_flags_may_change_inside_a_scope():
    freed, kept = torch.ones(2), torch.ones(2)
    with const([freed, kept]):
        make_writable(freed).add_(1)
        make_const(kept)
    assert freed.tolist() == [2, 2] and is_const(kept)


def test_the_flag_outlives_the_tensor_it_was_set_on():
    base = torch.ones(2)
    make_const(base.detach())
    with pytest.raises(ConstError):
        base.zero_()
    make_const(base)
    with pytest.raises(ConstError):
        base.unsqueeze_(0)


def test_copies_are_writable():
    model = make_const(nn.Linear(1, 1))
    assert not is_const(copy.deepcopy(model).weight) and not is_const(model.weight.clone())


def test_an_empty_tensor_is_const_and_nothing_is_not():
    tensor = make_const(torch.empty(0))
    assert is_const(tensor) and not is_const([])
    with pytest.raises(ConstError):
        torch.add(torch.ones(2), 1, out=tensor)


@pytest.mark.skipif(torch.__version__ < "2.4", reason="a dispatch mode misses threads that already run")
def test_a_thread_older_than_the_flag_is_stopped():
    tensor, go, errors = torch.ones(2), threading.Event(), []

    def write():
        go.wait()
        try:
            tensor.add_(1)
        except ConstError as error:
            errors.append(error)

    thread = threading.Thread(target=write)
    thread.start()
    with const(tensor):
        go.set()
        thread.join()
    assert len(errors) == 1 and tensor.tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("convert", [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr])
def test_a_sparse_tensor(convert):
    with const(convert(torch.eye(2))) as tensor:
        with pytest.raises(ConstError):
            tensor.mul_(2)
        with pytest.raises(ConstError):
            tensor.values().zero_()
    assert torch.equal(tensor.to_dense(), torch.eye(2))


def test_an_inference_tensor():
    with torch.inference_mode(), const(torch.ones(2)) as tensor, pytest.raises(ConstError):
        tensor.add_(1)


def test_a_wrapper_subclass_is_protected_by_its_inner_tensors():
    two_tensor = pytest.importorskip("torch.testing._internal.two_tensor")
    with const(two_tensor.TwoTensor(torch.ones(2), torch.ones(2))) as pair, pytest.raises(ConstError):
        pair.add_(1)
    assert pair.a.tolist() == pair.b.tolist() == [1, 1]


@pytest.mark.parametrize("transform", [torch.func.vmap, torch.func.grad])
def test_a_flag_set_inside_a_transform(transform):
    def function(x):
        y = x * 2
        with const(y.T), pytest.raises(ConstError):
            y.add_(1)
        return y.add_(1).sum()

    expected = transform(lambda x: (x * 2 + 1).sum())(torch.ones(2, 2, 2)[0 if transform is torch.func.grad else ...])
    assert torch.equal(transform(function)(torch.ones(2, 2, 2)[0 if transform is torch.func.grad else ...]), expected)


def test_the_methods_are_opt_in(monkeypatch):
    assert not hasattr(torch.Tensor, "make_const")
    for owner in (torch.Tensor, nn.Module):
        for name in ("make_const", "make_writable", "is_const"):
            monkeypatch.setattr(owner, name, None, raising=False)  # So that they are removed afterwards.
    runtime_guard.add_const_methods()
    for value in (torch.ones(2), nn.Linear(1, 1)):
        assert value.make_const() is value and value.is_const()
        assert not value.make_writable().is_const()


class TestMemorySharedWithNumPy:
    def test_an_array_is_read_only_unless_it_is_a_copy_or_disjoint(self):
        tensor = torch.ones(2, 2, dtype=torch.complex64, device="cpu")
        with const(tensor[0]):
            assert not tensor.numpy().flags.writeable
            assert tensor[1].numpy().flags.writeable
            assert tensor.conj().numpy(force=True).flags.writeable
        assert tensor.numpy().flags.writeable

    def test_two_tensors_on_one_array_are_aliases(self):
        array = np.zeros(8)
        head, middle, tail = (torch.from_numpy(part) for part in (array[:4], array[3:5], array[4:]))
        with const(head):
            tail.add_(1)
            assert is_const(middle) and not is_const(tail)
            with pytest.raises(ConstError):
                middle.add_(1)
        assert array.tolist() == [0] * 4 + [1] * 4

    def test_a_write_through_an_older_array_is_found_by_make_writable(self):
        tensor = torch.zeros(2, 2, device="cpu")
        array = tensor.numpy()
        column, made = make_const(tensor[:, 0]), line()
        array[0, 1] = 1
        make_const(make_writable(column))
        array[1, 0] = 1
        with pytest.raises(ConstError, match=rf"shape \(2,\), made const at {__file__}:{made + 2}"):
            make_writable(column)
        assert not is_const(column)


def test_a_storage_that_is_freed_or_a_tensor_rebound_past_the_hook_is_found_late():
    tensor = torch.ones(2)
    with pytest.raises(ConstError, match="cannot be intercepted"), const(tensor):
        torch.Tensor.data.__set__(tensor, torch.zeros(2))
    if torch.__version__ >= "2.4":
        with pytest.raises(ConstError, match="cannot be intercepted"), const(tensor):
            tensor.untyped_storage().resize_(0)


def test_a_late_finding_keeps_the_exception_that_ended_the_scope():
    with pytest.raises(ConstError) as caught, const(torch.ones(2, device="cpu")) as tensor:
        ctypes.memset(tensor.data_ptr(), 0, 4)
        raise KeyError
    assert isinstance(caught.value.__context__, KeyError)


def test_moving_to_shared_memory_is_no_write():
    with const(torch.ones(2)) as tensor:
        tensor.share_memory_()
        with pytest.raises(ConstError):
            tensor.add_(1)
