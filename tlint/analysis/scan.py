"""What a text search tells of a file: where it may use a transform, and whether it is a script."""

from __future__ import annotations

import re
from collections.abc import Iterable

from tlint.sources.limits import STRING_OR_COMMENT

_DISTINCTIVE = "vmap|jacrev|jacfwd|grad_and_value|functionalize"
#: These count only when they come from torch.
_COMMON = "grad|vjp|jvp|hessian|linearize|jacobian|hvp|vhp|gradcheck|backward|compile|export|trace|trace_module"
_NEEDLES = (
    *("vmap", "jacrev", "jacfwd", "grad(", "hessian(", "vjp(", "jvp(", ".backward(", "compile"),
    *(
        "torch.func",
        "functorch",
        "autograd",
        "torch.export",
        "torch.jit",
        "from torch import",
        "import torch as",
    ),
)
_FROM_IMPORT = re.compile(r"from[ \t]+([\w.]+)[ \t]+import[ \t]*(\([^)]*\)|[^\n\\#]*(?:\\\n[^\n\\#]*)*)")
_IMPORT = re.compile(r"import(?<![\w.] import)[ \t]+([\w., \t]*)")
_ALIAS = re.compile(r"([\w.]+|\*)(?:\s+as\s+(\w+))?")
_NAMESPACES = ("torch", "func", "functorch", "autograd", "functional", "jit", "export")
_NOT_TORCH = ("jax", "numpy", "scipy", "autograd", "sympy", "re", "typing")
_STATEMENT_WITH_CALL = re.compile(r"^(?!def |class |async |import |from |@|__)\w[^\n(]*\(|^if __name__", re.MULTILINE)


def code_of(text: str) -> str:
    """Return the text without its strings and comments, on the same lines."""

    def blank(match: re.Match[str]) -> str:
        return "\n" * match[0].count("\n") if text[match.start() - 1] != "f" else match[0]

    return STRING_OR_COMMENT.sub(blank, text)


def lines_matching(pattern: re.Pattern[str], code: str) -> list[int]:
    lines, line, position = [], 1, 0
    for match in pattern.finditer(code):
        line += code.count("\n", position, match.start())
        position = match.start()
        lines.append(line)
    return lines


def transform_lines(text: str, wrappers: Iterable[str]) -> list[int]:
    """Return the lines that may name a transform. It errs towards yes, since the interpreter decides."""
    extra = [name for name in wrappers if name.split("*")[0] in text]
    if not extra and not any(needle in text for needle in _NEEDLES):
        return []
    bare, namespaces = _imported_names(text)
    words = "|".join([_DISTINCTIVE, *bare, *(name.replace("*", r"\w*").replace("?", r"\w") for name in extra)])
    if not extra and not bare and not _may_match(text, namespaces):
        return []
    pattern = rf"\b(?:(?:{words})\b|(?:{'|'.join(namespaces)})\.(?:{_COMMON})\b)|\.backward\(|dual_level\(|getattr\((?:torch\.)?(?:func|jit|export|functorch)\b|(?<!\bre)\.compile\("
    return lines_matching(re.compile(pattern), code_of(text))


def _may_match(text: str, namespaces: list[str]) -> bool:
    """Rule a file out by plain searches, which are many times faster than the pattern."""
    if any(word in text for word in (*_DISTINCTIVE.split("|"), ".backward(", "dual_level(")):
        return True
    if "getattr(" in text and re.search(r"getattr\((?:torch\.)?(?:func|jit|export)", text):
        return True
    if text.count(".compile") > text.count("re.compile("):
        return True
    return any(f"{name}." in text and re.search(rf"{name}\.(?:{_COMMON})\b", text) for name in namespaces)


def _imported_names(text: str) -> tuple[list[str], list[str]]:
    """Return the file's names for transforms, and for the modules that hold them."""
    bare, namespaces = [], list(_NAMESPACES)
    common = _COMMON.split("|")
    for module, name, alias in imports(text):
        if name == "*" and module.startswith(("torch.func", "functorch")):
            bare += common
        elif name.rpartition(".")[2] in _NAMESPACES and alias:
            namespaces.append(alias)
        if (
            module
            and module.partition(".")[0] not in _NOT_TORCH
            and (name in common or name in _DISTINCTIVE.split("|"))
        ):
            bare.append(alias or name)
    return bare, namespaces


def imports(text: str) -> list[tuple[str, str, str]]:
    """Return each import's module (empty for a plain `import`), name and alias."""
    statements = _FROM_IMPORT.findall(text) + [("", names) for names in _IMPORT.findall(text)]
    return [(module, name, alias) for module, names in statements for name, alias in _ALIAS.findall(names)]


def imported_words(text: str) -> list[str]:
    """Return every word of the imports, one of which names any module that the file imports."""
    return sorted({word for module, name, _ in imports(text) for word in f"{module}.{name}".split(".") if word})


def runs_code(text: str, *, in_package: bool) -> bool:
    """Say whether a file may be a script."""
    return "\nif __name__" in text if in_package else bool(_STATEMENT_WITH_CALL.search(text))
