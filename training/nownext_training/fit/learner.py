"""Gradient steps, and the state that they change."""

import copy
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import get_ema_multi_avg_fn

from nownext_core.model.schema import ITEMS
from nownext_core.util.memory import release_freed_memory
from nownext_training.data.sequences import Batch, Sequences
from nownext_training.fit.losses import FullSoftmax, SampledSoftmax
from nownext_training.hardware import Hardware
from nownext_training.model.attribute_items import AttributeItems
from nownext_training.model.network import Decoder
from nownext_training.model.repeats import repeat_score
from nownext_training.model.semantic_items import SemanticItems

_LARGE_BATCH = 8192  # Events. Above it, the gaps that batches of ever new shapes leave in the heap come to gigabytes.


class Objective(nn.Module):
    """The training loss of a batch."""

    def __init__(self, network: Decoder, sequences: Sequences) -> None:
        super().__init__()
        self.network = network
        counts = torch.from_numpy(sequences.item_counts(network.items.num_embeddings))
        settings = network.settings
        self.loss = FullSoftmax() if settings.loss == "full" else SampledSoftmax(counts, settings.negatives)

    def forward(self, batch: Batch) -> Tensor:
        if isinstance(self.network.items, AttributeItems):
            self.network.items.hide_some()
        predictions, repeat_logits = self.network.predict(batch.inputs, batch.at, batch.visible)
        items, loss, window_items = self.network.items, self.loss, batch.inputs[ITEMS]

        def of_targets(by_position: Tensor) -> Tensor:
            return by_position.flatten(0, 1).index_select(0, batch.sources)

        states = of_targets(predictions)
        if isinstance(items, SemanticItems) and items.heads is not None:
            return items.code_loss(states, batch.targets)
        if repeat_logits is None:
            total: Tensor = loss(states, items, batch.targets)
            return total
        # Repeats add Σ exp(score + repeat logit) over the window to the softmax's sum, so no logit has to be touched.
        with torch.autocast(states.device.type, enabled=False):
            added = of_targets((predictions @ items(window_items).mT + repeat_logits).logsumexp(2))
            added = added - (states * items(batch.targets)).sum(1)
        is_on_target = window_items[batch.sources // window_items.shape[1]] == batch.targets[:, None]
        without_repeats: Tensor = loss(states, items, batch.targets, added)
        return without_repeats - repeat_score(of_targets(repeat_logits), is_on_target).sum()


class Learner:
    """Trains a network, an epoch at a time.

    `average`, a moving average of the weights, is what gets validated and kept. It does the work of a learning-rate
    decay without having to know the last epoch in advance.
    """

    def __init__(self, network: Decoder, sequences: Sequences, hardware: Hardware) -> None:
        self.settings = settings = network.settings
        self.sequences, self.hardware = sequences, hardware
        self.network = network.to(hardware.device).train()
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self.objective: nn.Module = Objective(network, sequences).to(hardware.device)
        if hardware.processes > 1:
            # This copies the first process's buffers once, so all have its semantic codes, whatever their rounding.
            self.objective = DistributedDataParallel(self.objective, forward_sync_buffers=False)
        decayed = [module.weight for module in network.modules() if isinstance(module, nn.Linear | nn.Embedding)]
        rest = [weight for weight in network.parameters() if not any(weight is other for other in decayed)]
        self.optimizer = torch.optim.AdamW(
            [
                {"params": decayed, "weight_decay": settings.weight_decay},
                {"params": rest, "weight_decay": 0.0},
            ],
            betas=(0.9, 0.98),
            fused=True,
        )
        self.mixed_precision = settings.precision == "auto" and hardware.has_bfloat16()
        self.steps = 0

    def train_epoch(self, epoch: int, report: Callable[[int, int], None]) -> float:
        """The mean loss, or NaN as soon as there is one. `report` gets (batches done, batches)."""
        rank, processes = self.hardware.rank, self.hardware.processes
        # All chance follows from the seed and the epoch, so a resumed run needs no saved generator.
        batches = self.sequences.epoch(np.random.default_rng([self.settings.seed, epoch]))
        random = np.random.default_rng([self.settings.seed, epoch, rank + 1])
        torch.manual_seed(int(random.integers(2**62)))
        total = 0.0
        for done, (starts, ends) in enumerate(batches, 1):
            # A process left without a window still has to take part, with a weight of nothing.
            has_share = rank < len(starts)
            share = slice(rank, None, processes) if has_share else slice(1)
            batch = self.sequences.batch(starts[share], ends[share], random, self.hardware.device)
            weight = has_share * processes / float(self.sequences.targets_in(starts, ends).sum())
            total += self.hardware.total(has_share * self.step(batch, weight))
            if not math.isfinite(total):
                return math.nan
            self._update_average(len(batches))
            if done % 8 == 0 and batch.at.order.numel() > _LARGE_BATCH:
                release_freed_memory()
            report(done, len(batches))
        finite = all(weight.isfinite().all() for weight in self.network.parameters())
        targets = self.sequences.target_count
        if self.sequences.settings.replay < 1:
            targets = sum(float(self.sequences.targets_in(*batch).sum()) for batch in batches)
        return total / targets if finite else math.nan

    def step(self, batch: Batch, weight: float) -> float:
        self.steps, rate = self.steps + 1, self.settings.learning_rate * self.settings.learning_rate_scale
        for group in self.optimizer.param_groups:
            group["lr"] = rate * min(self.steps / self.settings.warmup_steps, 1)
        with torch.autocast(self.hardware.device.type, torch.bfloat16, enabled=self.mixed_precision):
            loss = self.objective(batch)
        (loss * weight).backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 5.0, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return float(loss.detach())

    def _update_average(self, steps_an_epoch: int) -> None:
        # Early on the average is short, or it would remember the random start.
        horizon = max(min(self.settings.average_epochs * steps_an_epoch, self.steps / 5), 1)
        update = get_ema_multi_avg_fn(decay=1 - 1 / horizon)
        update(list(self.average.parameters()), list(self.network.parameters()), None)

    def state(self) -> dict[str, Tensor]:
        moments = self.optimizer.state_dict()["state"]
        return {
            "steps": torch.tensor(self.steps),
            **self.network.state_dict(prefix="network/"),
            **self.average.state_dict(prefix="average/"),
            **{f"optimizer/{index}/{name}": value for index in moments for name, value in moments[index].items()},
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}

        self.steps = int(state["steps"])
        self.network.load_state_dict(under("network/"))
        self.average.load_state_dict(under("average/"))
        moments = {index: under(f"optimizer/{index}/") for index, _ in enumerate(self.network.parameters())}
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
