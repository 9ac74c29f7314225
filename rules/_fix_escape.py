"""The fixes of `escape`. None is safe, since a tensor has another type and precision than a Python number."""

from __future__ import annotations

from tlint.vocabulary.events import Escape, Leak
from tlint.vocabulary.findings import Effect, Fix
from tlint.vocabulary.scenes import Code, Scene

from ._editing import Call, assigned_to, mentions, replacing, substituted, tight, unwrapped

_SHARED = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt")
_INVERSES = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")
#: torch's name for a function of `math` or NumPy.
TORCH_NAMES = {
    **{f"math.{name}": name for name in (*_SHARED, "erf", "erfc", "lgamma", "hypot", "pow")},
    **{f"math.a{name}": f"a{name}" for name in _INVERSES},
    **{"math.fabs": "abs", "math.degrees": "rad2deg", "math.radians": "deg2rad"},
    **{f"numpy.{name}": name for name in (*_SHARED, "abs", "square", "hypot", "maximum", "minimum")},
    **{f"numpy.arc{name}": f"a{name}" for name in _INVERSES},
}
OF_TWO_TENSORS = ("atan2", "hypot", "maximum", "minimum")


def fix(event: Escape | Leak, scene: Scene) -> Fix | None:
    call = Call.of(scene.code)
    if not isinstance(event, Escape) or not call or call.keywords or any(each.keyword for each in call.positional):
        return None
    if call.member == "tolist":
        return _unbind(call, scene)
    if not _may_be_tensor(call.code, scene):
        return None
    if call.receiver and call.member == "item":
        return _drop(call, call.receiver, scene)
    if call.member == "float" and len(call.positional) == 1 and call.positional[0].held.dtype in ("float", None):
        return _drop(call, call.positional[0], scene)
    return _use_torch(call, scene)


def _drop(call: Call, tensor: Code, scene: Scene) -> Fix | None:
    if tensor.held.kind != "tensor" and call.member == "item":
        return None
    if any(use.role == "target" and use.parent and use.parent.kind == "augmented" for use in _uses(call.code)):
        return None  # That would become a write to the tensor.
    # A tensor of one element gives its number whatever its shape.
    has_axes = tensor.held.kind == "tensor" and tensor.held.shape != ()
    text = f"{tight(tensor)}.squeeze()" if has_axes else unwrapped(call.code, tensor)
    return replacing(scene, "drop `.item()`" if call.receiver else "drop `float()`", call.code, text, safe=False)


def _use_torch(call: Call, scene: Scene) -> Fix | None:
    name = TORCH_NAMES.get(call.callee.held.name)
    kinds = [each.held.kind for each in call.positional]
    if name == "pow":
        fits = len(kinds) == 2 and "tensor" in kinds and set(kinds) <= {"tensor", "number"}
    else:
        fits = kinds == ["tensor"] * (2 if name in OF_TWO_TENSORS else 1)
    if not (name and fits and scene.torch):
        return None
    text = substituted(call.code, {call.callee: f"{scene.torch}.{name}"})
    if call.callee.held.name.startswith("math.") and any(each.held.shape for each in call.positional):
        text += ".squeeze()"
    return replacing(scene, f"use `torch.{name}`", call.code, text, safe=False)


def _unbind(call: Call, scene: Scene) -> Fix | None:
    """Rewrite `a, b = x.tolist()`."""
    target = assigned_to(call.code)
    if not (call.receiver and call.receiver.held.kind == "tensor" and target and target.kind == "tuple"):
        return None
    if not all(each.kind == "name" for each in target.children) or len(call.receiver.held.shape or "1") != 1:
        return None
    uses = [use for name in target.children for use in _mentions_nearby(name) if use is not name]
    if not all(use.role != "target" and _may_be_tensor(use, scene) for use in uses):
        return None
    return replacing(scene, "use `.unbind()`", call.code, f"{tight(call.receiver)}.unbind()", safe=False)


def _uses(code: Code) -> list[Code]:
    """Return the other mentions of the variable that it is assigned to."""
    target = assigned_to(code)
    return [use for use in _mentions_nearby(target) if use is not target] if target and target.kind == "name" else []


def _mentions_nearby(name: Code) -> list[Code]:
    function = next((each for each in name.ancestors() if each.kind == "function"), None)
    return mentions(function, name.name) if function else []


def _may_be_tensor(code: Code, scene: Scene, *, follows_names: bool = True) -> bool:
    """Tell whether what this function does with the number also works on a tensor, and mends the fault."""
    parent = code.parent
    while parent and parent.kind in ("binary", "unary", "list", "tuple") and parent.name != "not":
        if parent.held.kind == "tensor":
            return True
        code, parent = parent, parent.parent
    if parent is None or parent.kind == "attribute":
        return False
    if call := Call.of(parent):
        name = call.callee.held.name
        is_method = call.receiver is not None and call.receiver.held.kind == "tensor"
        if call.member == "from_numpy" or (name.startswith("numpy.") and name not in TORCH_NAMES):
            return False
        if name.startswith("torch.") or is_method:
            return code.held.dtype != "int"  # An integer there is a size or a dimension.
        if name in TORCH_NAMES or call.member in ("float", "abs", "sum", "append"):
            return True
    if code.role == "value":
        uses = [use for use in _uses(code) if use.role != "target"] if follows_names else []
        return all(_may_be_tensor(use, scene, follows_names=False) for use in uses)
    # Where torch did not raise, the transform lets Python read the tensor, as in `if x > 0` or in a log.
    return scene.verdict.effect is Effect.WRONG and code.held.dtype != "int"
