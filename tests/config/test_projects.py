import os

from tlint.config import projects
from tlint.config.files import nearest_settings


def find(*paths, force_exclude=False):
    return projects.find_projects([os.path.abspath(path) for path in paths], nearest_settings, force_exclude)


def short(paths):
    return [os.path.relpath(path) for path in paths]


def empty(*names):
    return dict.fromkeys(names, "")


def test_one_file_brings_its_whole_project(write):
    write(empty("p/pyproject.toml", "p/src/pkg/helper.py", "p/train.py", "other.py"))
    (project,) = find("p/src/pkg/helper.py")
    assert short(project.files) == ["p/src/pkg/helper.py"]
    assert short(project.all_files) == ["p/src/pkg/helper.py", "p/train.py"]
    assert short(project.import_roots) == ["p", "p/src"]


def test_unmarked_paths_inside_one_another_are_one_project(write):
    write(empty("train.py", "nets/unet.py"))
    assert short(project.root for project in find("train.py", "nets/unet.py")) == ["."]
    assert short(project.root for project in find("nets/unet.py")) == ["nets"]


def test_a_package_is_imported_from_its_parent(write):
    write(empty(".git/HEAD", "env/site-packages/lib/__init__.py", "env/site-packages/lib/io.py", "mine.py"))
    (project,) = find("env/site-packages/lib")
    assert short(project.import_roots)[0] == "env/site-packages"
    assert project.all_files == project.files


def test_home_is_not_searched_for_a_lone_file(write, tmp_path, monkeypatch):
    write(empty(".git/HEAD", "lone.py", "beside.py", "downloads/a.py", "downloads/b.py"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(projects, "LONE_FILE_BUDGET", 5)
    assert short(find("lone.py")[0].all_files) == ["beside.py", "lone.py"]
    assert len(find(".")[0].all_files) == 4


def test_what_is_named_is_checked_unless_exclusion_is_forced(write):
    write({"tlint.toml": "exclude = ['old']", **empty("old/a.py", "new.py")})
    assert short(find(".")[0].files) == ["new.py"]
    assert short(find("old")[0].files) == short(find("old/a.py")[0].files) == ["old/a.py"]
    assert find("old/a.py", force_exclude=True) == []


def test_only_a_config_makes_a_folder_its_own_project(write):
    write({"own/tlint.toml": "strict = true", **empty("tlint.toml", "a.py", "own/b.py", "lib/pyproject.toml")})
    write(empty("lib/src/c.py"))
    outer, inner = find(".")
    assert (short(outer.files), outer.settings.strict) == (["a.py", "lib/src/c.py"], False)
    assert (short(inner.files), inner.settings.strict) == (["own/b.py"], True)
    assert "lib/src" in short(outer.import_roots)
