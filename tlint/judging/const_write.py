"""A tensor is written under `guard(all_const=True)`.

That option refuses every in-place call, so that a test can show that some code has none. Only the runtime guard reports
this, as a `ConstError`. It is not a fault in itself, so `tlint check` cannot select it.

## Faulty

```py
with guard(all_const=True):
    x.add_(1)
```

## Mended

```py
with guard(all_const=True):
    x = x + 1
```
"""

from __future__ import annotations

from tlint.vocabulary.rule import Rule

CONST_WRITE = Rule("TL000", "const-write", (__doc__ or "").strip(), (), lambda _event, _conditions: None)
