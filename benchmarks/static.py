"""Print the speed of `tlint check` as ratios to its peers in the same run.

    pip install --no-deps --no-compile --target CORPUS -r benchmarks/corpus.txt
    python benchmarks/static.py CORPUS [--rounds N]

Times are of the wall clock. A command and its peer take turns, and each keeps its fastest round. The exit status is 1
if a target is missed. It needs the extra `benchmark`, and a system with `wait4`.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sys.executable).parent
CHECK = (str(BIN / "tlint"), "check", "--torch-version", "2.13")
PYFLAKES = (str(BIN / "pyflakes"),)
RUFF = (str(BIN / "ruff"), "check", "--quiet", "--no-cache", "--select", "ALL", "--statistics")
CHANGED_FILE = "torchrl/objectives/sac.py"
MOST_MEGABYTES = 1000
Command = tuple[str, ...]


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


@dataclass(frozen=True)
class Row:
    work: str
    figure: str
    #: `None` where there is no target.
    is_met: bool | None


def run(command: Command, folder: Path) -> Cost:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        sys.exit(f"{' '.join(command)} exited with {process.returncode}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def race(commands: list[Command], folder: Path, rounds: int, before: Callable[[], object] = lambda: None) -> list[Cost]:
    laps = []
    for _ in range(rounds):
        before()
        laps.append([run(command, folder) for command in commands])
    return [min(costs, key=lambda cost: cost.seconds) for costs in zip(*laps, strict=True)]


def faster(work: str, cost: Cost, peer: Cost, target: float | None) -> Row:
    ratio = peer.seconds / cost.seconds
    figure = f"{ratio:.1f}x as fast as pyflakes ({cost.seconds:.2f} s, {cost.megabytes:.0f} MB)"
    return Row(work, figure, None if target is None else ratio >= target and cost.megabytes < MOST_MEGABYTES)


def package_rows(corpus: Path, work: Path, rounds: int) -> Iterator[Row]:
    for name in ("timm", "kornia", "torchrl", "tensordict", "transformers"):
        shutil.copytree(corpus / name, work / name)
    run((*CHECK, "timm"), work)
    commands = [(*PYFLAKES, "timm"), (*CHECK, "--no-cache", "timm"), (*CHECK, "timm"), (*RUFF, "timm")]
    pyflakes, cold, warm, ruff = race(commands, work, rounds)
    yield faster("timm, cold", cold, pyflakes, 4)
    yield faster("timm, cached", warm, pyflakes, 12)
    yield faster("timm, by ruff with all rules", ruff, pyflakes, None)
    for name in ("kornia", "torchrl", "transformers"):
        pyflakes, cold = race(
            [(*PYFLAKES, name), (*CHECK, "--no-cache", name)], work, 1 if name == "transformers" else rounds
        )
        yield faster(f"{name}, cold", cold, pyflakes, 2)
    yield changed_file_row(work, rounds)


def changed_file_row(work: Path, rounds: int) -> Row:
    project = work / "project"
    shutil.copytree(work / "torchrl", project / "torchrl")
    (project / "pyproject.toml").touch()
    run(CHECK, project)

    def change() -> None:
        with open(project / CHANGED_FILE, "a") as file:
            file.write("# changed\n")

    libcst, hook = race([(sys.executable, "-c", "import libcst"), (*CHECK, CHANGED_FILE)], project, rounds, change)
    ratio = hook.seconds / libcst.seconds
    return Row(
        "one changed file in torchrl, cached",
        f"{ratio:.1f}x the time of `import libcst` ({hook.seconds:.2f} s)",
        ratio <= 2,
    )


def generate(folder: Path, *, files: int, depth: int, entries: int) -> None:
    """Write modules that each transform a chain of calls. Every link calls the next one twice."""
    folder.mkdir()
    for number in range(files):
        links = [f"def link{n}(x):\n    return link{n + 1}(x.sin()) + link{n + 1}(x * 2)\n" for n in range(depth)]
        last = f"def link{depth}(x):\n    return x * x.sum().item()\n"
        sites = [f"def entry{n}(x):\n    return torch.func.vmap(link0)(x)\n" for n in range(entries)]
        (folder / f"module{number}.py").write_text("\n\n".join(["import torch\n", *links, last, *sites]))


def growth_rows(work: Path, rounds: int) -> Iterator[Row]:
    base = {"files": 5, "depth": 10, "entries": 2}
    generate(work / "base", **base)
    for name, size in base.items():
        generate(work / name, **{**base, name: size * 10})
        small, large = race([(*CHECK, "--no-cache", "base"), (*CHECK, "--no-cache", name)], work, rounds)
        slower, larger = large.seconds / small.seconds, large.megabytes / small.megabytes
        yield Row(
            f"ten times the {name}", f"{slower:.1f}x the time, {larger:.1f}x the memory", max(slower, larger) <= 12
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        for rows in (package_rows(options.corpus, work, options.rounds), growth_rows(work, options.rounds)):
            for row in rows:
                print(f"{row.work:38} {row.figure}{'  MISSED' if row.is_met is False else ''}", flush=True)
                missed = missed or row.is_met is False
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
