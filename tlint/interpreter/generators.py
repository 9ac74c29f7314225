"""Generators. One runs when it is first used, and hands each item to a loop's body as it makes it."""

from __future__ import annotations

from collections.abc import Callable

from tlint.machine.machine import Machine
from tlint.objects.sequences import append
from tlint.values.graph import Link
from tlint.values.heap import Changes
from tlint.values.kinds import (
    ITEMS,
    NONE,
    Call,
    Function,
    Items,
    Manager,
    Method,
    Pending,
    Receiver,
    Seq,
    Unknown,
    Value,
    as_int,
    is_none,
    pending_in,
)
from tlint.values.scopes import Exit, Frame
from tlint.values.signals import Abandoned, Raised
from tlint.values.trees import next_of_many

from .branching import silence

#: They use up their argument before anything else runs.
_DRAINING = frozenset({"list", "tuple", "set", "frozenset", "dict", "sum", "min", "max", "sorted", "reduce", "deque"})
#: They may never ask for a second item.
_STOPPING_EARLY = frozenset({"next", "takewhile"})
#: Their models leave a generator as it is, make another from it, or read it in step.
_LAZY = frozenset({"iter", "enumerate", "map", "starmap", "tqdm", "isinstance", "any", "all"})


def lazy(vm: Machine, produce: Callable[[Receiver], object], *holds: Value | Frame, is_own: bool) -> Seq:
    item = Unknown("an item of a generator")
    return vm.seq("iterator", Pending((), item, produce=produce, is_own=is_own, holds=holds))


def makes_one(callee: Value) -> bool:
    function = callee.function if isinstance(callee, Method) else callee
    return isinstance(function, Function) and function.code.is_generator


def within(vm: Machine, manager: Manager, generator: Value) -> Value:
    """Return the generator that a decorator such as `no_grad()` makes: the mode holds only while it runs."""
    if not (pending := pending_in(generator)):
        return generator

    def produce(receive: Receiver) -> None:
        modes = {"grad_enabled": vm.grad_enabled, "inference": vm.inference}

        def receive_outside(value: Value) -> None:
            with vm.setting(**modes):
                receive(value)

        def run_inside(entered: Value) -> Value:
            pending.produce(receive_outside)
            return NONE

        manager.around(run_inside)

    return lazy(vm, produce, *pending.holds, is_own=pending.is_own)


def maybe(vm: Machine, hand_over: Callable[[], None]) -> None:
    """Yield an item that stands for any number of them."""

    def arm() -> Value:
        hand_over()
        return NONE

    vm.either(arm, lambda: NONE)


def delegate(vm: Machine, source: Value, receive: Receiver) -> None:
    """Hand over each item of the source, as `yield from` does."""
    if isinstance(source, Seq) and (pending := pending_in(source)):
        _run(vm, source, pending, receive)
        return
    items = vm.iterate(source)
    for item in items.known:
        receive(item)
    if rest := items.rest:
        maybe(vm, lambda: receive(next_of_many(rest)))


def collect(vm: Machine, produce: Callable[[Receiver], object]) -> Seq:
    produced = vm.seq("iterator", ())
    produce(lambda value: append(vm, produced, value))
    return produced


def _run(vm: Machine, generator: Seq, pending: Pending, receive: Receiver) -> None:
    vm.heap.write(generator.state, ITEMS, Items((), pending.rest))  # It may refer to itself.
    with vm.setting(at=vm.at):
        pending.produce(receive)


def drain(vm: Machine, generator: Seq, *, is_ahead: bool = False, wanted: int | None = None) -> Items:
    """Run a generator to its end. `is_ahead` says that other code really runs between its items.

    No fault counts after the `wanted` items, which are all that is sure to be asked for.
    """
    if not (pending := pending_in(generator)):
        return generator.items
    produced, seen = vm.seq("iterator", ()), list[int]()

    def receive(value: Value) -> None:
        append(vm, produced, value)
        seen.append(len(vm.log.occurrences))
        vm.runs_ahead = vm.runs_ahead or is_ahead

    try:
        with vm.setting(runs_ahead=vm.runs_ahead):
            _run(vm, generator, pending, receive)
    except Raised:
        if not wanted or len(seen) < wanted:
            raise
    if wanted and len(seen) >= wanted:
        silence(vm, vm.log.occurrences[seen[wanted - 1] :], own_too=True)
    vm.heap.write(generator.state, ITEMS, produced.items)
    return produced.items


def drain_arguments(vm: Machine, callee: str, call: Call) -> None:
    """Run the generators that a modelled or an unknown function is given."""
    for argument in call.values if call.keywords or call.more or call.more_keywords else call.positional:
        if type(argument) is Seq and pending_in(argument) and (name := callee.rpartition(".")[2]) not in _LAZY:
            drain(vm, argument, is_ahead=name not in _DRAINING, wanted=_wanted(name, argument, call.values))


def _wanted(callee: str, generator: Value, arguments: list[Value]) -> int | None:
    if callee == "islice":
        stop = arguments[:3][-1]
        return None if is_none(stop) else as_int(stop) or 1
    if callee == "zip":  # It asks its arguments in order, until one has run out.
        position = arguments.index(generator)
        closed = ((n, each.items) for n, each in enumerate(arguments) if isinstance(each, Seq) and not each.items.rest)
        return min((len(items.known) + (position < n) for n, items in closed), default=None)
    return 1 if callee in _STOPPING_EARLY else None


def stream(vm: Machine, generator: Seq, pending: Pending, turn: Callable[[Value], Value]) -> Value:
    """Run a loop's turn at each `yield`. Return how the loop was left, if it surely was."""
    frame, depth = vm.frame, len(vm.arms)
    outside = {
        name: getattr(vm, name) for name in ("frame", "at", "statement", "trace", "catching", "handled", "allowance")
    }

    exits: list[tuple[Exit, Changes]] = []
    errors: list[Raised] = []

    def receive(value: Value) -> None:
        try:
            with vm.setting(**outside):
                result = turn(value)
        except Raised as raised:
            errors.append(raised)
            raise Abandoned from None
        if isinstance(result, Exit):
            # An arm that is not sure is rolled back, so its variables are put by.
            variables = frame.variables.items() if len(vm.arms) > depth else ()
            exits.append((result, {(id(frame.variables), key): (frame.variables, held) for key, held in variables}))
            raise Abandoned

    try:
        _run(vm, generator, pending, receive)
    except Raised as raised:
        if not exits:
            raise (errors[-1] if errors else raised) from None
        leaving, changes = exits.pop()
        vm.heap.apply(changes)
        return leaving
    finally:
        frame.departed += exits
    vm.heap.write(generator.state, ITEMS, Items())
    return NONE


def read_until(vm: Machine, source: Value, is_last: Callable[[Value], bool]) -> bool:
    """Read a generator in step, and say whether it was sure to come to an item that ends the reading."""
    pending = pending_in(source)
    assert pending
    assert isinstance(source, Seq)
    departed = len(vm.frame.departed)
    result = stream(vm, source, pending, lambda item: Exit("break", NONE) if is_last(item) else NONE)
    del vm.frame.departed[departed:]
    return isinstance(result, Exit)


def mapped(vm: Machine, source: Value, change: Callable[[Value], Value]) -> Seq:
    """Return a generator that changes each item of the source."""
    pending = pending_in(source)

    def produce(receive: Receiver) -> None:
        delegate(vm, source, lambda item: receive(change(item)))

    return lazy(vm, produce, source, is_own=pending.is_own if pending else True)


def link_from(vm: Machine, home: Frame) -> Link | None:
    """Return the trace for a generator expression, which may run far from the frame that made it."""
    return vm.trace if vm.frame is home else Link(vm.trace, vm.at, "runs a generator")
