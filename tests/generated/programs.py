"""A small program: how one is drawn, printed and made smaller."""

import random
from dataclasses import dataclass, replace
from textwrap import indent

from .grammar import BACKWARD, STATEMENTS, TRANSFORMS, WEIGHTS, Form, Transform

#: The transformed argument, a second argument, and a captured tensor.
GIVEN = ("x", "y", "w")

IMPORTS = """\
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch.func import functional_call, functionalize, grad, hessian, jacfwd, jacrev, jvp, vmap
"""


@dataclass(frozen=True)
class Statement:
    form: Form
    a: str
    b: str
    v: str
    #: `inline`, in a `helper` function, or in a `loop`.
    place: str = "inline"

    @property
    def defines(self):
        return "{v}" in self.form.code

    def text(self, reference):
        """Return its definitions at the top of the module, and its lines in the transformed function."""
        code = (reference and self.form.reference) or self.form.code
        if self.place == "helper":
            body = code.format(a="a", b="b", v="v") + ("\nreturn v" if self.defines else "")
            call = f"step_{self.v}({self.a}, {self.b})"
            return f"def step_{self.v}(a, b):\n{indent(body, '    ')}", f"{self.v} = {call}" if self.defines else call
        code = code.format(a=self.a, b=self.b, v=self.v)
        return "", f"for _ in range(2):\n{indent(code, '    ')}" if self.place == "loop" else code


@dataclass(frozen=True)
class Program:
    #: Innermost first.
    stack: tuple[Transform, ...]
    statements: tuple[Statement, ...]
    #: The vectors that the result is computed from, besides `x`.
    returned: tuple[str, ...]

    def function(self, reference=False):
        """Return the text that defines `f0`, the innermost function."""
        texts = [statement.text(reference) for statement in self.statements]
        result = f"return ({' + '.join(('x', *self.returned))}).sin().sum()"
        body = "\n".join(["w = W", *(lines for _, lines in texts), result])
        state = "W = torch.tensor([0.8, 0.35, 0.55])\nLINEAR = torch.nn.Linear(3, 3)\nlog = []"
        return "\n".join([state, *(top for top, _ in texts if top), f"def f0(x, y):\n{indent(body, '    ')}\n"])

    def driver(self, reference=False):
        """Return the text that transforms `f0` and sets `result`."""
        lines = [
            ((reference and transform.form.reference) or transform.form.code).format(f=f"f{level}", g=f"f{level + 1}")
            for level, transform in enumerate(self.stack)
        ]
        x, y = (f"torch.rand({'2, ' * sum(each.maps[index] for each in self.stack)}3)" for index in (0, 1))
        return "\n".join([*lines, "torch.manual_seed(1)", f"result = f{len(self.stack)}({x}, {y})\n"])

    def source(self):
        return IMPORTS + self.function() + self.driver()

    def smaller(self):
        """Yield programs that are simpler by one step."""
        for index in range(len(self.stack) if len(self.stack) > 1 else 0):
            yield replace(self, stack=_without(self.stack, index))
        for index, statement in enumerate(self.statements):
            for stand_in in dict.fromkeys((statement.a, statement.b, *GIVEN)):
                yield replace(self, statements=_without(self.statements, index))._renamed(statement.v, stand_in)
            if statement.place != "inline":
                yield self._with(index, replace(statement, place="inline"))
            if statement.defines and statement.form != _PLAINEST:
                yield self._with(index, replace(statement, form=_PLAINEST))
        for index in range(len(self.returned)):
            yield replace(self, returned=_without(self.returned, index))

    def _with(self, index, statement):
        return replace(self, statements=(*self.statements[:index], statement, *self.statements[index + 1 :]))

    def _renamed(self, old, new):
        def name(each):
            return new if each == old else each

        statements = tuple(replace(each, a=name(each.a), b=name(each.b)) for each in self.statements)
        return replace(self, statements=statements, returned=tuple(map(name, self.returned)))


_PLAINEST = STATEMENTS["pointwise"][0]


def _without(items, index):
    return items[:index] + items[index + 1 :]


def generate(seed):
    rng = random.Random(seed)
    names, statements = list(GIVEN), []

    def operand():
        # Later vectors are likelier, which makes chains.
        return rng.choices(names, [2, 1, 1, *range(4, len(names) + 1)])[0]

    for number in range(rng.randint(2, 7)):
        # Else most writes would go to `x`, which is a fault at once under a gradient.
        starts_gently = number == 0 and rng.random() < 0.6
        (family,) = ["pointwise"] if starts_gently else rng.choices(list(WEIGHTS), WEIGHTS.values())
        (place,) = rng.choices(["inline", "helper", "loop"], [7, 2, 1])
        statements.append(Statement(rng.choice(STATEMENTS[family]), operand(), operand(), f"v{number}", place))
        if statements[-1].defines:
            names.append(statements[-1].v)
    return Program(_stack(rng), tuple(statements), (names[-1], operand()))


def _stack(rng):
    while True:
        stack = rng.choices(TRANSFORMS, k=rng.choice([1, 1, 1, 2, 2, 3]))
        if rng.random() < 0.2:
            stack[-1] = BACKWARD
        if sum(each.name == "functionalize" for each in stack) > 1:
            continue  # torch fails an internal assert, whatever the function does.
        # Finite differences of a higher order are too rough, and those of a larger batch too slow.
        order = sum(each.order for each in stack)
        if order <= 2 and order + sum(any(each.maps) for each in stack) <= 3:
            return tuple(stack)
