"""`--fix` and `--diff`. Files are fixed in memory, round after round, and written once at the end."""

from __future__ import annotations

import sys
from dataclasses import replace

from tlint.cli.session import Session, stamp
from tlint.cli.terminal import write_output
from tlint.fixing.files import patch, replace_file
from tlint.fixing.rewrite import FixError, compatible, rewrite
from tlint.report.model import Report
from tlint.report.places import counted, printable, short_path
from tlint.sources.text import SourceError, read_bytes
from tlint.vocabulary.findings import Fix

#: Fixes that never settle are a fault of their rules.
MAX_ROUNDS = 20


def apply_until_stable(session: Session, report: Report) -> Report:
    """Return the report on what is left. One fix may uncover another, or be in another's way."""
    fixer = _Fixer(session)
    latest = report
    while fixer.apply(latest):
        latest = session.report(session.analyze())
    if fixer.deliver():
        latest = session.report(session.analyze())
    return fixer.conclude(report if session.options.diff else latest)


def apply_once(session: Session, report: Report) -> Report:
    """Apply one round of fixes to findings that a second analysis would not bring back, such as the guard's."""
    if not (session.options.fix or session.options.diff):
        return report
    fixer = _Fixer(session)
    fixer.apply(report)
    fixer.deliver()
    applied = [fix for fixes in fixer.applied.values() for fix in fixes]
    left = tuple(finding for finding in report.findings if session.options.diff or finding.fix not in applied)
    return fixer.conclude(replace(report, findings=left))


class _Fixer:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._originals: dict[str, bytes] = {}
        self._refusals: dict[str, str] = {}
        self._rounds = 0
        #: A fix that several findings share is here once for each.
        self.applied: dict[str, list[Fix]] = {}

    def apply(self, report: Report) -> bool:
        """Say whether anything changed."""
        self._rounds += 1
        by_path: dict[str, list[Fix]] = {}
        for fix in (finding.fix for finding in report.findings):
            if fix and fix.edits and (fix.safe or self._session.options.unsafe_fixes):
                by_path.setdefault(fix.edits[0].span.path, []).append(fix)
        before = dict(self._session.contents)
        for path in by_path.keys() - self._refusals.keys():
            report.sources.text(path)  # The report may still have to show the file as it was.
            try:
                self._fix(path, by_path[path])
            except (FixError, SourceError) as error:
                self._refuse(path, str(error))
        return self._session.contents != before

    def deliver(self) -> bool:
        """Write or print the results. Say whether a file had to be left as it was after all."""
        session = self._session
        refused = len(self._refusals)
        for path in sorted(self.applied):
            old, new = self._originals[path], session.contents[path]
            if session.options.diff:
                _print_patch(patch(path, old, new))
            elif path != session.stdin_path:
                try:
                    replace_file(path, old, new)
                except FixError as error:
                    self._refuse(path, str(error))
        if session.stdin_path and not session.options.diff:
            write_output(session.contents[session.stdin_path])
        return len(self._refusals) > refused

    def conclude(self, report: Report) -> Report:
        for path, cause in sorted(self._refusals.items()):
            print(printable(f"warning: {short_path(path)} was not fixed: {cause}"), file=sys.stderr)
        count = sum(map(len, self.applied.values()))
        if not self._session.options.diff:
            return replace(report, fixed=count)
        if not self._session.options.quiet:
            print(f"Would fix {counted(count, 'finding')} in {counted(len(self.applied), 'file')}.", file=sys.stderr)
        return report

    def _fix(self, path: str, offered: list[Fix]) -> None:
        contents, stamps = self._session.contents, self._session.stamps
        if self._rounds > MAX_ROUNDS:
            raise FixError(f"its fixes did not settle in {MAX_ROUNDS} rounds")
        current = contents[path] if path in contents else read_bytes(path)
        if path not in contents and path in stamps and stamp(path) != stamps[path]:
            raise FixError("it changed while tlint ran")
        fixes = compatible(offered)
        if (fixed := rewrite(path, current, fixes)) != current:
            self._originals.setdefault(path, current)
            self.applied.setdefault(path, []).extend(fix for fix in offered if fix in fixes)
            contents[path] = fixed

    def _refuse(self, path: str, cause: str) -> None:
        self._refusals[path] = cause
        if self.applied.pop(path, None):
            if path == self._session.stdin_path:
                self._session.contents[path] = self._originals[path]
            else:
                del self._session.contents[path]


def _print_patch(content: bytes) -> None:
    """A pipe gets the exact bytes, and a terminal gets none that it would obey."""
    if sys.stdout.isatty():
        lines = content.decode("utf-8", "backslashreplace").replace("\r\n", "\n").expandtabs(4).split("\n")
        write_output("\n".join(map(printable, lines)))
    else:
        write_output(content)
