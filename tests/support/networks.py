"""Untrained networks and random inputs, for tests of what holds whatever the weights."""

import torch

from nownext_core.data.times import DAY
from nownext_training.model.encodings import ENCODINGS
from nownext_training.model.network import Decoder
from nownext_training.model.positions import serving_positions
from nownext_training.setup.planning import make_settings

ITEMS = 30
T0 = 1_700_000_000_000


def settings_for(encoding, **choices):
    base = {"encoding": encoding, "width": 32, "feed_forward": 32, "window": 10, "resolution": "1s", **choices}
    return make_settings({**ENCODINGS[encoding].preferred_settings(make_settings(base)), **base})


def network_for(encoding, **choices):
    torch.manual_seed(0)
    network = Decoder(settings_for(encoding, **choices), ITEMS).eval().requires_grad_(False)
    for weight in network.parameters():
        if weight.dim() == 2:
            weight.normal_(std=0.2)  # Large enough for attention to matter.
    return network


def random_history(batch=3, length=8, seed=0):
    """(items, times, lengths, request times), with gaps from seconds to months."""
    generator = torch.Generator().manual_seed(seed)
    gaps = (torch.rand(batch, length + 1, generator=generator, dtype=torch.float64) ** 4 * 200 * DAY).long()
    times = T0 + gaps.cumsum(1)
    items = torch.randint(ITEMS, (batch, length), generator=generator)
    return items, times[:, :-1].clone(), torch.full((batch,), length), times[:, -1].clone()


def every_state(network, items, times, lengths, request_times):
    causal = torch.ones(items.shape[1], items.shape[1], dtype=torch.bool).tril()[None, None]
    return network.predict({"items": items}, serving_positions(times, lengths, request_times), causal).vectors
