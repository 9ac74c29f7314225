"""Mutates programs and lints them, to find inputs on which the analyzer fails or hangs.

A long run: `python -m tests.analysis.fuzz --mutants 20000 --seed 1 [FOLDER...]`. A folder that holds a `main.py` is
mutated as one project, and any other file on its own.
"""

import argparse
import ast
import faulthandler
import functools
import random
import re
import warnings
from pathlib import Path

from tlint.analysis.request import Request, Target
from tlint.analysis.run import analyze
from tlint.vocabulary.rule import Conditions

TESTS = Path(__file__).parents[1]
FOLDERS = (TESTS / "cases" / "programs", TESTS / "analysis" / "programs")
TOKEN = re.compile(r"""[A-Za-z_]\w*|\d+\.?\d*|"[^"\n]*"|[-+*/%@<>=!&|]+""")
ARGUMENTS = re.compile(r"(?<=\()[^()\n]*(?=\))")
ODD_VALUES = (
    *("None", "()", "[]", "{}", "''", "0", "-1", "10**30", "1e400", "...", "b'a'", "True", "'a'", "-100", "[[]]"),
    *("missing", "torch", "object()", "(lambda: 0)", "torch.ones(())", "slice(None)", "type", "{1: 2}", "(None, 0)"),
    *(
        "*missing",
        "**missing",
        "(0 if missing else 'a')",
        "range(10**9)",
        "torch.nn.Linear",
        "(None if missing else [])",
    ),
)
SECONDS_UNTIL_HUNG = 60


@functools.cache
def projects(folders):
    """Return each project as its files' texts by path."""
    found = {}
    for path in sorted(path.absolute() for folder in folders for path in Path(folder).rglob("*.py")):
        root = next((parent for parent in path.parents[:3] if (parent / "main.py").exists()), path)
        found.setdefault(root, {})[str(path)] = path.read_text("utf-8")
    return list(found.values())


def mutate(text, draw):
    """Return the text with a few changes, each of which leaves it valid Python."""
    for _ in range(draw.choice((2, 5, 12))):
        changed = _change_line(text, draw) if draw.random() < 0.25 else _change_token(text, draw)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                ast.parse(changed)
        except SyntaxError:
            continue
        text = changed
    return text


def _change_token(text, draw):
    tokens = list(draw.choice((TOKEN, TOKEN, ARGUMENTS)).finditer(text))
    if not tokens:
        return text
    old = draw.choice(tokens)
    new = draw.choice((draw.choice(tokens)[0], draw.choice(ODD_VALUES), f"{old[0]}, {draw.choice(ODD_VALUES)}", ""))
    return text[: old.start()] + new + text[old.end() :]


def _change_line(text, draw):
    lines = text.split("\n")
    position = draw.randrange(len(lines))
    line = lines[position]
    other = line[: len(line) - len(line.lstrip())] + draw.choice(lines).lstrip()
    lines[position : position + 1] = draw.choice(([], [line, line], [other], [other, line]))
    return "\n".join(lines)


def faults(files, seed):
    """Lint a mutant of the project. Return the path that was changed, its text, and the analyzer's own errors."""
    draw = random.Random(seed)
    path = draw.choices(list(files), [len(text) + 1 for text in files.values()])[0]
    text, paths = mutate(files[path], draw), tuple(files)
    transforms = draw.choice((("vmap",), ("grad",), ("fullgraph",), ("vmap", "jacfwd")))
    assumed = (Target(transforms, "*", "*"),) if len(files) == 1 or draw.random() < 0.2 else ()
    root = str(min((Path(each).parent for each in paths), key=lambda folder: len(folder.parts)))
    request = Request(paths, paths, (root,), (), Conditions((2, 13), True), assumed, contents={path: text.encode()})
    return path, text, analyze(request).internal_errors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", default=FOLDERS)
    parser.add_argument("--mutants", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    found, failures = projects(tuple(options.folders)), 0
    for seed in range(options.seed, options.seed + options.mutants):
        faulthandler.dump_traceback_later(SECONDS_UNTIL_HUNG, exit=True)
        path, _, errors = faults(random.Random(seed).choice(found), seed)
        for error in errors:
            print(f"seed {seed}, a mutant of {path}: {error.path}:{error.line}: {error.note}", flush=True)
        failures += bool(errors)
    print(f"{failures} of {options.mutants} mutants met an internal error")
    return bool(failures)


if __name__ == "__main__":
    raise SystemExit(main())
