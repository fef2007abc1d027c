"""Looking inside a trained network: where it attends, and which time bands it leans on."""

import math
from typing import Any

import torch
from torch import Tensor

from nownext_core.model.schema import ITEMS, LENGTHS, REQUEST_TIMES, TIMES
from nownext_core.model.windows import Windows
from nownext_training.model.encodings.base import rotate
from nownext_training.model.encodings.torope import ToRope
from nownext_training.model.inputs import as_tensors
from nownext_training.model.network import Block, Decoder
from nownext_training.model.positions import serving_positions


@torch.inference_mode()
def probe(network: Decoder, windows: Windows) -> dict[str, Any]:
    """Means over the windows and heads, for the query that answers the request.

    `distance` is the attention-weighted number of events back, and `entropy` is in nats; both by layer.
    `bands` has each time plane's period in milliseconds and its share of the logits' variance over keys.
    """
    inputs = as_tensors(windows)
    items, lengths = inputs[ITEMS], inputs[LENGTHS]
    at = serving_positions(inputs[TIMES], lengths, inputs[REQUEST_TIMES])
    rows, last = torch.arange(len(items)), lengths - 1
    back = last[:, None, None] - at.order  # [batch, 1, key]
    distance, entropy, variances = [], [], []

    def look(block: Block, arguments: tuple[Any, ...]) -> None:
        x, rotation, mask, *_ = arguments
        query, key = (block.by_head(part(block.attention_norm(x))) for part in (block.query, block.key))
        if rotation is not None:
            query, key = rotate(query, *rotation.query), rotate(key, *rotation.key)
        key = key.repeat_interleave(block.heads // block.groups, dim=1)
        terms = query[rows, :, last, None] * key / math.sqrt(block.head_width)  # [batch, heads, key, head_width]
        weights = (terms.sum(3) + mask.expand(len(items), -1, -1, -1)[rows, :, last]).softmax(2)
        distance.append(float((weights * back).sum(2).mean()))
        entropy.append(float(torch.special.entr(weights).sum(2).mean()))
        variances.append(_variance_over_keys(terms.unflatten(3, (2, -1)).sum(3), back[..., None] >= 0))

    hooks = [block.register_forward_pre_hook(look) for block in network.blocks]
    try:
        network(inputs)
    finally:
        for hook in hooks:
            hook.remove()
    return {"distance": distance, "entropy": entropy, "bands": _bands(network, torch.stack(variances))}


def _variance_over_keys(by_plane: Tensor, present: Tensor) -> Tensor:
    """[heads, planes]"""
    masked = by_plane.masked_fill(~present, math.nan)
    return (masked - masked.nanmean(2, keepdim=True)).square().nanmean(2).mean(0)


def _bands(network: Decoder, variances: Tensor) -> list[tuple[float, float]]:
    if not isinstance(network.encoding, ToRope):
        return []
    rates = network.encoding.rates()[1]
    rates = rates.repeat_interleave(variances.shape[1] // rates.shape[1], dim=1).expand(variances.shape)
    total = float(variances.sum()) or 1.0
    return [(1 / rate, float(variances[rates == rate].sum()) / total) for rate in rates.unique().tolist() if rate]
