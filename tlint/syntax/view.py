"""Builds the view of a snippet that fixes read, so that no rule needs libcst."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import libcst as cst

from tlint.vocabulary.findings import Span
from tlint.vocabulary.scenes import Code, Held, Kind, Role

from .places import Snippet

_KINDS: dict[type[cst.CSTNode], Kind] = {
    cst.Name: "name",
    cst.Integer: "number",
    cst.Float: "number",
    cst.Attribute: "attribute",
    cst.Subscript: "subscript",
    cst.Call: "call",
    cst.List: "list",
    cst.Tuple: "tuple",
    cst.StarredElement: "starred",
    cst.ListComp: "comprehension",
    cst.SetComp: "comprehension",
    cst.DictComp: "comprehension",
    cst.GeneratorExp: "comprehension",
    cst.BinaryOperation: "binary",
    cst.UnaryOperation: "unary",
    cst.Comparison: "comparison",
    cst.Assign: "assignment",
    cst.AnnAssign: "assignment",
    cst.AugAssign: "augmented",
    cst.Expr: "statement",
    cst.Return: "return",
    cst.FunctionDef: "function",
    cst.Lambda: "function",
}
_SHOWN = (cst.BaseExpression, cst.BaseSmallStatement, cst.BaseCompoundStatement)


def view_of(snippet: Snippet, held: Callable[[cst.CSTNode], Held]) -> dict[cst.CSTNode, Code]:
    """Return the code of each expression and statement, or nothing if libcst's positions are not the file's."""
    codes: dict[cst.CSTNode, Code] = {}

    def build(node: cst.CSTNode, role: Role, keyword: str, parent: Code | None) -> Code:
        span, parentheses = snippet.span(node), getattr(node, "lpar", ())
        if isinstance(node, cst.Tuple) and parentheses:
            opening, closing = snippet.span(node.lpar[0]), snippet.span(node.rpar[-1])
            span = replace(opening, end_line=closing.end_line, end_column=closing.end_column)
        kind, text = _KINDS.get(type(node), "other"), _text(snippet, span)
        code = codes[node] = Code(kind, role, span, text, bool(parentheses), _name(node), keyword, held(node), parent)
        code.children = [build(*part, code) for part in _parts(node)]
        return code

    for statement in snippet.statements():
        build(statement, "other", "", None)
    return codes if all(code.text == code.name for code in codes.values() if code.kind == "name") else {}


def _text(snippet: Snippet, span: Span) -> str:
    lines = list(snippet.lines[span.line - snippet.first_line : span.end_line - snippet.first_line + 1]) or [""]
    lines[-1] = lines[-1][: span.end_column - 1]
    lines[0] = lines[0][span.column - 1 :]
    return "\n".join(lines)


def _name(node: cst.CSTNode) -> str:
    if isinstance(node, cst.BinaryOperation | cst.UnaryOperation | cst.AugAssign):
        return cst.Module([]).code_for_node(type(node.operator)()).strip()
    return node.attr.value if isinstance(node, cst.Attribute) else node.value if isinstance(node, cst.Name) else ""


def _parts(node: cst.CSTNode) -> Iterator[tuple[cst.CSTNode, Role, str]]:
    if isinstance(node, cst.Call):
        yield node.func, "callee", ""
        for argument in node.args:
            yield argument.value, "argument", argument.keyword.value if argument.keyword else argument.star
    elif isinstance(node, cst.Attribute):
        yield node.value, "owner", ""
    else:
        for part in _shown_in(node):
            yield part, _role(node, part), ""


def _shown_in(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    for child in node.children:
        yield from [child] if isinstance(child, _SHOWN) else _shown_in(child)


def _role(parent: cst.CSTNode, part: cst.CSTNode) -> Role:
    match parent:
        case cst.Subscript():
            return "owner" if part is parent.value else "index"
        case cst.List() | cst.Tuple():
            return "item"
        case cst.BinaryOperation() | cst.UnaryOperation() | cst.Comparison():
            return "operand"
        case cst.AnnAssign() if part is parent.annotation.annotation:
            return "other"
        case cst.Assign() | cst.AnnAssign() | cst.AugAssign():
            return "value" if part is parent.value else "target"
        case cst.Expr() | cst.Return() | cst.StarredElement():
            return "value"
        case cst.Lambda(body=result) | cst.ListComp(elt=result) if part is result:
            return "value"
    return "other"
