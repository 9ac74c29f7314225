"""Every use of a private torch API. When a new torch breaks the guard, the repair belongs here."""

import torch

_major, _minor = torch.__version__.split(".")[:2]
TORCH_VERSION = (int(_major), int(_minor))
