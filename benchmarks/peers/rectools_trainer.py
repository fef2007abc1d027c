"""RecTools' SASRec and HSTU, for rectools_peer.py. It runs in an environment of its own, with `rectools[torch]`.

After each epoch it writes its vectors, prints that epoch's seconds, and waits for a line before it goes on.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import Callback, LightningModule, Trainer, seed_everything
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import HSTUModel, SASRecModel
from rectools.models.nn.transformers.lightning import TransformerLightningModule
from torch.nn import functional


class WithoutPadding(TransformerLightningModule):
    """The stock loss, less the logits that it works out for padding and then ignores."""

    def training_step(self, batch: dict[str, torch.Tensor], batch_idx: int) -> torch.Tensor:
        network, real = self.torch_model, batch["y"] > 0
        vectors = network.item_model.get_all_embeddings()
        logits = network.similarity_module(network.encode_sessions(batch, vectors)[real], vectors) / self.logits_t
        return functional.cross_entropy(logits, batch["y"][real])


class Report(Callback):
    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.started = time.perf_counter()

    @torch.no_grad()
    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        seconds = time.perf_counter() - self.started
        network, id_map = module.torch_model.eval(), module.data_preparator.item_id_map
        theirs = np.zeros(data["item_count"] + 1, dtype=np.int64)  # Padding, -1, and unseen items become 0.
        theirs[id_map.external_ids[1:].astype(np.int64)] = np.arange(1, id_map.size)
        vectors = network.item_model.get_all_embeddings()
        histories = theirs[data["histories"]]
        order = np.argsort(histories > 0, axis=1, kind="stable")
        times = np.column_stack([np.take_along_axis(data["history_times"], order, axis=1), data["request_times"]])
        parts = (torch.from_numpy(part).split(256) for part in (np.take_along_axis(histories, order, axis=1), times))
        users = [network.encode_sessions({"x": x, "unix_ts": t}, vectors)[:, -1] for x, t in zip(*parts, strict=True)]
        if network.similarity_module.distance.value == "cosine":
            vectors = functional.normalize(vectors)
        np.savez(
            folder / "vectors.npz", users=torch.cat(users).float(), items=vectors[theirs[:-1]], known=theirs[:-1] > 0
        )
        network.train()
        print(seconds, flush=True)
        trainer.should_stop = not sys.stdin.readline()


def make_trainer() -> Trainer:
    quiet = dict.fromkeys(("logger", "enable_progress_bar", "enable_checkpointing", "enable_model_summary"), False)
    return Trainer(max_epochs=1000, accelerator="cpu", precision=precision, callbacks=[Report()], **quiet)


if __name__ == "__main__":
    folder, settings = Path(sys.argv[1]), json.loads(sys.argv[2])
    precision, kind = settings.pop("precision"), {"sasrec": SASRecModel, "hstu": HSTUModel}[settings.pop("model")]
    if not settings.pop("stock"):
        settings["lightning_module_type"] = WithoutPadding
    data = np.load(folder / "log.npz")
    seed_everything(0, verbose=False)
    # The nanoseconds keep tied events in the log's order.
    times = pd.to_datetime(data["times"] * 10**9 + np.arange(len(data["times"])))
    columns = {Columns.User: data["users"], Columns.Item: data["items"], Columns.Weight: 1.0, Columns.Datetime: times}
    kind(loss="softmax", get_trainer_func=make_trainer, **settings).fit(Dataset.construct(pd.DataFrame(columns)))
