"""The picture of a run."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nownext_core.util.folders import replaced_file
from nownext_training.run import RunRecord


def plot_epochs(record: RunRecord, path: Path) -> None:
    figure = Figure(figsize=(9, 3.4))
    figure.subplots_adjust(left=0.09, right=0.98, bottom=0.15, wspace=0.27)
    figure.suptitle(record.settings.encoding)
    loss, quality = figure.subplots(1, 2)
    numbers = [epoch.epoch for epoch in record.epochs]
    loss.plot(numbers, [epoch.loss for epoch in record.epochs], marker=".")
    loss.set(xlabel="epoch", ylabel="training loss")
    for key, label in (("ndcg@10", "all cases"), ("later", "later cases")):
        quality.plot(numbers, [epoch.validation[key] for epoch in record.epochs], marker=".", label=label)
    quality.axvline(record.best_epoch().epoch, color="grey", linestyle=":", label="kept")
    quality.set(xlabel="epoch", ylabel="validation NDCG@10")
    quality.legend()
    for axes in (loss, quality):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    with replaced_file(path) as draft:
        figure.savefig(draft, dpi=110)
