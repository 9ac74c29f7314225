import os
import sys
from pathlib import Path

import pytest

from tlint.errors import TlintError
from tlint.sources.environment import find_environment

SITE = "lib/python3.12/site-packages"


@pytest.fixture(autouse=True)
def no_python_path(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


def venv(name, torch=None, config="home = /nowhere/bin"):
    files = {f"{name}/pyvenv.cfg": config, f"{name}/bin/python": "", f"{name}/{SITE}/README": ""}
    return files | ({f"{name}/{SITE}/torch/version.py": f"__version__ = '{torch}+cu121'"} if torch else {})


def found(python=None):
    return find_environment(os.getcwd(), python)


def test_first_environment_with_torch_wins(write, monkeypatch):
    write(venv("active", "2.1.0") | venv("conda", "2.2.0") | venv(".venv", "2.3.1") | venv("named", "2.10.0a0"))
    assert found().torch == (2, 3)
    monkeypatch.setenv("CONDA_PREFIX", "conda")
    assert found().torch == (2, 2)
    monkeypatch.setenv("VIRTUAL_ENV", "active")
    assert found().torch == (2, 1)
    assert found("named").torch == found("named/bin/python").torch == (2, 10)


def test_pre_commits_own_environment_is_passed_over(write, monkeypatch):
    write(venv("hook") | venv(".venv", "2.4.1"))
    monkeypatch.setenv("VIRTUAL_ENV", "hook")
    assert found().site_paths == (os.path.abspath(f".venv/{SITE}"),)


def test_tlints_own_environment_comes_last(write):
    write(venv(".venv"))
    assert found().torch == found(sys.executable).torch == (2, 13)
    assert found(".venv").torch is None


def test_path_files_are_read_and_not_run(write, tmp_path):
    write(venv("env") | {"extra/torch-2.8.0.dist-info/METADATA": "", "plain/a.py": "", "repo/pkg/__init__.py": ""})
    write(
        {
            f"env/{SITE}/a.pth": f"# comment\n{tmp_path}/plain\n{tmp_path}/gone\nimport os; os.mkdir('ran')\n",
            f"env/{SITE}/b.pth": f"import site; site.addsitedir('{tmp_path}/extra')",
            f"env/{SITE}/c.pth": "import __editable___pkg_1_finder; __editable___pkg_1_finder.install()",
            f"env/{SITE}/__editable___pkg_1_finder.py": f"MAPPING = {{'pkg': '{tmp_path}/repo/pkg', 'x': '/usr/y'}}",
            "extra/back.pth": f"import site; site.addsitedir('{tmp_path}/env/{SITE}')",
        }
    )
    environment = found("env/bin/python")
    assert [os.path.relpath(path) for path in environment.site_paths] == [f"env/{SITE}", "plain", "extra", "repo"]
    assert environment.torch == (2, 8)
    assert not Path("ran").exists()


@pytest.mark.parametrize(("shares", "torch"), [("true", (2, 5)), ("false", None)])
def test_base_libraries_count_only_if_shared(write, tmp_path, shares, torch):
    config = f"home = {tmp_path}/base/bin\ninclude-system-site-packages = {shares}\nversion = 3.12.1\n"
    write(venv("env", config=config) | {f"base/{SITE}/torch/version.py": "__version__ = '2.5.0'"})
    assert found("env").torch == torch


def test_a_shim_is_asked_for_its_interpreter(write, tmp_path):
    shim = write(venv("env", "2.6.0") | {"shims/python": f"#!/bin/sh\necho {tmp_path}/env/bin/python\n"})
    os.chmod(shim, 0o755)
    assert found(shim).torch == (2, 6)


@pytest.mark.parametrize(("python", "cause"), [("gone/python", "does not exist"), ("notes.txt", "neither an interp")])
def test_wrong_python_is_an_error(write, python, cause):
    write({"notes.txt": ""})
    with pytest.raises(TlintError, match=cause):
        found(python)
