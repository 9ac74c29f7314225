"""Rewrites an in-place write so that it makes a new tensor, where nothing can see the difference."""

from __future__ import annotations

from tlint.vocabulary.findings import Fix
from tlint.vocabulary.scenes import Code, Scene

from ._editing import Call, argument, assigned_to, loose, may_repeat, mentions, operand, replacing, substituted, tight

#: In-place methods whose twin without the underscore takes the same arguments. These may promote the dtype.
PROMOTING = frozenset(
    {"add", "sub", "mul", "div", "true_divide", "floor_divide", "remainder", "fmod", "pow", "addcmul", "addcdiv"}
    | {"clamp", "clip", "clamp_min", "clamp_max", "atan2", "hypot"}
)
KEEPING = frozenset(
    {"index_add", "index_copy", "index_fill", "index_put", "scatter", "scatter_add", "scatter_reduce", "masked_fill"}
    | {"addmm", "lerp", "tril", "triu", "neg", "abs", "square", "sqrt", "rsqrt", "reciprocal"}
    | {"exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tan", "tanh", "sigmoid", "relu", "nan_to_num"}
    | {"floor", "ceil", "round", "sign"}
)
_TITLE = "compute out of place"


def is_unseen(scene: Scene, rebound: Code | None) -> bool:
    """Tell whether the write is seen only through the variable that will get the new tensor."""
    memory = scene.memory
    if memory is None or memory.keeps_history:
        return False
    names = {rebound.name} if rebound and rebound.kind == "name" else set()
    return memory.exposure != "anybody" and memory.readers <= names


def is_private(scene: Scene) -> bool:
    return scene.memory is not None and scene.memory.exposure == "nobody"


def without_data(target: Code) -> Code:
    return target.children[0] if target.kind == "attribute" and target.name == "data" else target


def out_of_place(scene: Scene, *, safe: bool) -> Fix | None:
    """Rewrite `y += v` or `y.add_(v)`, on a tensor or on its `.data`."""
    return _augmented(scene, safe) if scene.code.kind == "augmented" else _methods(scene, safe)


def _augmented(scene: Scene, safe: bool) -> Fix | None:
    code = scene.code
    target, value = without_data(code.children[0]), code.children[1]
    if target.kind != "name" or not is_unseen(scene, target):
        return None
    binds_tighter = code.name in ("+=", "-=") and value.name in ("*", "/", "@", "**") and "\n" not in value.text
    result = f"{target.name} {code.name[:-1]} {value.text if binds_tighter else operand(value)}"
    if may_promote(value, target):
        if target.held.kind != "tensor":
            return None
        result = f"({result}).to({target.name}.dtype)"
    return replacing(scene, _TITLE, code, f"{target.name} = {result}", safe=safe)


def may_promote(value: Code, target: Code) -> bool:
    """A write keeps its target's dtype. So does an operation with numbers, or with the target's own values."""
    if value.held.kind == "number" or value.text == target.text or value.text == "None":
        return False
    call = Call.of(value)
    if call and (call.receiver or call.callee.held.name.startswith("torch.")):
        converts = call.member in ("float", "double", "long", "to", "type") or "dtype" in call.keywords
        tensors = [each for each in (call.receiver, *call.arguments) if each and each.held.kind != "number"]
        return converts or not tensors or any(may_promote(each, target) for each in tensors)
    if value.kind in ("binary", "unary"):
        return any(may_promote(each, target) for each in value.children)
    return value.kind != "subscript" or may_promote(value.children[0], target)


def _methods(scene: Scene, safe: bool) -> Fix | None:
    chain = _chain(scene.code)
    if not chain or not chain[0].receiver or any(call.member[:-1] not in PROMOTING | KEEPING for call in chain):
        return None
    target, whole = without_data(chain[0].receiver), chain[-1].code
    stands_alone = whole.parent is not None and whole.parent.kind == "statement"
    if not is_unseen(scene, target if stands_alone else assigned_to(whole)) or (stands_alone and target.kind != "name"):
        return None
    if target.kind == "name" and any(mentions(each, target.name) for call in chain[1:] for each in call.arguments):
        return None  # It means the tensor as the earlier calls left it.
    text = tight(target)
    for call in chain:
        text += f".{call.member[:-1]}{_bracketed_arguments(call)}"
    if any(may_promote(each, target) for call in chain if call.member[:-1] in PROMOTING for each in call.arguments):
        if not may_repeat(target):
            return None
        text += f".to({tight(target)}.dtype)"
    return replacing(scene, _TITLE, whole, f"{target.name} = {text}" if stands_alone else text, safe=safe)


def _chain(code: Code) -> list[Call]:
    """Return the calls of `y.mul_(a).add_(b)`, first to last, given any of them."""
    while code.role == "owner" and code.parent and (outer := _in_place_call(code.parent.parent)):
        if outer.receiver is not code:
            break
        code = outer.code
    chain: list[Call] = []
    call = _in_place_call(code)
    while call:
        chain.insert(0, call)
        call = _in_place_call(call.receiver)
    return chain


def _in_place_call(code: Code | None) -> Call | None:
    call = Call.of(code)
    return call if call and call.receiver and call.member.endswith("_") else None


def _bracketed_arguments(call: Call) -> str:
    return substituted(call.code, {call.callee: ""})


def drop_keyword(scene: Scene, keyword: str) -> Fix | None:
    """Rewrite a call with `out=` or `inplace=True`."""
    call = Call.of(scene.code)
    if not call or keyword not in call.keywords or not call.positional or not call.callee.held.name:
        return None
    dropped = call.keywords[keyword]
    target = dropped if keyword == "out" else call.positional[0]
    stands_alone = call.code.parent is not None and call.code.parent.kind == "statement"
    if not is_unseen(scene, target if stands_alone else assigned_to(call.code)) or not may_repeat(dropped):
        return None
    if (stands_alone and target.kind != "name") or target.held.kind != "tensor":
        return None
    text = f"{loose(call.callee)}({', '.join(argument(each) for each in call.arguments if each is not dropped)})"
    if keyword == "out":
        text += f".to({tight(target)}.dtype)"
    text = f"{target.name} = {text}" if stands_alone else text
    return replacing(scene, f"drop `{keyword}=`", call.code, text, safe=is_private(scene))
