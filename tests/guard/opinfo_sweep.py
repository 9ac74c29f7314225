"""Run torch's OpInfo samples with and without the guard, and print each case in which anything differs.

    python -m tests.guard.opinfo_sweep [--operators N] [--samples N] [--device cuda]

It runs in a process of its own, because importing torch's test suite changes global settings.
"""

import argparse
import contextlib
import itertools
import random
import sys
import warnings

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_map

import runtime_guard

DTYPES = (torch.float32, torch.bfloat16, torch.int64, torch.uint8, torch.bool, torch.complex64)
REFUSED = "refused"
#: Parts of the names of operators whose bits vary from run to run in torch alone.
UNREPEATABLE = ("empty", "resize", "lstsq")
#: Endings of the names of operators that may write to an argument although they are not an in-place variant.
WRITERS = ("_", "batch_norm", "instance_norm", "_norm_legit", "_norm_with_update", "embedding", "embedding_bag")
WRITERS += ("cauchy", "exponential", "geometric", "log_normal", "normal", "uniform")


def tensors_in(tree):
    return [leaf for leaf in tree_flatten(tree)[0] if isinstance(leaf, torch.Tensor)]


def bits(tensor):
    if tensor is None:
        return None
    dense = tensor.detach() if tensor.layout is torch.strided else tensor.detach().to_dense()
    flat = dense.resolve_conj().resolve_neg().cpu().clone(memory_format=torch.contiguous_format).view(-1)
    return tensor.dtype, tensor.shape, flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy().tobytes()


def seed():
    # `torch.manual_seed` also queues a call for each kind of GPU that has not started, which is slow.
    for generator in (torch.default_generator, *torch.cuda.default_generators):
        generator.manual_seed(0)
    random.seed(0)
    np.random.seed(0)


def cases(op, dtype, device, limit):
    """Yield a function and its arguments, made anew and the same each time."""
    differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes(device)
    for function, requires_grad in ((op.op, differentiable), (op.inplace_variant, False)):
        if function is not None:
            seed()
            for sample in list(itertools.islice(op.sample_inputs(device, dtype, requires_grad=requires_grad), limit)):
                arguments = (sample.input, *sample.args), sample.kwargs
                # Samples share tensors, so a write that is refused in one would show in the next.
                yield function, *(tree_map(own_copy, arguments) if op.name.endswith(WRITERS) else arguments)


def own_copy(leaf):
    return leaf.detach().clone().requires_grad_(leaf.requires_grad) if isinstance(leaf, torch.Tensor) else leaf


def observe(function, args, kwargs, watching):
    """Return the bits of the results, the gradients, the arguments afterwards and the random state."""
    inputs = tensors_in((args, kwargs))
    seed()
    try:
        with watching(inputs):
            result = function(*args, **kwargs)
            outputs = [output.abs().sum() for output in tensors_in(result) if output.requires_grad]
            leaves = [each for each in inputs if each.requires_grad]
            gradients = torch.autograd.grad(outputs, leaves, allow_unused=True) if outputs and leaves else ()
    except runtime_guard.ConstError as error:
        return REFUSED if "would change" in str(error) else "changed unseen"
    except Exception as error:
        return type(error).__name__
    others = [repr(leaf) for leaf in tree_flatten(result)[0] if not isinstance(leaf, torch.Tensor)]
    return others, [bits(each) for each in (*tensors_in(result), *gradients, *inputs, torch.get_rng_state())]


@contextlib.contextmanager
def hooked(inputs):
    with contextlib.ExitStack() as hooks:
        for tensor in inputs:
            hooks.enter_context(runtime_guard.on_modify(tensor, lambda write: None))
        yield


WATCHERS = {"hooks": hooked, "const": runtime_guard.const, "guard": lambda inputs: runtime_guard.guard(collect=True)}


def compare(op, device, limit):
    """Yield the name of each comparison, and whether it agrees."""
    dtypes = [dtype for dtype in DTYPES if dtype in op.supported_dtypes(device)]

    def run(watching):
        each_case = ((dtype, case) for dtype in dtypes for case in cases(op, dtype, device, limit))
        return [(dtype, case[0], observe(*case, watching)) for dtype, case in each_case]

    first, second = run(contextlib.nullcontext), run(contextlib.nullcontext)
    for name, watching in WATCHERS.items():
        # A hook on this tensor saves installing the write hook for each sample.
        anchors = [] if name == "guard" else [torch.ones(1)]
        with hooked(anchors):
            watched = run(watching)
        for (dtype, function, plain), (*_, again), (*_, seen) in zip(first, second, watched, strict=True):
            if plain == again:  # Else torch itself gives no one answer, as with memory that it leaves uninitialized.
                writes = function is op.inplace_variant or op.name.endswith(WRITERS)
                # `addr_` refuses a target of the wrong shape by comparing C++ references, which a Python kernel parts.
                lost_check = op.name == "addr" and function is op.inplace_variant and plain == "RuntimeError"
                agrees = seen == plain or (seen == REFUSED and writes) or (lost_check and name == "hooks")
                yield f"{op.name} {op.variant_test_name} {dtype} under {name}: {str(seen)[:60]}", agrees


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operators", type=int, help="a seeded sample of this many (default: all)")
    parser.add_argument("--samples", type=int, help="the first so many of each operator and dtype (default: all)")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    operators = [op for op in op_db if not any(part in op.name for part in UNREPEATABLE)]
    if options.operators:
        operators = random.Random(0).sample(operators, options.operators)
    compared = differing = 0
    for op in operators:
        agreements = list(compare(op, options.device, options.samples))
        for name in sorted({name for name, agrees in agreements if not agrees}):
            differing += 1
            print(name, flush=True)
        compared += len(agreements)
    print(f"{len(operators)} operators, {compared} comparisons, {differing} differ")
    return bool(differing)


if __name__ == "__main__":
    sys.exit(main())
