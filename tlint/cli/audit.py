"""`tlint audit`."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

import click

from tlint.analysis.request import transforms_text
from tlint.audit import formats
from tlint.audit.cells import DEFAULT_TRANSFORMS, Cell
from tlint.audit.promises import check_promises, with_promise
from tlint.audit.run import cells_from_run
from tlint.audit.source import cells_from_source
from tlint.audit.targets import rows_of
from tlint.cli.options import Options, SplitAtDashes, command_words, listed_items, parsed, some_options
from tlint.cli.terminal import progress_line, wants_colour, write_output
from tlint.config.values import parse_transforms
from tlint.confirm import command
from tlint.errors import TlintError
from tlint.report.places import printable, short_path
from tlint.vocabulary.findings import Step
from tlint.vocabulary.transform_table import assumable_names
from tlint.workspace.checking import Workspace, absolute


def _transforms(lists: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys(transforms_text(parse_transforms(each)) for each in listed_items(lists)))


@click.command(cls=SplitAtDashes)
@click.argument("paths", metavar="[PATH]... [-- COMMAND...]", nargs=-1, type=click.Path(exists=True, readable=False))
@click.option(
    "--transform",
    "transforms",
    metavar="NAME,...",
    multiple=True,
    callback=parsed(_transforms),
    help=f"The columns, from {', '.join(assumable_names())}. The default is {','.join(DEFAULT_TRANSFORMS)}.",
)
@click.option(
    "--output-format",
    "form",
    type=click.Choice(("full", "markdown", "json")),
    default="full",
    help="The report's form. The default is full.",
)
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, 10**6, min_open=True),
    default=60,
    help="How long the trials of one cell may take. The default is 60.",
)
@some_options("torch_version", "python", "config", "isolated", "exclude", "quiet", "no_cache", "cache_dir")
def audit(paths: tuple[str, ...], transforms: list[str], form: str, timeout: float, options: Options) -> None:
    """Say which public functions and modules of a library work under which transform.

    The verdicts come from the source. With a COMMAND, as in `tlint audit src -- pytest`, a few real calls of each
    function are recorded, and then tried under each transform. The exit status is 1 if a cell that the config promises
    does not pass, a file cannot be parsed, or COMMAND fails.
    """
    given = [absolute(path) for path in paths or ["."]]
    if words := command_words():
        options = replace(options, python=options.python or command.interpreter_of(command.locate(words)))
    workspace = Workspace(given, replace(options, no_baseline=True))  # An accepted fault still fails its cell.
    promises = [each for job in workspace.jobs for each in job.project.settings.promises]
    usual = dict.fromkeys([*DEFAULT_TRANSFORMS, *(transforms_text(each.transforms) for each in promises)])
    cells, problems = _from_source(workspace, given, transforms or list(usual), options)
    if words:
        with progress_line(not options.quiet) as progress:
            cells, failure = cells_from_run(
                workspace, cells, words, timeout=timeout, keep_stdout=form != "full", progress=progress
            )
        problems += filter(None, [failure])
    # A class or a method that takes no tensor is no part of the question.
    rows = {cell.row for cell in cells if cell.applies or cell.row.is_function}
    cells = [with_promise(cell, promises) for cell in cells if cell.row in rows]
    sys.exit(_publish(cells, form, problems))


def _from_source(
    workspace: Workspace, given: Sequence[str], transforms: Sequence[str], options: Options
) -> tuple[list[Cell], list[str]]:
    cells, problems = [], list[Step]()
    for job in workspace.jobs:
        rows, unreadable = rows_of(job.request, given)
        check_promises(job.project.settings.promises, rows, job.request)
        with progress_line(not options.quiet) as progress:
            found = cells_from_source(workspace, job.request, rows, transforms, progress)
        causes = {step.path: _text(step) for step in unreadable}
        cells += [_with_cause(cell, causes) for cell in found]
        problems += unreadable
    texts = list(map(_text, problems))
    if not cells and not texts:
        raise TlintError("PATH holds no public function or class")
    return cells, texts


def _text(step: Step) -> str:
    return f"{short_path(step.path)}:{step.line}: {step.note}"


def _with_cause(cell: Cell, causes: Mapping[str, str]) -> Cell:
    """Nothing in a file that Python cannot parse can be called."""
    return Cell(cell.row, cell.transform, "unknown", causes[cell.row.path]) if cell.row.path in causes else cell


def _publish(cells: Sequence[Cell], form: str, problems: Sequence[str]) -> int:
    if form == "full":
        write_output(formats.render_full(cells, colour=wants_colour()) + "\n")
    else:
        write_output((formats.render_json if form == "json" else formats.render_markdown)(cells) + "\n")
    for problem in problems:
        click.echo(f"error: {printable(problem)}", err=True)
    broken = [cell for cell in cells if cell.breaks_promise]
    for cell in broken:
        state = "fails" if cell.verdict == "fails" else "is unknown"
        click.echo(
            printable(f"broken promise: {cell.row.target} {state} under {cell.transform}: {cell.reason}"), err=True
        )
    return 1 if broken or problems else 0
