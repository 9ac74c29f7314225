"""What is not known, and what a path through the program has assumed about it."""

from __future__ import annotations

from collections.abc import Hashable
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple


class Why(IntEnum):
    """Why a value is not known. A value that is computed from two has the later reason."""

    #: It depends on the values of tensors.
    DATA = 0
    #: It is a size, a count or the like, which the analysis does not keep.
    SIZE = 1
    #: It comes from a parameter of the function where the run began.
    CALLER = 2
    #: It comes from a config file, an option or the environment.
    SETTING = 3
    #: It comes from something that could not be followed.
    UNFOLLOWED = 4
    #: It is a module's training mode, which an unseen owner may have set, or whether a joined tensor has a gradient.
    MODE = 5


class Arm(NamedTuple):
    """An answer to a question that the source leaves open. Two tests of one unknown ask equal questions."""

    question: Hashable
    answer: bool

    @property
    def other(self) -> Arm:
        return Arm(self.question, not self.answer)


#: The arms that lead to some point, outermost first.
Arms = tuple[Arm, ...]


class Both(NamedTuple):
    """The question of an `and`."""

    first: Arm
    second: Arm


class Equals(NamedTuple):
    """The question whether an unknown is a certain constant."""

    subject: Hashable
    constant: Hashable


@lru_cache(maxsize=256)
def answers(arms: Arms) -> dict[Hashable, bool]:
    found: dict[Hashable, bool] = {}
    pending = list(arms)
    while pending:
        question, found[question] = pending.pop()
        if isinstance(question, Both) and found[question]:
            pending += question.first, question.second
    return found


def holds(arm: Arm, arms: Arms) -> bool | None:
    """Say whether a path has taken the arm, or ruled it out."""
    known, question = answers(arms), arm.question
    if question in known:
        return known[question] == arm.answer
    if isinstance(question, Equals):
        for each, answer in known.items():
            if answer and type(each) is Equals and each.subject is question.subject:
                return not arm.answer
    return None


def are_compatible(some: Arms, others: Arms) -> bool:
    """Say whether one path may take them all."""
    return not (some and others and any(holds(Arm(*each), others) is False for each in answers(some).items()))
