"""`guard()`: it observes operations, states them as the analyzer's events, and lets the shared rules judge them.

Seeing:     `mode` (torch calls), `transforms`, `tracers`, `side_effects` (plain Python); `hooks` installs them.
Stating:    `describe`, `data_access`, `operands`; `failures` and `messages` read torch's exceptions.
Following:  `cuts` and `flow` (a value, to the result); `saved` and `history` (a saved tensor, to its use).
Judging:    `suspects` asks the rules; `reporting` weighs the evidence and tells each `guard`.
"""
