"""Installed libraries are read on demand, and a fault in one is reported on the user's call."""

from pathlib import Path
from unittest import mock

import pytest

from tests.analysis.projects import analyze_folder, reported
from tlint.interpreter import imports
from tlint.machine.effort import Allowance, Effort

LOSSES = """
def smooth(x):
    return x * 2

def rough(x):
    return x * x.item()
"""
MAIN = """
import torch
import library
torch.vmap(lambda x: library.smooth(x))(torch.ones(2))
torch.vmap(lambda x: library.rough(x))(torch.ones(2))
"""
ON_THE_CALL = [("main.py", 4, "escape")]
EXPORTS = {
    "a re-export": "from .losses import rough, smooth",
    "a star import": "from library.losses import *",
    "a star import in a circle": "from .circle import *",
    "a promise to type checkers": "import typing\nif typing.TYPE_CHECKING:\n    from .losses import rough, smooth",
    "a fallback": "try:\n    from absent import *\nexcept ImportError:\n    from .losses import rough, smooth",
    "a choice": "import os\nif os.altsep:\n    from .losses import *\nelse:\n    from .losses import rough, smooth",
}


@pytest.mark.parametrize("export", EXPORTS)
def test_a_name_is_followed_to_its_definition(export, write, tmp_path):
    circle = "from . import *\nfrom .losses import *"
    write({"site/library/__init__.py": EXPORTS[export], "site/library/circle.py": circle})
    write({"site/library/losses.py": LOSSES, "main.py": MAIN})
    outcome = analyze_folder(tmp_path)
    assert reported(outcome) == ON_THE_CALL
    last = outcome.findings[0].trace[-1]
    assert (Path(last.path).name, last.line) == ("losses.py", 5)
    assert outcome.unchecked == ()


def test_an_import_behind_an_undecided_test_waits_until_it_is_used(write, tmp_path):
    package = "import os\nif os.altsep:\n    from .losses import rough, smooth\n    from .unused import other"
    write({"site/library/__init__.py": package, "site/library/losses.py": LOSSES, "main.py": MAIN})
    write({"site/library/unused.py": "def other(): ..."})
    with mock.patch.object(imports, "LazyNamespace", wraps=imports.LazyNamespace) as opening:
        assert reported(analyze_folder(tmp_path)) == ON_THE_CALL
    assert {Path(call.args[1].path).stem for call in opening.call_args_list} == {"main", "__init__", "losses"}


def test_a_lazy_package_is_not_searched_for_its_own_submodule(write, tmp_path):
    package = "import typing\nif typing.TYPE_CHECKING:\n    from .models import *\nelse:\n    from .lazy import install"
    main = "import torch\nfrom library import losses\ndef run(x):\n    torch.vmap(losses.rough)(x)"
    write({"library/__init__.py": package, "library/losses.py": LOSSES, "main.py": main})
    write({"library/models.py": "from .lazy import *", "library/lazy.py": "def install(): ..."})
    with mock.patch.object(imports, "LazyNamespace", wraps=imports.LazyNamespace) as opening:
        assert reported(analyze_folder(tmp_path)) == [("losses.py", 5, "escape")]
    assert {Path(call.args[1].path).stem for call in opening.call_args_list} == {"main", "__init__", "losses"}


def test_a_huge_package_opens_only_the_parts_that_write_a_name(write, tmp_path):
    parts = {f"library/part{n}/__init__.py": f"def other{n}(): ..." for n in range(120)}
    stars = "".join(f"from .part{n} import *\n" for n in range(120))
    main = "import torch\nimport library\ndef run(x):\n    torch.vmap(library.rough)(x)"
    write({**parts, "library/__init__.py": stars, "main.py": main, "library/part7/losses.py": "def other(): ..."})
    write({"library/part7/__init__.py": "from .losses import *"})
    cache = str(tmp_path / "cache")
    assert reported(analyze_folder(tmp_path, cache_folder=cache)) == []
    write({"library/part7/losses.py": LOSSES})
    with mock.patch.object(imports, "LazyNamespace", wraps=imports.LazyNamespace) as opening:
        assert reported(analyze_folder(tmp_path, cache_folder=cache)) == [("losses.py", 5, "escape")]
    assert {Path(call.args[1].path).parent.name for call in opening.call_args_list} == {
        tmp_path.name,
        "library",
        "part7",
    }


def write_huge_package(write, last_lines):
    stars = "".join(f"from .part{n} import *\n" for n in range(120))
    main = "import torch\nimport library\ndef run(x):\n    library.smooth(x)\n    torch.vmap(library.rough)(x)"
    write({f"library/part{n}/__init__.py": f"def other{n}(): ..." for n in range(120)})
    write({"library/__init__.py": stars + last_lines, "main.py": main})


def test_the_last_star_import_of_a_huge_package_wins(write, tmp_path):
    write_huge_package(write, "from .late import *")
    write({"library/part3/__init__.py": LOSSES.replace("smooth", "unused"), "library/late.py": "smooth = rough = abs"})
    assert reported(analyze_folder(tmp_path)) == []


def test_a_member_of_a_huge_package_may_pass_on_names_from_outside(write, tmp_path):
    write_huge_package(write, "")
    write({"library/part3/__init__.py": "from losses import *", "losses.py": LOSSES})
    assert reported(analyze_folder(tmp_path)) == [("losses.py", 5, "escape")]


def test_a_new_file_in_a_huge_package_is_seen_despite_the_cache(write, tmp_path):
    write_huge_package(write, "")
    write({"library/part3/__init__.py": "from .losses import *"})
    cache = str(tmp_path / "cache")
    assert reported(analyze_folder(tmp_path, cache_folder=cache)) == []
    write({"library/part3/losses.py": LOSSES})
    assert reported(analyze_folder(tmp_path, cache_folder=cache)) == [("losses.py", 5, "escape")]


def test_the_project_comes_before_the_environment(write, tmp_path):
    write({"site/library.py": LOSSES, "library.py": "def smooth(x): return x\nrough = smooth", "main.py": MAIN})
    assert reported(analyze_folder(tmp_path)) == []


def test_two_folders_may_each_hold_a_module_of_one_name(write, tmp_path):
    write({"a/library.py": LOSSES, "a/main.py": MAIN, "b/library.py": "rough = smooth = abs", "b/main.py": MAIN})
    outcome = analyze_folder(tmp_path)
    assert reported(outcome) == [("library.py", 5, "escape")]
    assert {Path(step.path).parent.name for step in outcome.findings[0].trace} == {"a"}


def test_a_namespace_package_spans_the_project_and_the_environment(write, tmp_path):
    main = MAIN.replace("import library", "from space import library")
    write({"space/own.py": "", "site/space/library.py": LOSSES, "main.py": main})
    assert reported(analyze_folder(tmp_path)) == ON_THE_CALL


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"site/library.py": "def rough(:"},
        {"site/library.py": b"\xff\xfe\x00"},
        {"site/library.py": "from other import rough, smooth", "site/other.py": "from library import rough, smooth"},
    ],
    ids=["absent", "a syntax error", "undecodable", "imported in a circle"],
)
def test_a_library_that_cannot_be_followed_is_listed(files, write, tmp_path):
    write({**files, "main.py": MAIN})
    outcome = analyze_folder(tmp_path)
    assert reported(outcome) == []
    assert [step.line for step in outcome.unchecked] == [3, 4]


def test_a_branch_that_the_caller_may_not_take_is_not_reported(write, tmp_path):
    library = """
        import os

        def smooth(x):
            if os.getenv("DEBUG"):
                x.item()
            if not os.getenv("TRACE"):
                return x
            return x * x.item()

        def rough(x):
            if os.getenv("DEBUG"):
                x = x + 1
            return x * x.item()
    """
    write({"site/library.py": library, "main.py": MAIN})
    assert reported(analyze_folder(tmp_path)) == ON_THE_CALL


REGISTRIES = {
    "a dict": """
        TABLE = {}

        def register(function):
            TABLE[function.__name__] = function
            return function

        def find(name):
            return TABLE[name]
    """,
    "an object": """
        class Registry:
            def __init__(self):
                self.table = {}

            def __call__(self, function):
                self.table[function.__name__] = function
                return function

        register = Registry()

        def find(name):
            return register.table[name]
    """,
}


@pytest.mark.parametrize("kind", REGISTRIES)
def test_a_registry_is_filled_by_the_modules_of_its_package(kind, write, tmp_path):
    write(
        {
            "site/library/__init__.py": "import os\nfrom .registry import find\nfrom . import losses",
            "site/library/registry.py": REGISTRIES[kind],
            "site/library/losses.py": "from .registry import register\n" + LOSSES.replace("def ", "@register\ndef "),
            "main.py": MAIN.replace("library.smooth", "library.find('smooth')").replace(".rough", ".find('rough')"),
        }
    )
    outcome = analyze_folder(tmp_path)
    assert reported(outcome) == ON_THE_CALL
    assert outcome.unchecked == ()


@pytest.mark.parametrize(
    ("installed", "findings"),
    [(["torch"], [("main.py", 6, "escape")]), (["torch", "fast"], []), ([], [])],
    ids=["absent", "installed", "another environment"],
)
def test_the_fallback_for_an_optional_package_runs_where_that_is_absent(installed, findings, write, tmp_path):
    main = """
        import torch
        try:
            from fast import scale
        except ImportError:
            def scale(x):
                return x * x.item()
        torch.vmap(scale)(torch.ones(2))
    """
    write({"main.py": main, **{f"site/{name}/__init__.py": "scale = abs" for name in installed}})
    assert reported(analyze_folder(tmp_path)) == findings


@pytest.mark.parametrize("ending", ["raise", "raise SystemExit(1)", "exit(1)"])
def test_an_absent_package_that_the_program_cannot_do_without_hides_no_later_import(ending, write, tmp_path):
    main = f"""
        try:
            import absent
            import torch
        except ImportError:
            {ending}
        torch.vmap(lambda x: x * x.item())(torch.ones(2))
    """
    write({"main.py": main, "site/torch/__init__.py": ""})
    assert reported(analyze_folder(tmp_path)) == [("main.py", 6, "escape")]


COSTLY = "".join(f"def f{n}(k):\n    f{n + 1}(2 * k), f{n + 1}(2 * k + 1)\n" for n in range(40))


@pytest.mark.parametrize(
    "body", ["f0(1)", "if x.dim() < 9:\n        raise ValueError\n    x += 1"], ids=["costly", "raises"]
)
def test_a_library_call_is_given_up_alone(body, write, tmp_path, monkeypatch):
    monkeypatch.setattr(Effort, "allowance", lambda self: Allowance(500))
    main = """
        import torch, heavy
        w = torch.ones(2, requires_grad=True)
        y = heavy.smooth(w)
        (y * y.sum().item()).sum().backward()
    """
    write({"main.py": main, "site/heavy.py": f"{COSTLY}def smooth(x):\n    {body}\n    return x\n"})
    outcome = analyze_folder(tmp_path)
    assert reported(outcome) == [("main.py", 4, "escape")]
    assert [(step.line, "`smooth`, which" in step.note) for step in outcome.unchecked] == [(3, True)]


def test_a_finding_names_the_setting_that_it_needs(write, tmp_path):
    main = """
        import os, torch
        def loss(w):
            if not os.environ.get("EXACT"):
                return w.sum() * w.sum().item()
            return w.sum()
        torch.func.grad(loss)(torch.ones(2))
    """
    write({"main.py": main})
    (finding,) = analyze_folder(tmp_path).findings
    assert (3, 'only when `not os.environ.get("EXACT")` is true') in [(s.line, s.note) for s in finding.trace]


def test_only_a_whole_package_is_named_as_missing(write, tmp_path):
    main = """
        import torch, absent, present.compiled
        from .nowhere import gone
        torch.vmap(lambda x: gone(absent.f(present.compiled.g(x))))(torch.ones(2))
    """
    write({"main.py": main, "site/present/__init__.py": ""})
    assert [step.note for step in analyze_folder(tmp_path).missing_packages] == ["absent"]
