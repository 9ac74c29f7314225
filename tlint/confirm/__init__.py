"""`tlint confirm`: runs a command under the guard, and weighs the analyzer's claims against what it saw."""
