"""Findings that a project has accepted for now. They are known by their code, not by their line number."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from tlint.errors import TlintError
from tlint.sources.limits import STRING_OR_COMMENT
from tlint.sources.store import Sources
from tlint.vocabulary.findings import Finding

VERSION = 1


class Entry(NamedTuple):
    #: Relative to the baseline's folder, with `/`.
    path: str
    code: str
    #: The finding's first line, with its spacing evened out and no comment.
    source: str


class Baseline:
    def __init__(self, path: str, entries: Iterable[Entry] = ()) -> None:
        self.path = os.path.abspath(path)
        self._entries = Counter(entries)

    @classmethod
    def read(cls, path: str) -> Baseline:
        try:
            with open(path, "rb") as file:
                document = json.load(file)
            if (version := document["version"]) != VERSION:
                raise TlintError(f"{path}: the baseline has version {version}, and this tlint reads {VERSION}")
            return cls(path, [Entry(item["path"], item["code"], item["source"]) for item in document["findings"]])
        except FileNotFoundError as error:
            raise TlintError(f"{path}: there is no such baseline; write one with --write-baseline") from error
        except OSError as error:
            raise TlintError(f"{path}: cannot be read: {error.strerror}") from error
        except json.JSONDecodeError as error:
            raise TlintError(f"{path}: is not a baseline of tlint: line {error.lineno} is not valid JSON") from error
        except KeyError as error:
            raise TlintError(f"{path}: is not a baseline of tlint: it lacks the key {error}") from error
        except (ValueError, TypeError, RecursionError) as error:
            raise TlintError(f"{path}: is not a baseline of tlint: {error}") from error

    def new_among(self, findings: Iterable[Finding], sources: Sources) -> list[Finding]:
        """Each entry excuses one finding, so a second copy of an accepted line is new."""
        left = self._entries.copy()
        new = []
        for finding in findings:
            entry = self._entry(finding, sources)
            left[entry] -= 1
            if left[entry] < 0:
                new.append(finding)
        return new

    def updated(self, findings: Iterable[Finding], checked: Collection[str], sources: Sources) -> Baseline:
        """Replace the entries of the checked files, and keep those of other files that still exist."""
        folder = os.path.dirname(self.path)
        kept = Counter(
            entry
            for entry in self._entries.elements()
            if (path := os.path.normpath(os.path.join(folder, entry.path))) not in checked and os.path.exists(path)
        )
        return Baseline(self.path, (kept | Counter(self._entry(finding, sources) for finding in findings)).elements())

    def to_bytes(self) -> bytes:
        findings = [entry._asdict() for entry in sorted(self._entries.elements())]
        return json.dumps({"version": VERSION, "findings": findings}, indent=2).encode() + b"\n"

    def _entry(self, finding: Finding, sources: Sources) -> Entry:
        path = os.path.relpath(finding.span.path, os.path.dirname(self.path)).replace(os.sep, "/")
        line = sources.line(finding.span.path, finding.span.line)
        code = STRING_OR_COMMENT.sub(lambda match: "" if match[0].startswith("#") else match[0], line)
        return Entry(path, finding.code, " ".join(code.split()))
