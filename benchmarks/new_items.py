"""Hide a tenth of a log's items from training, add them with `add-items`, and rank the whole catalogue.

    python benchmarks/new_items.py LOG ITEMS --out FOLDER [--validation]

The baselines know every title, by the same text model, and their settings are chosen on validation.
"""

import argparse
import csv
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.optimize import brentq

from dense_ranks import leave_out_seen, target_ranks
from harness import NETWORK_ALONE, nownext
from nownext_core.bundle.bundle import Bundle
from nownext_core.data.log import Log
from nownext_core.data.splits import Cases, split_log
from nownext_core.evaluation.metrics import summarise
from nownext_core.logs.items import read_items
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.model.windows import Windows
from nownext_core.retrieval.top_k import best_numbers
from nownext_core.util.arrays import Bools, Floats
from nownext_core.util.progress import progress_bar
from nownext_training.content.text import Embedder
from nownext_training.data.known_events import KnownEvents
from nownext_training.semantic.quantiser import whitened

Score = Callable[[Windows], Floats]


def write_without(log: Log, hidden: Bools, path: Path) -> None:
    """Users left with under three events go too: a split would hold nothing of theirs out, and so leak their cases."""
    kept = ~hidden[log.items]
    kept &= (np.bincount(log.users[kept], minlength=len(log.user_ids)) >= 3)[log.users]
    events = zip(log.users[kept], log.items[kept], log.times[kept], strict=True)
    rows = [(log.user_ids[user], log.item_ids[item], time) for user, item, time in events]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("user_id", "item_id", "timestamp"), *rows])


def judge(score: Score, events: KnownEvents, cases: Cases, new: Bools) -> dict[str, float]:
    """Figures by the kind of target, with seen items left out, and the share of places that new items take."""
    cases = cases[np.argsort(cases.ends - cases.starts)]
    targets, ranks, ranks_among_new, listed = events.numbers[cases.targets], [], [], []
    with progress_bar() as bar:
        for start in bar.track(range(0, len(cases), 128), description="Ranking"):
            part = slice(start, start + 128)
            scores = score(events.windows(cases[part], 50))
            leave_out_seen(scores, events, cases[part])
            ranks += target_ranks(scores, targets[part]).tolist()
            ranks_among_new += target_ranks(np.where(new, scores, -np.inf), targets[part]).tolist()
            listed += [new[best_numbers(row, 50)] for row in scores]
    of_new, of_old = (summarise(np.array(ranks)[chosen]) for chosen in (new[targets], ~new[targets]))
    return {
        "new HR@10": of_new["hr@10"],
        "new NDCG@10": of_new["ndcg@10"],
        "old HR@10": of_old["hr@10"],
        "old NDCG@10": of_old["ndcg@10"],
        **{f"share@{k}": np.array(listed)[:, :k].mean() for k in (1, 10, 50)},
        "HR@10 among new items": summarise(np.array(ranks_among_new)[new[targets]])["hr@10"],
    }


def nearest_titles(vectors: Floats, decay: float) -> Score:
    """By the cosine with the history's weighted sum. With no decay left, that is the last item alone."""

    def score(windows: Windows) -> Floats:
        ages = windows.lengths[:, None] - 1 - np.arange(windows.items.shape[1])
        weights = np.where(ages >= 0, decay ** ages.clip(min=0), 0).astype(np.float32)
        sums = (weights[:, None] @ vectors[windows.items])[:, 0]
        return sums / np.linalg.norm(sums, axis=1, keepdims=True) @ vectors.T

    return score


def best_baseline(vectors: Floats, events: KnownEvents, cases: Cases, new: Bools) -> tuple[str, Score]:
    variances, axes = np.linalg.eigh(np.cov(vectors[~new].T))
    tried, cases = {}, cases[new[events.numbers[cases.targets]]]
    for kept in (128, 256, len(variances) - 4):  # A normalising layer leaves the last few empty.
        projection = (axes[:, -kept:] / np.sqrt(variances[-kept:])).astype(np.float32)
        white = whitened(vectors, vectors[~new].mean(axis=0), projection)
        for decay in (0.0, 0.5, 0.7, 0.85):
            tried[f"nearest titles, whitened to {kept}, decay {decay}"] = nearest_titles(white, decay)
    return max(tried.items(), key=lambda pair: judge(pair[1], events, cases, new)["new HR@10"])


def lifted(score: Score, share: float, events: KnownEvents, cases: Cases, new: Bools) -> Score:
    """With as much added to new items' cosines as gives them this share of the lists."""

    def by(lift: float) -> Score:
        return lambda windows: score(windows) + np.float32(lift) * new

    return by(brentq(lambda lift: judge(by(lift), events, cases, new)["share@10"] - share, -1, 1, xtol=1e-3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("items", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--validation", action="store_true", help="judge on the validation cases, for tuning")
    arguments = parser.parse_args()
    log, out = read_log(arguments.log, LogOptions()), arguments.out
    hidden = np.zeros(len(log.item_ids), dtype=bool)
    hidden[np.random.default_rng(0).choice(len(hidden), len(hidden) // 10, replace=False)] = True
    out.mkdir(parents=True, exist_ok=True)
    write_without(log, hidden, out / "log.csv")
    flags = ("--items", arguments.items, "--preset", "rpg", *NETWORK_ALONE)
    nownext("train", out / "log.csv", "--out", out / "run", "--split", "leave-one-out", "--resume", *flags)
    bundles = {}
    with tempfile.TemporaryDirectory() as scratch:
        nownext("export", out / "run", "--out", trained := Path(scratch, "trained"))
        for exposure in (0.25, 1, 2):
            folder = Path(scratch, str(exposure))
            nownext("add-items", trained, "--items", arguments.items, "--out", folder, "--exposure", exposure)
            bundles[exposure] = Bundle(folder)
    scorers: dict[str, Score] = {f"rpg, new-item boost {exposure}": added.scores for exposure, added in bundles.items()}
    bundle = bundles[2]

    # A hidden item without a title could not be added, so nothing can find it and its cases are left out.
    events, split = KnownEvents(log, bundle.item_ids, bundle.card.inputs), split_log(log, "leave-one-out", "ordered")
    validation, test = (
        part[(events.numbers[part.targets] >= 0) & (events.history_lengths(part) > 0)]
        for part in (split.validation, split.test)
    )
    new = np.arange(len(bundle.item_ids)) >= len(bundle.item_ids) - bundle.card.scorer.added
    texts = read_items(arguments.items, content=True)[0].texts
    vectors = Embedder(bundle.card.scorer.text_model.name).embed([texts.get(item, "") for item in bundle.item_ids])
    scorers["rpg, listing no new item"] = lambda windows: np.where(new, -np.inf, bundle.scores(windows))
    scorers["nearest titles to the last item's"] = nearest_titles(vectors, 0.0)
    name, best = best_baseline(vectors, events, validation, new)
    share = judge(bundle.scores, events, validation.sample(3000), new)["share@10"]
    scorers[name] = best
    scorers["the same, with the share of new-item boost 2"] = lifted(best, share, events, validation.sample(3000), new)
    cases = validation if arguments.validation else test
    print(f"{new.sum():,} new items; {new[events.numbers[cases.targets]].sum():,} of {len(cases):,} targets are new")
    for name, score in scorers.items():
        print(name, *(f"{key} {value:.4f}" for key, value in judge(score, events, cases, new).items()), sep="; ")


if __name__ == "__main__":
    main()
