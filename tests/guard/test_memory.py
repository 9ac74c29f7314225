import gc
import sys

import torch

from runtime_guard import is_const, make_const, on_modify


def test_100_000_freed_tensors_leave_no_memory_behind(device):
    def protect_and_free(count):
        tensors = make_const([torch.empty(1, device=device) for _ in range(count)])
        on_modify(tensors[0], print)
        del tensors
        gc.collect()
        gc.collect()  # Empties Python's free lists, which the first may have filled.

    protect_and_free(100)
    before = sys.getallocatedblocks()
    protect_and_free(100_000)
    assert sys.getallocatedblocks() - before < 1000


def test_a_new_tensor_does_not_inherit_a_freed_ones_flag(device):
    kept = make_const(torch.ones(1, device=device))
    for _ in range(200):
        make_const(torch.ones(4, device=device))
        assert not is_const(torch.ones(4, device=device).add_(1))
    assert is_const(kept)
