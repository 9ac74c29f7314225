"""Makes verdicts, so that every message says in the same words how torch reacts."""

from __future__ import annotations

from dataclasses import dataclass

from tlint.vocabulary.findings import Effect, Verdict
from tlint.vocabulary.transforms import Layer, Mode


@dataclass(frozen=True, slots=True)
class Advice:
    """What to write instead, and what a caller can do when the line is in a library."""

    help: str
    workaround: str = ""

    def error(self, layer: Layer, what: str) -> Verdict:
        return self._verdict(Effect.ERROR, f"{what}, so torch raises under {_named(layer)}")

    def wrong(self, layer: Layer, what: str, outcome: str = "result") -> Verdict:
        message = f"{what}, so the {outcome} is wrong under {_named(layer)}, and torch does not raise"
        return self._verdict(Effect.WRONG, message)

    def crash(self, layer: Layer, what: str) -> Verdict:
        return self._verdict(
            Effect.CRASH, f"{what}, so torch crashes or fails an internal assert under {_named(layer)}"
        )

    def failure(self, layer: Layer, what: str, *, crashes: bool) -> Verdict:
        return self.crash(layer, what) if crashes else self.error(layer, what)

    def fragile(self, layer: Layer, what: str, history: str) -> Verdict:
        return self._verdict(Effect.FRAGILE, f"{what} works under {_named(layer)} on this torch, but {history}")

    def unproven(self, layer: Layer, what: str, doubt: str) -> Verdict:
        """Return the verdict of `--strict` on a use whose facts are unknown."""
        return self._verdict(Effect.FRAGILE, f"{what} may break under {_named(layer)}: it is not known whether {doubt}")

    def _verdict(self, effect: Effect, message: str) -> Verdict:
        return Verdict(effect, message, self.help, self.workaround)


def _named(layer: Layer) -> str:
    option = " with `fullgraph=True`" if layer.mode is Mode.COMPILE and layer.fullgraph else ""
    return f"`{layer.name}`{option}"
