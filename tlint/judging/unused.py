"""A suppression comment hides no finding.

A comment that has outlived its finding will hide the next fault on that line. This rule is off unless it is
selected, as with `--extend-select TL901`. Run it on the whole project: a comment that only the runtime guard needs,
or only another version of torch, counts as unused too. A bare `# noqa` and other tools' codes are left alone.

## Faulty

```py
def scale(x):
    return x * 2  # tlint: ignore[data-read]
```

## Mended

```py
def scale(x):
    return x * 2
```
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from tlint.judging.rulebook import UNUSED_CODE, UNUSED_NAME
from tlint.judging.suppression import Suppressions
from tlint.vocabulary.findings import Effect, Finding
from tlint.vocabulary.rule import Rule

UNUSED = Rule(UNUSED_CODE, UNUSED_NAME, (__doc__ or UNUSED_NAME).strip(), (), lambda _event, _conditions: None)


def unused_suppressions(
    suppressions: Suppressions, path: str, rules: Sequence[Rule], is_on: Callable[[Rule, str], bool]
) -> Iterator[Finding]:
    """Call this after `suppressions` has seen every finding."""
    by_label = {label: rule for rule in rules for label in (rule.code, rule.name)}
    for comment, label in suppressions.idle(path):
        rule = by_label.get(label or "")
        if rule is UNUSED or (rule and not is_on(rule, path)):
            continue
        if rule:
            message = f"the suppression of `{label}` hides no finding"
        elif not comment.is_ours and not (label or "").startswith("TL"):
            continue
        else:
            message = f"`{label}` is not a rule of tlint" if label else "this suppression hides no finding"
        advice = f"remove `{label}`" if len(comment.labels) > 1 else "remove the comment"
        yield Finding(UNUSED.code, UNUSED.name, Effect.FRAGILE, comment.span, message, advice, (), ())
