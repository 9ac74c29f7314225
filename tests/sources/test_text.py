import codecs
import os

import pytest

from tlint.sources.limits import MAX_SOURCE_BYTES
from tlint.sources.text import SourceError, python_text, read_bytes
from tlint.sources.tokens import tokens

TEXT = "# coding: {}\nnaïve = 1\n\x0c\nif naïve:\n\tpass\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("name", "codec"), [("utf-8", "utf-8"), ("utf-8", "utf-8-sig"), ("cp1252", "cp1252")])
def test_saved_forms_give_the_same_text(name, codec, line_end):
    text = TEXT.format(name)
    assert python_text("a.py", text.replace("\n", line_end).encode(codec)) == text


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (b"a = 1\nb = 2\nc = '\xe9'\n", 3, "byte 0xe9 is not valid utf-8"),
        (codecs.BOM_UTF8 + b"a = 1\n\xe9\n", 2, "byte 0xe9"),
        (b"# coding: nonsense\n", 1, "unknown encoding: nonsense"),
        (b"# coding: hex\n", 1, "not a text encoding"),
        ("a = 1\n".encode("utf-16"), 1, "UTF-16"),
        (b"a = 1\n\0\n", 2, "NUL byte"),
    ],
)
def test_bad_content_names_its_cause_and_line(content, line, cause):
    with pytest.raises(SourceError, match=cause) as caught:
        python_text("a.py", content)
    assert caught.value.line == line


def test_large_file_is_refused_unread(tmp_path):
    with open(tmp_path / "big.py", "wb") as file:
        file.truncate(MAX_SOURCE_BYTES + 1)
    with pytest.raises(SourceError, match="larger than the limit of 4 MiB"):
        read_bytes(str(tmp_path / "big.py"))


def test_pipe_and_missing_file_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe.py")
    with pytest.raises(SourceError, match="not a regular file"):
        read_bytes(str(tmp_path / "pipe.py"))
    with pytest.raises(SourceError, match="No such file"):
        read_bytes(str(tmp_path / "gone.py"))


def test_tokens_go_on_after_an_error():
    text = "if a:\n    b\n  c\nd  # last\n"
    assert [token.start for token in tokens(text) if token.string == "# last"] == [(4, 3)]
