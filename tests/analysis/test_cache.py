import json
import os
import random
import subprocess
import sys
from dataclasses import replace

import pytest

from tlint.analysis import interpret
from tlint.analysis.request import Request
from tlint.analysis.run import analyze
from tlint.vocabulary.rule import Conditions

SOUND, FAULTY = "def step(x):\n    return x * 2\n", "def step(x):\n    return x * x.sum().item()\n"
HOLDER = "import torch\n\n\ndef apply(function, x):\n    return torch.func.vmap(function)(x)\n"
#: What each file may hold. Several of them compete for one module's name.
VERSIONS = {
    "project/main.py": [
        "import torch\nfrom steps import step\ntorch.func.vmap(step)(torch.ones(2, 3))\n",
        "import torch\nfrom steps import step\nfrom holder import apply\napply(step, torch.ones(2, 3))\n",
        "import torch\nimport library\ntorch.func.grad(library.step)(torch.ones(()))\n",
    ],
    "project/holder.py": [HOLDER, "def apply(function, x):\n    return function(x)\n", "def apply(:\n"],
    "project/caller.py": [
        "from holder import apply\nfrom steps import step\n\n\ndef go(x):\n    return apply(step, x)\n"
    ],
    "project/steps.py": [SOUND, FAULTY, "from library import step\n", "\n\n" + FAULTY],
    "project/steps/__init__.py": [SOUND, "from .inner import *\n"],
    "project/steps/inner.py": [SOUND, FAULTY],
    "project/library.py": [SOUND],
    "site/library.py": [SOUND, FAULTY],
    "site/steps.py": [FAULTY],
}


def request_for(folder, **changes):
    files = tuple(sorted(str(path) for path in (folder / "project").rglob("*.py")))
    roots, sites = (str(folder / "project"),), (str(folder / "site"),)
    return replace(
        Request(files, files, roots, sites, Conditions((2, 13)), cache_folder=str(folder / "cache")), **changes
    )


def write(folder, name, text):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (0, 0))  # A change must show by content alone.


@pytest.fixture
def project(tmp_path):
    write(tmp_path, "project/main.py", VERSIONS["project/main.py"][0])
    write(tmp_path, "project/steps.py", FAULTY)
    return tmp_path


@pytest.fixture
def runs(monkeypatch):
    """The starts that the interpreter has run."""
    starts, original = [], interpret.interpret
    monkeypatch.setattr(interpret, "interpret", lambda *given: starts.append(given[1]) or original(*given))
    return starts


@pytest.mark.parametrize("seed", range(4))
def test_random_edits_never_leave_it_stale(project, seed):
    chance, counts = random.Random(seed), set()
    for _ in range(60):
        request = request_for(project)
        request = replace(request, files=request.files[: chance.choice([1, None, None])])
        outcome = analyze(request)
        assert outcome == analyze(replace(request, cache_folder=None))
        counts.add(bool(outcome.findings))
        name = chance.choice(list(VERSIONS))
        if chance.random() < 0.25:
            (project / name).unlink(missing_ok=True)
        else:
            write(project, name, chance.choice(VERSIONS[name]))
    assert counts == {True, False}


def test_only_what_depends_on_a_change_runs_again(project, runs):
    write(project, "project/other.py", "import torch\ntorch.func.vmap(torch.sin)(torch.ones(2))\n")
    first = analyze(request_for(project))
    runs.clear()
    assert analyze(request_for(project)) == first
    assert runs == []
    write(project, "project/steps.py", SOUND)
    assert analyze(request_for(project)).findings == ()
    assert [os.path.basename(start.path) for start in runs] == ["main.py"]


def test_the_torch_version_is_part_of_the_key(project):
    write(project, "project/steps.py", "def step(x):\n    return x.data\n")
    effects = [
        analyze(request_for(project, conditions=Conditions(torch))).findings[0].effect for torch in [(2, 13), (2, 0)]
    ]
    assert [effect.value for effect in effects] == ["error", "crash"]


def test_contents_win_over_the_disk_and_the_cache(project):
    assert analyze(request_for(project)).findings
    assert not analyze(request_for(project, contents={str(project / "project/steps.py"): SOUND.encode()})).findings


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-9], lambda old: old.replace(b"TL501", b"TL502")])
def test_a_damaged_cache_changes_nothing(project, damage):
    first = analyze(request_for(project))
    (stored,) = (project / "cache").glob("*.json")
    stored.write_bytes(damage(stored.read_bytes()))
    assert analyze(request_for(project)) == first


def test_a_cache_that_cannot_be_written_changes_nothing(project):
    (project / "cache").write_text("a file is in the way")
    assert len(analyze(request_for(project)).findings) == 1
    assert (project / "cache").read_text() == "a file is in the way"


def test_runs_at_once_agree(project):
    command = [sys.executable, "-m", "tlint", "check", "--torch-version", "2.13", "--output-format", "concise"]
    options = {"cwd": project / "project", "stdout": subprocess.PIPE}
    together = [subprocess.Popen(command, **options) for _ in range(3)]
    outputs = [process.communicate()[0] for process in together] + [subprocess.run(command, **options).stdout]
    assert len(set(outputs)) == 1
    assert b"TL501" in outputs[0]


def test_an_edited_plugin_is_a_change(project, runs, monkeypatch):
    write(project, "plugin.py", "old")
    monkeypatch.setattr(interpret, "_plugin_files", lambda: [str(project / "plugin.py")])
    for text, count in [("old", 1), ("old", 1), ("new", 2)]:
        write(project, "plugin.py", text)
        analyze(request_for(project))
        assert len(runs) == count


def test_it_is_json_that_git_ignores_and_that_does_not_pile_up(project):
    for minor in range(12):
        analyze(request_for(project, conditions=Conditions((2, minor))))
    stored = list((project / "cache").glob("*.json"))
    assert len(stored) == 8
    assert json.loads(stored[0].read_text().partition("\n")[2])
    assert (project / "cache/.gitignore").read_text() == "*\n"


def test_a_folder_of_the_users_keeps_all_that_is_theirs(project):
    names = [".gitignore", "tlint-baseline.json", *(f"results-{seed:024x}.json" for seed in range(10))]
    for name in names:
        write(project, f"cache/{name}", name)
    write(project, "bare/notes.txt", "")
    for minor in range(10):
        analyze(request_for(project, conditions=Conditions((2, minor))))
    assert [(project / "cache" / name).read_text() for name in names] == names
    assert len(os.listdir(project / "cache")) == len(names) + 8
    analyze(request_for(project, cache_folder=str(project / "bare")))
    assert not (project / "bare/.gitignore").exists()
