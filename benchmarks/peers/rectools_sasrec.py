"""RecTools' SASRec, for training_speed.py. It runs in an environment of its own, with `rectools[torch]`.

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
from rectools.models import SASRecModel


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
        histories = np.take_along_axis(histories, np.argsort(histories > 0, axis=1, kind="stable"), axis=1)
        users = [network.encode_sessions({"x": x}, vectors)[:, -1] for x in torch.from_numpy(histories).split(256)]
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
    precision = settings.pop("precision")
    data = np.load(folder / "log.npz")
    seed_everything(0, verbose=False)
    order = pd.to_datetime(np.arange(len(data["users"])), unit="s")  # Keeps tied events in the log's order.
    columns = {Columns.User: data["users"], Columns.Item: data["items"], Columns.Weight: 1.0, Columns.Datetime: order}
    SASRecModel(loss="softmax", get_trainer_func=make_trainer, **settings).fit(Dataset.construct(pd.DataFrame(columns)))
