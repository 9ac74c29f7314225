"""`tlint rule`."""

from __future__ import annotations

import json

import click

from tlint.cli.options import complete_rules
from tlint.cli.terminal import write_output
from tlint.judging.const_write import CONST_WRITE
from tlint.judging.selection import known_rules, resolve


@click.command()
@click.argument("label", metavar="[CODE|NAME]", required=False, shell_complete=complete_rules)
@click.option("--all", "explain_all", is_flag=True, help="Explain every rule.")
@click.option("--output-format", type=click.Choice(["text", "json"]), default="text", help="The default is text.")
def rule(label: str | None, explain_all: bool, output_format: str) -> None:
    """List the rules, or explain one with a faulty and a mended example."""
    if label and label.lower() in (CONST_WRITE.code.lower(), CONST_WRITE.name):
        rules = [CONST_WRITE]
    else:
        rules = [rule for rule in known_rules() if label is None or rule.code in resolve(label)]
    rows = [(rule.code, rule.name, rule.manual.partition("\n")[0], rule.manual) for rule in rules]
    if output_format == "json":
        keys = ("code", "name", "summary", "explanation")
        text = json.dumps([dict(zip(keys, row, strict=True)) for row in rows], indent=2)
    elif label or explain_all:
        text = "\n\n".join(f"# {name} ({code})\n\n{manual}" for code, name, _, manual in rows)
    else:
        width = max(len(f"{rule.code}  {rule.name}") for rule in rules)
        text = "\n".join(f"{f'{code}  {name}':{width}}  {summary}" for code, name, summary, _ in rows)
    write_output(text + "\n")
