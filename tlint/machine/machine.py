"""The state of one run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from tlint.program.modules import Finder
from tlint.sources.errors import SourceError
from tlint.syntax import ir
from tlint.syntax.places import Place, Snippet
from tlint.values.graph import Link, Moment, Node, Occurrence, now
from tlint.values.heap import Heap, Store, UnsureSlots
from tlint.values.join import Fork, Join
from tlint.values.kinds import (
    ITEMS,
    NO_LEVELS,
    NONE,
    Builtin,
    Call,
    Class,
    Dict,
    Function,
    Items,
    Module,
    Seq,
    Unknown,
    Value,
)
from tlint.values.paths import Arms, Why
from tlint.values.scopes import Frame
from tlint.values.signals import OutOfSteps, Raised
from tlint.values.tensors import Tensor
from tlint.values.trees import map_leaves
from tlint.values.varying import Recording
from tlint.vocabulary.events import Event
from tlint.vocabulary.findings import Step
from tlint.vocabulary.rule import Conditions
from tlint.vocabulary.transforms import Level, Mode, Stack

from .effort import Allowance, BranchBudget, Effort
from .history import History
from .learning import Learning
from .log import Log
from .operations import Operations
from .premises import Premises

#: A call may change these for good, so they go through the journal.
_MODES = frozenset({"grad_enabled", "inference", "fuses_attention", "dynamo"})
_AT_IMPORT: dict[str, object] = {
    **{"grad_enabled": True, "inference": False, "catching": False, "initialising": False, "runs_ahead": False},
    **{"open_loops": 0, "statement": None, "trace": None, "arms": (), "handled": frozenset()},
}


class Watcher(Protocol):
    """Looks on at a run."""

    def evaluated(self, vm: Machine, expr: ir.Expr, value: Value) -> None: ...

    def wrote(self, vm: Machine, target: Tensor) -> None: ...


@dataclass(slots=True, eq=False)
class Context:
    """One function with arguments of one kind."""

    runs: int = 0
    active: int = 0
    #: What stands for further runs: the last result, the weights behind it, and whether gradients were touched.
    summary: tuple[Value, Node | None, bool] | None = None


class Machine(Operations):
    def __init__(self, finder: Finder, conditions: Conditions, effort: Effort, branches: BranchBudget) -> None:
        self.finder = finder
        self.log = Log(conditions)
        #: Set in the second run that fixes need.
        self.watcher: Watcher | None = None
        self.heap = Heap()
        self.history = History()
        self.learning = Learning()
        self.effort = effort
        self.branches = branches
        self.time = 0
        self._local_writes = 0
        self.at = Place(Snippet("", 1, ()))
        self.statement: ir.Stmt | None = None
        self.stack: Stack = ()
        self.frame = Frame(self.new_store(), None)
        self.trace: Link | None = None
        #: A further step for the traces of events, such as where the running layer was built.
        self.origin: tuple[Place, str] | None = None
        self.arms: Arms = ()
        self.grad_enabled = True
        self.inference = False
        #: The running `no_grad` block, if it began within forward mode.
        self.no_grad: Occurrence | None = None
        #: Nothing has chosen another kernel for attention than the default.
        self.fuses_attention = True
        #: What is sure to be set: an `eager` stance, `disable` in Dynamo's config, and `errors` for graph breaks.
        self.dynamo: frozenset[str] = frozenset()
        #: What `set_default_dtype` was last given.
        self.default_dtype: Value = NONE
        #: A handler around the running code catches torch's errors.
        self.catching = False
        #: The last names of the exception classes that the handlers around the running code name.
        self.handled: frozenset[str] = frozenset()
        self.unsure = UnsureSlots()
        #: A module's `__init__` is running, so copies of weights are initialisation.
        self.initialising = False
        self.judges_misuse = True
        #: The reads of numbers that a check has bounded, and the tracers for which one may have bounded a length.
        self.promised: frozenset[Node | Level] = frozenset()
        self.open_loops = 0
        #: The innermost `for` reads a source of unknown length, such as a loader, and does not count or name its turns.
        self.reads_batches = False
        #: A generator makes items before they are asked for, so the order of its saves and writes is unknown.
        self.runs_ahead = False
        #: The numbers, read from tensors, that branches have depended on. A tracer fixes those choices.
        self.decided_by: list[Node] = []
        self.open_recording: Recording | None = None
        self.premises = Premises()
        #: Set while a library's code runs.
        self.allowance: Allowance | None = None
        #: The kinds of library call that were given up as too costly.
        self.given_up: set[Hashable] = set()
        self.forks: dict[Value, Fork] = {}
        #: For each question, the joined facts: holder, name, the join, and the fact on the answers no and yes.
        self.forked_facts: dict[Hashable, list[tuple[object, str, object, tuple[object, object]]]] = {}
        #: What is known of unknown values, by the value and a key: their attributes, their items, their weights.
        self.parts = self.new_store()
        self.modules: dict[str, Module] = {}
        self.modelled_classes: dict[str, Class] = {}
        #: How many more lines of the user's imported modules may run in order, as Python runs them.
        self.eager_lines = 0
        self.contexts: dict[Hashable, Context] = defaultdict(Context)
        self.active: dict[Hashable, int] = defaultdict(int)
        #: The user's lambdas, and functions inside others or under an `if`, that were made outside any transform.
        self.closures: dict[ir.Function, Function] = {}
        #: The transformed functions that nothing has called yet.
        self.uncalled: dict[Builtin, Place] = {}
        #: Given a function's or a class's module and name, the wrapper that config declares it to be.
        self.declared_wrapper: Callable[[str, str], Value | None] = lambda module, name: None

    @property
    def recording(self) -> Recording | None:
        """What the innermost tracer is recording, unless the running function is hidden from it."""
        recording = self.open_recording
        return recording if recording and recording.level in self.stack else None

    def step(self) -> None:
        is_stub = self.arms and self.allowance and self.finder.is_stub(self.at.path)  # Its steps are few, and sure.
        self.effort.step(self.branches, 0 if is_stub else len(self.arms), self.allowance)

    def branches_for(self, level: Level) -> BranchBudget:
        """Return the budget for a call of a transform. Little goes wrong under a `compile` that may break."""
        if self.stack:
            return self.branches
        is_lenient = level.mode is Mode.COMPILE and not level.fullgraph
        self.log.saw_strict_transform = self.log.saw_strict_transform or not is_lenient
        return BranchBudget(self.effort.per_transform // (10 if is_lenient else 1), len(self.arms))

    def tick(self) -> int:
        self.time += 1
        return self.time

    def moment(self) -> Moment:
        return Moment(self.at, self.trace, self.arms, now())

    def is_own(self, place: Place) -> bool:
        return place.snippet.path in self.finder.program.own

    def new_store(self) -> Store:
        return self.heap.new_store(self.stack)

    def write(self, store: Store, key: Hashable, value: Value, added: Value | None = None) -> None:
        """Change a slot. `added` is what is new in it, when that is not the whole value."""
        if self.stack and store.stack != self.stack:
            self.note_store(store, added or value)
        if self.history.last_pass_at:
            self.note_change(store, key, value, added)
        self._local_writes += store is self.frame.variables
        self.heap.write(store, key, value)

    @property
    def side_effects(self) -> int:
        """How many writes so far may have outlived their function."""
        return self.heap.writes - self._local_writes

    def seq(self, kind: str, content: Items | Iterable[Value], rest: Value | None = None) -> Seq:
        state = self.new_store()
        state[ITEMS] = content if isinstance(content, Items) else Items(tuple(content), rest)
        return Seq(kind, state)

    def pair(self, first: Value, second: Value) -> Seq:
        return self.seq("tuple", (first, second))

    def mapping(self, entries: Mapping[Any, Value]) -> Dict:
        state = self.new_store()
        state.update(entries)
        return Dict(state)

    def join(self, values: Iterable[Value]) -> Value:
        return Join(self.heap, why=Why.SIZE).all(values) or Unknown("an item of an empty container")

    def map_leaves(self, value: Value, change: Callable[[Value], Value]) -> Value:
        return map_leaves(self.heap, self.stack, value, change)

    def invoke(self, callee: Value, *arguments: Value) -> Value:
        return self.call(callee, Call(list(arguments)))

    def emit(self, event: Event, concerns: frozenset[Level] = NO_LEVELS) -> Occurrence:
        recording, judged = self.open_recording, len(self.log.judgements)
        if recording and recording.has_abandoned(self.trace, self.arms):
            event = replace(event, stack=tuple(level for level in event.stack if level is not recording.level))
        if "errors" in self.dynamo:
            event = replace(event, breaks_raise=True)
        occurrence = Occurrence(event, self.at, self.trace, concerns, self.origin, self.catching, self.arms)
        self.log.occurrences.append(occurrence)
        if event.stack:
            self.log.judge(occurrence, event)
        if recording and recording.unresumable and any(each.is_break for each in self.log.judgements[judged:]):
            recording.note_break(self.arms)
        return occurrence

    def own_place(self) -> Place:
        """Return the user's last line that leads to the running code."""
        at, link = self.at, self.trace
        while link and not self.is_own(at):
            at, link = link.at, link.parent
        return at

    def note_missing(self, name: str, at: Place) -> None:
        """Name the package behind a dotted name, unless it is there and only lacks that part."""
        package = name.partition(".")[0]
        if package and package not in self.log.missing and not self.finder.top_level(package):
            self.log.missing[package] = at

    def unchecked(self, reason: str, at: Place | None = None) -> None:
        """List something that was not followed. The transform sites around it are then checked only in part."""
        self.log.unchecked.setdefault(at or self.own_place(), reason)
        link = self.trace
        while link:
            if link.level:
                self.log.partly_checked.setdefault(link.at, reason)
            link = link.parent

    def setting(self, **changes: object) -> AbstractContextManager[None]:
        return _Setting(self, changes)

    @contextmanager
    def unresumable(self) -> Iterator[None]:
        """After a break in here, Dynamo leaves the function to Python, and compiles only what that calls."""
        calls = self.open_recording.unresumable if self.open_recording else []
        calls.append(self.trace)
        try:
            yield
        finally:
            calls.pop()

    def isolated(self, frame: Frame) -> AbstractContextManager[None]:
        """Run a module's or a class's statement as it ran at import: outside every transform and branch."""
        changes = {**_AT_IMPORT, "frame": frame, "at": self.at, "stack": frame.variables.stack}
        if frame.namespace and frame.namespace.runs_in_order:
            del changes["grad_enabled"]  # `set_grad_enabled(False)` lasts.
        return _Setting(self, changes, frame.variables.born)

    @contextmanager
    def guarded(self, path: str, line: int) -> Iterator[None]:
        """Let a statement that cannot be parsed, or a fault of ours in it, cost that statement alone."""
        try:
            yield
        except (Raised, OutOfSteps):
            raise
        except SourceError as error:
            self.finder.program.source(path).error = error
        except Exception as error:
            self.fault(path, line, error)

    def fault(self, path: str, line: int, error: Exception) -> None:
        if isinstance(error, RecursionError):
            self.unchecked("the code is nested too deeply to follow")
        else:
            self.log.internal_errors.append(Step(path, line, f"{type(error).__name__}: {error}"))


class _Setting:
    """Changes some of the machine's state for the length of a block. `contextmanager` costs thrice as much."""

    __slots__ = ("_changes", "_epoch", "_vm")

    def __init__(self, vm: Machine, changes: dict[str, object], epoch: int | None = None) -> None:
        self._vm, self._changes, self._epoch = vm, changes, epoch

    def __enter__(self) -> None:
        self._swap_epoch()
        self._swap_state()

    def __exit__(self, *exception: object) -> None:
        self._swap_state()
        self._swap_epoch()

    def _swap_epoch(self) -> None:
        if self._epoch is not None:
            self._vm.heap.epoch, self._epoch = self._epoch, self._vm.heap.epoch

    def _swap_state(self) -> None:
        state, changes = vars(self._vm), self._changes
        self._changes = {name: state[name] for name in changes}
        for name in _MODES:
            if name in changes and changes[name] is not state[name]:
                self._vm.heap.set(self._vm, **{name: changes[name]})
        state.update(changes)
