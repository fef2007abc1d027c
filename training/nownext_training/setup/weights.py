"""What a job's training starts from: its items' semantic ids, and the network's first weights."""

import torch

from nownext_core.util.progress import counted, say
from nownext_training.model.network import Decoder
from nownext_training.run import Run
from nownext_training.semantic.ids import SemanticIds, make_ids
from nownext_training.setup.job import Job


def make_semantic_ids(job: Job) -> SemanticIds | None:
    """None for a model that knows items by id. An earlier run's items keep their codes."""
    spec, settings, item_ids = job.spec, job.settings, job.data.item_ids
    if not settings.codebooks:
        return None
    if untouched := len(spec.items.catalogue.keys() - item_ids):
        say(f"The item file has {counted(untouched, 'item')} without events. `nownext add-items` adds such items.")
    if spec.earlier_run and (earlier := Run(spec.earlier_run).semantic_ids()):
        return earlier.extended(item_ids[len(earlier.codes) :], spec.items, spec.choices.get("text_model"), spec.device)
    return make_ids(item_ids, spec.items, settings.codebooks, settings.text_model, spec.device)


def initial_network(job: Job, semantic_ids: SemanticIds | None = None) -> Decoder:
    """Random weights from the job's seed, or an earlier run's."""
    earlier = Run(job.spec.earlier_run).model().network.state_dict() if job.spec.earlier_run else None
    torch.manual_seed(job.settings.seed)
    network = Decoder(job.settings, semantic_ids or len(job.data.item_ids))
    if earlier and semantic_ids:
        network.load_state_dict(earlier)
    elif earlier:
        known = earlier["items.weight"]
        # Training moves all vectors off their start, so a new item begins among the others, not at zero.
        new = network.items.weight.detach()[len(known) :] + known.mean(0)
        network.load_state_dict({**earlier, "items.weight": torch.cat([known, new])})
    return network
