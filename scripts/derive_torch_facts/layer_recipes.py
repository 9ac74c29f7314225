"""How to build each stock layer small, and what to call it with."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from .recipes import floats

_WIDTHS = """in_features in1_features in2_features out_features in_channels out_channels num_features num_channels
    input_size hidden_size embed_dim embedding_dim num_embeddings d_model normalized_shape n_classes"""
_FACTORS = """kernel_size output_size size num_groups groups num_heads nhead norm_type upscale_factor downscale_factor
    num_layers num_chunks num_classes"""

#: By the name of a constructor's parameter that has no default.
REQUIRED_ARGUMENTS: dict[str, object] = {
    **dict.fromkeys(_WIDTHS.split(), 4),
    **dict.fromkeys(_FACTORS.split(), 2),
    **{"padding": 1, "dim": 1, "threshold": 0.5, "value": 0.0, "bias": True, "mode": "LSTM"},
    **{"cutoffs": [2], "unflattened_size": (2, 2)},
}


def special_arguments(name: str) -> dict[str, Any]:
    if name.startswith("Upsampl"):
        return {"scale_factor": 2}
    if name.startswith("FractionalMaxPool"):
        return {"output_size": 2}
    match name:
        case "Transformer":
            return {"d_model": 4, "nhead": 2, "num_encoder_layers": 1, "num_decoder_layers": 1, "dim_feedforward": 4}
        case "TransformerEncoder":
            return {"encoder_layer": nn.TransformerEncoderLayer(4, 2, 4)}
        case "TransformerDecoder":
            return {"decoder_layer": nn.TransformerDecoderLayer(4, 2, 4)}
        case "Fold":
            return {"output_size": 3}
        case "AdaptiveLogSoftmaxWithLoss":
            return {"div_value": 2.0}
    return {}


def candidate_inputs(name: str) -> list[tuple[Any, ...]]:
    """Return arguments for `forward`, of which the first that run are used. A container does what its contents do."""
    if name in ("Sequential", "DataParallel", "TransformerEncoder", "TransformerDecoder"):
        return []
    if name == "RReLU":
        return [(-floats(4, 4),)]
    if name == "CTCLoss":
        return [(floats(4, 2, 3).log_softmax(2), torch.tensor([[1, 2], [2, 1]]), (4, 4), (2, 2))]
    ranks = [int(name[-2]) + 2] if name[-2:] in ("1d", "2d", "3d") else []
    candidates: list[tuple[Any, ...]] = []
    for rank in (*ranks, 2, 3, 4):
        shape = (4,) * rank
        labels = torch.ones(shape, dtype=torch.int64)
        candidates += [(floats(*shape),), (labels,), (floats(*shape), labels[0])] if "Loss" not in name else []
        candidates += [(floats(*shape), floats(*shape)), (floats(*shape), labels[0]), (floats(*shape), labels)]
        candidates += [(floats(*shape), floats(*shape), third) for third in (floats(*shape), floats(4))]
    return candidates


def initial_state(name: str) -> tuple[Any, ...]:
    """Return a recurrent layer's optional second argument, for an input of shape (4, 4)."""
    if not name.startswith(("RNN", "GRU", "LSTM")):
        return ()
    hidden = floats(4, 4) if name.endswith("Cell") else floats(1, 4)
    return ((hidden, hidden),) if name.startswith("LSTM") else (hidden,)
