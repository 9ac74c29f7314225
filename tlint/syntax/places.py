"""Where an IR node stands in its file. Positions are costly in libcst, so they are computed on request."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from tlint.sources.errors import SourceError
from tlint.vocabulary.findings import Span

if TYPE_CHECKING:
    import libcst
    from libcst.metadata import CodeRange

T = TypeVar("T")


class _Tree:
    def __init__(self, module: libcst.Module) -> None:
        self.module = module
        #: Those that have a place, by its number.
        self.nodes: list[libcst.CSTNode] = []

    @cached_property
    def ranges(self) -> Mapping[libcst.CSTNode, CodeRange]:
        from libcst.metadata import MetadataWrapper, PositionProvider

        class Wrapper(MetadataWrapper):
            def visit_batched(self, *_: object, **__: object) -> libcst.CSTNode:
                return self.module  # libcst would walk the whole tree once more, for no visitor.

        return Wrapper(self.module, unsafe_skip_copy=True).resolve(PositionProvider)


class Snippet:
    """Whole lines of a file that parse on their own."""

    def __init__(self, path: str, first_line: int, lines: Sequence[str]) -> None:
        self.path = path
        self.first_line = first_line
        self.lines = lines
        self._indented = bool(lines) and lines[0].lstrip("\f").startswith((" ", "\t")) and first_line > 1
        self._lower: Callable[[Snippet], object] | None = None

    @property
    def is_definition(self) -> bool:
        return self.lines[0].lstrip().startswith(("def ", "async ", "class ", "@"))

    def lowered(self, lower: Callable[[Snippet], T]) -> T:
        """Return its IR, and drop its tree. That is many times as large, and few are needed again."""
        result = lower(self)
        self._lower = lower
        vars(self).pop("tree", None)
        return result

    @cached_property
    def tree(self) -> _Tree:
        if not self._lower:
            return _Tree(self._parse())
        twin = Snippet(self.path, self.first_line, self.lines)
        self._lower(twin)  # It numbers the nodes as it did the first time.
        return twin.tree

    def place(self, node: libcst.CSTNode) -> Place:
        nodes = self.tree.nodes
        nodes.append(node)
        return Place(self, len(nodes) - 1)

    def _parse(self) -> libcst.Module:
        import libcst  # Slow to import, and a cached run parses nothing.

        text = "\n".join(["if 1:", *self.lines, ""] if self._indented else [*self.lines, ""])
        try:
            return libcst.parse_module(text)
        except libcst.ParserSyntaxError as error:
            raise SourceError(f"syntax error: {error.message}", self._file_line(error.raw_line)) from error
        except libcst.CSTValidationError as error:
            raise SourceError(f"cannot be parsed: {error}", self.first_line) from error

    def statements(self) -> Sequence[libcst.CSTNode]:
        import libcst

        if self._indented:
            return libcst.ensure_type(self.tree.module.body[0], libcst.If).body.body
        return self.tree.module.body

    def _file_line(self, line: int) -> int:
        return line + self.first_line - 1 - self._indented

    def span(self, node: libcst.CSTNode | None) -> Span:
        if node is None:
            return Span(self.path, self.first_line, 1, self.first_line, 1)
        found = self.tree.ranges[node]
        first, last = self._file_line(found.start.line), self._file_line(found.end.line)
        return Span(self.path, first, found.start.column + 1, last, found.end.column + 1)


class Place:
    """A node of a snippet. Places compare by identity, and each IR node has one."""

    __slots__ = ("number", "snippet")

    def __init__(self, snippet: Snippet, number: int | None = None) -> None:
        self.snippet = snippet
        #: `None` where libcst has not parsed it.
        self.number = number

    @property
    def node(self) -> libcst.CSTNode | None:
        return None if self.number is None else self.snippet.tree.nodes[self.number]

    @property
    def path(self) -> str:
        return self.snippet.path

    @property
    def span(self) -> Span:
        return self.snippet.span(self.node)

    @property
    def text(self) -> str:
        """Return its source on one line."""
        span, first = self.span, self.snippet.first_line
        lines = list(self.snippet.lines[span.line - first : span.end_line - first + 1])
        lines[-1] = lines[-1][: span.end_column - 1]
        return " ".join(" ".join(lines)[span.column - 1 :].split())
