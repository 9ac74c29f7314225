"""An example that is marked wrongly must fail."""

import pytest

from tests.markdown.examples import Hazard, parse
from tests.markdown.running import run


def only_example(code, options=""):
    (example,) = parse(f"# Page\n\n## Case\n{options}\n```py\n{code}\n```\n", "page")
    return example


def test_marks_and_options_are_read():
    example = only_example("# A comment.\nf()  # hazard: escape wrong  # raises: NameError", "<!-- torch: 2.4 -->")
    assert (example.name, example.torch) == ("page: Case", (2, 4))
    assert example.hazards() == {Hazard("main.py", 3, "escape"): "wrong"}
    assert example.raises() == {3: "NameError"}


@pytest.mark.parametrize(
    ("code", "options"), [("f()  # hazard: escape rong", ""), ("f()", "<!-- stirct -->"), ("f()", "```py\ng()\n```")]
)
def test_a_slip_in_the_markdown_is_refused(code, options):
    with pytest.raises(ValueError, match="page: Case"):
        only_example(code, options)


@pytest.mark.parametrize("code", ["1  # raises: ValueError", "1 / 0  # raises: ValueError", "1  # raises: crash"])
def test_a_mark_that_does_not_come_true_fails(code, tmp_path):
    with pytest.raises(AssertionError, match="line 2 does not"):
        run(only_example(code), tmp_path)


def test_an_exception_without_a_mark_fails(tmp_path):
    with pytest.raises(ZeroDivisionError):
        run(only_example("int('x')  # raises: ValueError\n1 / 0"), tmp_path)
