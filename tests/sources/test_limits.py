import libcst
import pytest

from tlint.sources import limits
from tlint.sources.limits import MAX_CHAIN, MAX_NESTING, check_nesting
from tlint.sources.text import SourceError

CHAINS = {
    "sum": lambda n: "x = a" + " + a" * n,
    "sum over lines": lambda n: "x = (a" + "\n + a" * n + ")",
    "sum with backslashes": lambda n: "x = a" + " \\\n + a" * n,
    "attributes": lambda n: "x = a" + ".b" * n,
    "calls": lambda n: "x = a" + "(1, 2)" * n,
    "negations": lambda n: "x = " + "not " * n + "a",
    "conditionals": lambda n: "x = " + "a if b else " * n + "c",
    "lambdas": lambda n: "x = " + "lambda a, b: " * n + "c",
    "strings": lambda n: "x = " + "'a' " * n,
    "in an f-string": lambda n: "x = f'{a" + " + a" * n + "}'",
    "through brackets": lambda n: "x = (a" + " + a" * (n // 2) + ")" + " + a" * (n // 2),
    "elifs": lambda n: "if a:\n    pass\n" + "elif a:\n    pass\n" * n,
}
NESTS = {
    "brackets": lambda n: "x = " + "[" * n + "]" * n,
    "brackets over lines": lambda n: "x = " + "f(\n" * n + ")" * n,
    "blocks": lambda n: "".join(" " * depth + "if a:\n" for depth in range(n)) + " " * n + "pass",
}
CASES = [pytest.param(make, MAX_CHAIN, id=name) for name, make in CHAINS.items()]
CASES += [pytest.param(make, MAX_NESTING, id=name) for name, make in NESTS.items()]


@pytest.mark.parametrize(("make", "limit"), CASES)
def test_libcst_survives_what_is_let_through(make, limit):
    text = make(limit - 4) + "\n"
    check_nesting(text)
    assert libcst.parse_module(text).body


@pytest.mark.parametrize(("make", "limit"), CASES)
def test_more_is_refused(make, limit):
    with pytest.raises(SourceError, match=f"limit of {limit}"):
        check_nesting(make(limit + 4) + "\n")


def test_refusal_names_the_statement():
    with pytest.raises(SourceError) as caught:
        check_nesting('"""Two\nlines."""\n\n' + CHAINS["sum over lines"](MAX_CHAIN + 1))
    assert caught.value.line == 4


@pytest.mark.parametrize(
    "text",
    [
        "table = [" + "-1.5, (2, 'x'), " * 2 * MAX_CHAIN + "]",
        "polynomial = 0" + " + 2 * a**2 * b" * (MAX_CHAIN // 2),
        "art = '''" + "((+\n" * 2 * MAX_CHAIN + "'''  # " + "(" * 2 * MAX_NESTING,
        "if a:\n    pass\nelif b:\n    pass\n" * 2 * MAX_CHAIN,
    ],
    ids=["table", "polynomial", "string and comment", "many short ifs"],
)
def test_long_but_shallow_text_passes(text):
    assert check_nesting(text) is None


def test_a_huge_chain_is_refused_from_its_start(monkeypatch):
    strings, skeleton = [], limits._skeleton
    monkeypatch.setattr(limits, "_skeleton", lambda match: strings.append(match) or skeleton(match))
    with pytest.raises(SourceError, match=f"limit of {MAX_CHAIN}"):
        check_nesting(CHAINS["strings"](10**6))
    assert len(strings) < 10**5


def test_a_chain_at_the_end_of_a_large_text_is_refused():
    with pytest.raises(SourceError) as caught:
        check_nesting("x = 1\n" * 50_000 + CHAINS["strings"](MAX_CHAIN + 1))
    assert caught.value.line == 50_001
