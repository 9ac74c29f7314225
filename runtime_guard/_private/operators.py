"""Which of torch's operators write, and to which arguments."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

_STATISTICS = ("running_mean", "running_var")

#: Writes that a schema leaves out, or declares although a flag decides: the arguments, and that flag.
CONDITIONAL_WRITES: dict[str, tuple[tuple[str, ...], str | None]] = {
    "batch_norm": (_STATISTICS, "training"),
    "native_batch_norm": (_STATISTICS, "training"),
    "cudnn_batch_norm": (_STATISTICS, "training"),
    "miopen_batch_norm": (_STATISTICS, "training"),
    "_batch_norm_impl_index": (_STATISTICS, "training"),
    "_native_batch_norm_legit": (_STATISTICS, "training"),
    "instance_norm": (_STATISTICS, "use_input_stats"),
    "batch_norm_update_stats": (_STATISTICS, None),
    "batch_norm_gather_stats": (_STATISTICS, None),
    "batch_norm_gather_stats_with_counts": (_STATISTICS, None),
    "rrelu_with_noise": (("noise",), "training"),
    "rrelu_with_noise_": (("noise",), "training"),
}

#: These reshape one tensor object or point it at other memory. They change no bytes.
REBINDING = frozenset(
    {"as_strided_", "resize_", "resize_as_", "_resize_output_", "set_", "squeeze_", "unsqueeze_", "t_", "transpose_"}
    | {"swapaxes_", "swapdims_", "set_data"}
)

#: Their schemas declare a write, but they change only flags.
FLAGS_ONLY = frozenset({"detach_", "requires_grad_", "rename_", "retain_grad", "record_stream", "_coalesced_"})


class Argument(NamedTuple):
    position: int
    name: str

    def value(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return args[self.position] if self.position < len(args) else kwargs.get(self.name)


@dataclass(frozen=True, slots=True)
class Writer:
    """One overload of an operator that writes."""

    schema: Any
    #: As the dispatcher knows it: `aten::add_.Tensor`.
    qualified_name: str
    #: As a message names it: `add_`, `add.out`.
    label: str
    #: Each argument that it writes, with the flag that must be true for that, if any.
    written: tuple[tuple[Argument, Argument | None], ...]
    rebinds: bool
    #: It is built from other operators, which do the writing.
    composite: bool

    def targets(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
        """Return the tensors that this call writes."""
        found: list[Tensor] = []
        for argument, flag in self.written:
            if flag is None or flag.value(args, kwargs):
                value = argument.value(args, kwargs)
                if isinstance(value, Tensor):
                    found.append(value)
                elif isinstance(value, list | tuple):
                    found.extend(value)
        return found


@functools.cache
def writers() -> dict[str, Writer]:
    """Return every ATen operator that writes, by its qualified name."""
    dispatched = set(torch._C._dispatch_get_all_op_names())
    described = (_describe(schema) for schema in torch._C._jit_get_all_schemas() if _may_write(schema))
    return {each.qualified_name: each for each in described if each.written and each.qualified_name in dispatched}


def qualified_name(schema: Any) -> str:
    return f"{schema.name}.{schema.overload_name}".rstrip(".")


def _may_write(schema: Any) -> bool:
    namespace, _, name = schema.name.partition("::")
    return namespace == "aten" and name not in FLAGS_ONLY and (schema.is_mutable or name in CONDITIONAL_WRITES)


def _describe(schema: Any) -> Writer:
    name = schema.name.removeprefix("aten::")
    arguments = {each.name: Argument(position, each.name) for position, each in enumerate(schema.arguments)}
    declared = [each for each in schema.arguments if each.alias_info is not None and each.alias_info.is_write]
    written: dict[Argument, Argument | None] = {arguments[each.name]: None for each in declared}
    undeclared, flag = CONDITIONAL_WRITES.get(name, ((), None))
    written.update({arguments[each]: arguments[flag] if flag else None for each in undeclared if each in arguments})
    full_name = qualified_name(schema)
    return Writer(
        schema=schema,
        qualified_name=full_name,
        label=f"{name}.out" if any(each.kwarg_only for each in declared) else name,
        written=tuple(written.items()),
        rebinds=name in REBINDING,
        composite=torch._C._dispatch_has_kernel(full_name)
        and torch._C._dispatch_has_kernel_for_dispatch_key(full_name, "CompositeImplicitAutograd"),
    )
