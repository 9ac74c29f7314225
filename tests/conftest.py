import os
import sysconfig
from pathlib import Path
from textwrap import dedent

import pytest

# The tests run in two processes on two cores, and those that start `tlint` or `torchrun` mean this environment's.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
for variable in ("NO_COLOR", "FORCE_COLOR", "VIRTUAL_ENV", "CONDA_PREFIX", "TLINT_OUTPUT_FORMAT", "TLINT_CACHE_DIR"):
    os.environ.pop(variable, None)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files, given by name and content, into an empty working folder. Returns the last one's path."""
    monkeypatch.chdir(tmp_path)

    def write_files(files):
        for name, content in files.items():
            path = Path(tmp_path, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else dedent(content).removeprefix("\n").encode())
        return str(path)

    return write_files


@pytest.fixture
def tlint():
    """Runs a command line in this process."""
    import shlex

    from click.testing import CliRunner

    from tlint.cli import main

    return lambda line, **keywords: CliRunner().invoke(main, shlex.split(line), prog_name="tlint", **keywords)
