"""The fixes of `constructor`. None is safe: gradients now pass, and a caller that we did not see may pass numbers."""

from __future__ import annotations

from tlint.vocabulary.events import Construct, ModuleBuild
from tlint.vocabulary.findings import Effect, Fix
from tlint.vocabulary.scenes import Code, Held, Scene

from ._editing import (
    Call,
    argument,
    assigned_to,
    in_place_of,
    loose,
    may_repeat,
    operand,
    replacing,
    substituted,
    tight,
    unwrapped,
)

_OPTIONS = {"dtype", "device"}


def fix(event: Construct | ModuleBuild, scene: Scene) -> Fix | None:
    call = Call.of(scene.code)
    if not (isinstance(event, Construct) and call and _is_called_directly(call)):
        return None
    if event.given not in ("tensor", "sequence") or scene.verdict.effect is Effect.FRAGILE:
        return None
    if event.requires_grad is not False and not any(each.held.differentiated for each in call.arguments):
        return None  # The new leaf is needed.
    match event.family:
        case "parameter" | "variable":
            return _drop_leaf(call, scene)
        case "full" | "linspace":
            return _arithmetic(call, scene)
        case "tensor" | "as_tensor" | "new_tensor" | "legacy":
            return _from_data(call, event, scene)
    return None


def _is_called_directly(call: Call) -> bool:
    """It is not in `map(torch.tensor, rows)`."""
    return call.callee.held.name.startswith("torch.") or bool(call.receiver and call.receiver.held.kind == "tensor")


def _drop_leaf(call: Call, scene: Scene) -> Fix | None:
    data, target = (call.named("data", "requires_grad") or {}).get("data"), assigned_to(call.code)
    is_registered = call.member == "Parameter" and target and target.kind != "name"
    if not data or is_registered or not data.held.differentiated:
        return None
    return replacing(scene, f"drop `{call.member}(...)`", call.code, unwrapped(call.code, data), safe=False)


def _from_data(call: Call, event: Construct, scene: Scene) -> Fix | None:
    options = call.named("data", "dtype", "device") or {}
    data = options.pop("data", None)
    options.pop("requires_grad", None)
    if not data or options.keys() - _OPTIONS or not scene.torch:
        return None
    cast = _cast(call, options, is_tensor=event.given == "sequence" or data.held.kind == "tensor")
    if cast is None:
        return None
    if event.given == "tensor":
        if data.held.kind != "tensor":  # Another caller passes a list, and `as_tensor` serves both.
            copy = f"{scene.torch}.as_tensor({', '.join([loose(data), *cast])}).clone()"
        else:
            copy = tight(data) + (f".to({', '.join(cast)}, copy=True)" if cast else ".clone()")
        return replacing(scene, "copy it with its history", call.code, copy, safe=False)
    stacked = _Stacker(scene.torch, data, options.get("dtype")).stack(data)
    if stacked is None:
        return None
    if event.family == "legacy" and not call.receiver:
        stacked += f".type({call.callee.text})"
    elif cast:
        stacked += f".to({', '.join(cast)})"
    elif len(call.arguments) == 1 and not data.keyword and data.kind == "list":  # The call can keep its layout.
        prefix = f"{scene.torch}.stack"
        stacked = substituted(call.code, {call.callee: prefix, data: stacked[len(prefix) + 1 : -1]})
    return replacing(scene, "use `torch.stack`", call.code, stacked, safe=False)


def _cast(call: Call, options: dict[str, Code], *, is_tensor: bool) -> list[str] | None:
    """Return the arguments that give the dtype and the device. Only `.to()` of a tensor takes another tensor."""
    texts = {name: loose(value) for name, value in options.items()}
    if call.receiver:
        if not texts and is_tensor:
            return [loose(call.receiver)]
        if not may_repeat(call.receiver):
            return None
        texts = {name: f"{tight(call.receiver)}.{name}" for name in ("dtype", "device")} | texts
    return [f"{name}={text}" for name, text in texts.items()]


class _Stacker:
    """Writes nested lists of tensors and numbers as nested calls of `torch.stack`."""

    def __init__(self, torch: str, data: Code, dtype: Code | None) -> None:
        self._torch, self._dtype = torch, dtype
        self._tensors = [leaf for leaf in _leaves(data) if leaf.held.kind == "tensor"]

    def stack(self, code: Code) -> str | None:
        if code.kind in ("list", "tuple") and not any(item.kind == "starred" for item in code.children):
            items = {item: text for item in code.children if (text := self._item(item))}
            is_whole = bool(items) and len(items) == len(code.children)
            return f"{self._torch}.stack({substituted(code, items)})" if is_whole else None
        return self._stack_value(loose(code), code.held)

    def _stack_value(self, text: str, held: Held) -> str | None:
        item = held.item
        if item and item.kind == "tensor":
            items = f"[item.squeeze() for item in {text}]" if _may_have_axes(item) else text
            return f"{self._torch}.stack({items})"
        row = self._stack_value("row", item) if item else None
        return row and f"{self._torch}.stack([{row} for row in {text}])"

    def _item(self, item: Code) -> str | None:
        if item.held.kind == "tensor":
            return f"{tight(item)}.squeeze()" if _may_have_axes(item.held) else item.text
        return self._number(item) if item.held.kind == "number" else self.stack(item)

    def _number(self, number: Code) -> str | None:
        """Make it on the device of the tensors, and in a dtype that promotes as the number does."""
        like = min(self._models(), key=lambda each: (each.held.dtype != "float", len(each.text)), default=None)
        if like is None or not may_repeat(number) or (self._dtype and not may_repeat(self._dtype)):
            return None
        if self._dtype:
            dtype = f", dtype={loose(self._dtype)}"
        elif like.held.dtype == "float":
            dtype = ""
        else:
            dtype = f", dtype={self._torch}.result_type({like.text}, {number.text})"
        return f"{tight(like)}.new_full((), {number.text}{dtype})"

    def _models(self) -> list[Code]:
        """Return short expressions that have the dtype of one of the tensors."""
        return [model for tensor in self._tensors if may_repeat(model := _same_dtype(tensor))]


def _leaves(code: Code) -> list[Code]:
    return [leaf for item in code.children for leaf in _leaves(item)] if code.kind in ("list", "tuple") else [code]


def _same_dtype(code: Code) -> Code:
    """Return `x` for `-2 * x[0].sin()`."""
    call = Call.of(code)
    parts = [*filter(None, [call.receiver]), *call.arguments] if call else code.children
    tensors = [part for part in parts if part.held.kind != "number"]
    is_elementwise = code.kind in ("binary", "unary", "subscript") or (call and len(parts) == 1 and may_repeat(code))
    if is_elementwise and len(tensors) == 1 and not (call and call.member in ("float", "double", "half", "bfloat16")):
        held = tensors[0].held
        if held.kind == "tensor" and not held.presumed and held.dtype == code.held.dtype == "float":
            return _same_dtype(tensors[0])
    return code


def _may_have_axes(held: Held) -> bool:
    """A constructor reads a tensor of one element as a number, whatever its shape."""
    return held.shape is None or (bool(held.shape) and set(held.shape) <= {1, None})


def _arithmetic(call: Call, scene: Scene) -> Fix | None:
    if not scene.torch or scene.code.held.dtype != "float" or call.keywords.keys() - {"steps", *_OPTIONS}:
        return None
    if any(each.keyword for each in call.positional):
        return None
    options = [argument(each) for each in call.keywords.values()]
    match call.member, call.positional:
        case "linspace", [start, end, *steps] if may_repeat(start):
            values = [start, end]
            ramp = f"{scene.torch}.linspace({', '.join(['0', '1', *map(loose, steps), *options])})"
            first, last = map(operand, values)
            text = f"{last} * {ramp}" if first in ("0", "0.0", "0.") else f"{first} + ({last} - {first}) * {ramp}"
        case "full" | "full_like" | "new_full", [size, value]:
            values = [value]
            maker = f"{tight(call.receiver) if call.receiver else scene.torch}.{call.member.replace('full', 'ones')}"
            text = f"{operand(value)} * {maker}({', '.join([loose(size), *options])})"
        case _:
            return None
    # A tensor with dimensions would broadcast, and decide the dtype.
    if any(each.held.shape for each in values):
        return None
    return replacing(scene, "build it by arithmetic", call.code, in_place_of(call.code, text), safe=False)
