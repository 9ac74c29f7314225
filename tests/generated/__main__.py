"""Compare tlint with torch on many generated programs. Print each kind of disagreement once, made small.

An interrupted run prints what it has found so far.
"""

import argparse
import re
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from .comparison import compare, shrink
from .programs import generate


def cause(comparison):
    """Return what disagreements of one cause are likely to share: the message, and the statements that are left."""
    words = re.sub(r"`.*?`|[\d.]+", "", comparison.detail).split()[:6]
    return comparison.kind, *words, *sorted({statement.form.code for statement in comparison.program.statements})


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.generated", description=__doc__)
    parser.add_argument("--count", type=int, default=5000, help="how many programs to try")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first")
    options = parser.parse_args()

    kinds, groups = Counter(), defaultdict(list)
    with tempfile.TemporaryDirectory() as name, suppress(KeyboardInterrupt):
        folder = Path(name).resolve()
        for seed in range(options.first, options.first + options.count):
            comparison = compare(generate(seed), folder)
            kinds[comparison.kind] += 1
            if comparison.kind not in ("sound", "found", "unclear"):
                smallest = shrink(comparison, folder)
                groups[cause(smallest)].append((seed, smallest))
    for _, members in sorted(groups.items(), key=lambda group: (group[0][0], -len(group[1]))):
        seed, example = members[0]
        stacks = Counter(" of ".join(step.name for step in each.program.stack[::-1]) for _, each in members)
        print(f"# {len(members)} like seed {seed}, under {dict(stacks)}\n{example}")
    print(", ".join(f"{count} {kind}" for kind, count in kinds.most_common()))
    return int(kinds["false finding"] + kinds["internal error"] > 0)


if __name__ == "__main__":
    sys.exit(main())
