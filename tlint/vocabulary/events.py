"""Operations that a transform may not survive. The analyzer infers them and the guard observes them.

An event states facts and passes no judgement: most events are harmless. A fact that is learnt late
(`reaches_result`, `saved`) makes the same operation arrive again, and the worst verdict wins.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from .transforms import Fact, Level, Operand, Stack


@dataclass(frozen=True, kw_only=True)
class Event:
    #: Outermost first.
    stack: Stack
    #: The operation as a message names it: `.item()`, `torch.tensor`, `+=`, `if`, `nn.LazyLinear`.
    op: str
    #: Whether what the operation produced or wrote flows into the transform's result. Under a gradient
    #: transform, only a differentiable path counts.
    reaches_result: Fact = None
    #: The levels of the transform call whose result `reaches_result` speaks of. `None` stands for the whole stack.
    result_of: frozenset[Level] | None = None
    #: AUTOGRAD: what it cuts off is all the gradient that the result would have had.
    leaves_no_gradient: bool = False
    #: Inside `torch.inference_mode()`.
    inference: bool = False
    #: Inside `torch._dynamo.error_on_graph_break(True)`.
    breaks_raise: bool = False


@dataclass(frozen=True, kw_only=True)
class DataRead(Event):
    """`value.data` is read, and not only to write through it."""

    value: Operand
    #: False when only its shape, dtype or device is used.
    uses_values: Fact = True


@dataclass(frozen=True, kw_only=True)
class DataWrite(Event):
    """`target.data = source`, or an in-place write to `target.data` or a view of it."""

    target: Operand
    source: Operand
    #: Assigns the attribute. `p.data -= v` writes through it and then assigns it: both are true.
    rebinds: bool
    in_place: bool
    #: Only adds or subtracts, which keeps the derivative by the target as it was.
    shifts: bool = False
    #: AUTOGRAD: it runs inside the call that computes the differentiated value, and that call made the target or
    #: received it as an argument. Initialisation, an optimizer's step and a module's own state do not count.
    mid_forward: bool = False
    #: The old values were saved for a backward pass that runs.
    saved: Fact = False


@dataclass(frozen=True, kw_only=True)
class LazyInit(Event):
    """A lazy module's first call, or `materialize`, gives an uninitialized parameter its values."""

    #: Its `captured` levels are those that began after the module was built.
    parameter: Operand
    #: Unknown when the module may have been called before.
    cold: Fact = True
    random_init: Fact = True


@dataclass(frozen=True, kw_only=True)
class ModuleBuild(Event):
    """A stock layer that makes parameters or buffers is built."""

    random_init: bool
    lazy: bool = False


Family = Literal[
    "tensor", "legacy", "as_tensor", "new_tensor", "parameter", "variable", "full", "linspace", "arange", "factory"
]


@dataclass(frozen=True, kw_only=True)
class Construct(Event):
    """A tensor constructor runs. `op` is `torch.tensor`, `torch.FloatTensor`, `.new_tensor()`, `nn.Parameter`, ..."""

    family: Family
    #: What it is given: one tensor, a list or tuple that holds tensors, no tensor at all, or something unknown.
    given: Literal["tensor", "sequence", "constant", "unknown"]
    source: Operand
    requires_grad: Fact = False
    #: It has a `device=` that may not be the CPU.
    off_cpu: bool = False
    #: `new_tensor`: the tensor whose method it is.
    receiver: Operand | None = None


WriteForm = Literal["method", "augmented", "item", "mask", "out"]


@dataclass(frozen=True, kw_only=True)
class Write(Event):
    """An in-place write that autograd sees."""

    #: `mask` is item assignment by a boolean tensor; `out` is `out=`; `method` includes `inplace=True` and `nn.init`.
    form: WriteForm
    target: Operand
    #: All that is written, joined.
    source: Operand
    #: The tensors in the index of an `item` or `mask` write, joined.
    index: Operand
    #: The torch operator without its underscore: `add`, `copy`, `clamp`, `index_put`, ...
    operator: str = ""
    #: False under `no_grad`, or through a detached alias.
    recorded: Fact = True
    #: The old values were saved for a backward pass that runs.
    saved: Fact = False
    #: The operation that saved them.
    saved_by: str = ""
    #: The target is one of several views that one call returned (`unbind`, `split`, iteration).
    sibling_view: bool = False
    #: The target is also one of the values that are written, as in `y *= y`.
    reads_target: bool = False


Route = Literal[
    "item",
    "float",
    "int",  # `int()`
    "index",  # Python uses it as an integer
    "size",  # a torch call uses it as an integer
    "slice",  # it is a slice bound
    "subscript",  # a 0-dim integer tensor indexes a tensor
    "math",
    "tolist",
    "numpy",  # NumPy and SciPy calls too
    "pointer",
    "format",  # it is formatted as a number: it is 0-dim, or there is a format specification
    "print",
]


@dataclass(frozen=True, kw_only=True)
class Escape(Event):
    """A tensor's value leaves torch."""

    route: Route
    value: Operand
    #: Its dtype is an integer or boolean one.
    integral: Fact = None


@dataclass(frozen=True, kw_only=True)
class Leak(Event):
    """A transformed value is stored in something that outlives the transform. The stack is that of the store."""

    value: Operand
    #: Its values are used after the transform has returned, outside any transform.
    used_after: Fact = None
    #: A later run of a transform computes its result from the stale value.
    reused: Fact = None


@dataclass(frozen=True, kw_only=True)
class Branch(Event):
    """Python decides something by a tensor's value."""

    #: `test` is `if`, `while`, `and`, `or`, `not`, `bool()`, `in`, `any` and `all`; `extremum` is builtin `min`,
    #: `max` and `sorted`; `compare` is `torch.allclose`, `torch.equal` and their kin.
    form: Literal["test", "assert", "extremum", "range", "compare"]
    value: Operand
    #: One arm only raises, so the result does not depend on the choice.
    only_checks: bool = False


@dataclass(frozen=True, kw_only=True)
class DynamicShape(Event):
    """The shape of a result depends on `value`'s values."""

    #: `mask` for reading by a boolean index, else the operator: `nonzero`, `unique`, `one_hot`, ...
    operator: str
    value: Operand


@dataclass(frozen=True, kw_only=True)
class RandomDraw(Event):
    """Random numbers are drawn."""

    library: Literal["torch", "numpy", "python"]
    #: The tensor that an in-place draw fills.
    target: Operand | None = None
    #: `bernoulli` and `multinomial`: the tensor of probabilities.
    probabilities: Operand | None = None


@dataclass(frozen=True, kw_only=True)
class RunningStats(Event):
    """A normalisation in training mode updates its running statistics."""

    value: Operand
    statistics: Operand
    #: A BatchNorm module, which also counts its batches in place; not the function or InstanceNorm.
    counts_batches: bool = True


@dataclass(frozen=True, kw_only=True)
class LimitedOperator(Event):
    """An operator or stock layer runs that some transforms do not support."""

    #: Its name in `tlint.torch_facts`: `nn.LSTM`, `F.one_hot`, `cdist`, ...
    operator: str
    #: Its flags in that table: `no_vmap`, `no_forward_ad`, ...
    limits: frozenset[str]
    #: All its tensor arguments, joined.
    value: Operand
    #: A recurrent layer's initial state, which is a constant when the caller passes none. `None` when unknown.
    state: Operand | None = None


AutogradKind = Literal[
    "backward", "grad", "functional", "requires_grad", "retain_grad", "checkpoint", "saved_hooks", "no_grad"
]


@dataclass(frozen=True, kw_only=True)
class AutogradCall(Event):
    """The classic autograd API is used."""

    #: `no_grad` is a block within forward mode, whose values meet those that were computed outside it.
    call: AutogradKind
    #: The tensor that is differentiated or flagged, or all that is passed, joined.
    value: Operand
    #: `checkpoint`: its `use_reentrant`.
    reentrant: Fact = None
    #: `grad` and `functional`: the tensors that the derivative is taken by, joined.
    inputs: Operand | None = None
    #: `grad` and `functional`: its `create_graph`.
    create_graph: Fact = None
    #: `requires_grad`: its argument is false.
    clears_flag: bool = False
    #: `grad`: it freed a part of the graph that the later backward pass needs.
    frees_loss: bool = False


@dataclass(frozen=True, kw_only=True)
class CustomFunction(Event):
    """A subclass of `autograd.Function` is applied. `op` is `Name.apply`."""

    #: All its tensor arguments, joined.
    value: Operand
    has_setup_context: Fact
    #: It defines `vmap` or sets `generate_vmap_rule`.
    has_vmap: Fact
    has_jvp: Fact
    has_backward: Fact = True
    once_differentiable: Fact = False


Misuse = Literal[
    "in_dims",  # its length differs from the number of positional arguments
    "batch_size",  # a mapped dimension is missing, or differs in size from another
    "not_a_tensor",  # something that is not a tensor is mapped or differentiated
    "nothing_mapped",  # no positional argument has a batch dimension
    "batch_by_keyword",  # a batch is passed by keyword, which vmap leaves whole
    "argnums",  # it names a positional argument that is not there
    "integer_input",  # an integer or boolean tensor is differentiated
    "missing_has_aux",  # `grad` of a function that returns a tuple
    "needless_has_aux",  # `has_aux=True`, but the function returns no pair
    "not_scalar",  # `grad` of a function whose result has dimensions
    "bad_result",  # the function returns nothing, or something that is not a tensor
    "primals",  # `jvp` is not given two tuples of one length
]


@dataclass(frozen=True, kw_only=True)
class TransformMisuse(Event):
    """A transform is called wrongly. It is the last one on the stack."""

    problem: Misuse
    #: A clause with the particulars, such as "`in_dims` has 3 entries for 2 positional arguments".
    detail: str
