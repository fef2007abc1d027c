"""The weights that a job's training starts from."""

import torch

from nownext_training.item_content import Content
from nownext_training.model.network import Decoder
from nownext_training.run import Run
from nownext_training.setup.job import Job


def initial_network(job: Job, content: Content | None = None) -> Decoder:
    """Random weights from the job's seed, or an earlier run's."""
    earlier = Run(job.spec.earlier_run).network().state_dict() if job.spec.earlier_run else None
    torch.manual_seed(job.settings.seed)
    network = (content or Content()).network(job.settings, len(job.data.item_ids))
    if earlier and job.settings.codebooks:
        network.load_state_dict(earlier)
    elif earlier:
        name = "items.own.weight" if job.settings.attributes else "items.weight"
        known = earlier[name][job.kept]
        # Training moves all vectors off their start, so a new item begins among the others, not at zero.
        new = network.get_parameter(name).detach()[len(known) :] + earlier[name].mean(0)
        network.load_state_dict({**earlier, name: torch.cat([known, new])})
    return network
