"""Warm starts beside training from scratch, night after night. It goes on from where it was stopped.

    python benchmarks/nightly.py LOG --out FOLDER [--items FILE] [--nights 30] [--scratch-every 1] [--days 1]

The nights are the log's last days that have events. Each night's model has learned everything before it, and is judged
on the next `--days`. The first model is also never retrained. Times are the processor's, for training alone.
"""

import argparse
import json
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from nownext.retraining.candidate import nightly_choices
from nownext_core.data.times import DAY
from nownext_core.evaluation.against import ranks_as_served, shared_cases
from nownext_core.evaluation.metrics import summarise
from nownext_core.evaluation.verdict import judge
from nownext_core.logs.items import ItemFile, read_items
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_training.fit.trainer import train
from nownext_training.hardware import Hardware, find_device
from nownext_training.run import Run
from nownext_training.setup.job import JobSpec, plan_job


def report(nights: list[dict], ours: str, theirs: str) -> None:
    both = [night for night in nights if theirs in night["ranks"]]
    for kind, label in (("", "with live signals"), (" alone", "the network alone")):
        users = np.concatenate([night["users"] for night in both])
        first, second = (np.concatenate([night["ranks"][name + kind] for night in both]) for name in (ours, theirs))
        verdict = judge(users, first, {theirs: second})
        print(
            f"{ours} {summarise(first)['ndcg@10']:.4f}, {theirs} {summarise(second)['ndcg@10']:.4f}, {label}: "
            "{:+.1%} ({:+.1%} to {:+.1%})".format(verdict["lift"], *verdict["interval"]),
            f"over {len(both)} nights and {len(users):,} cases",
        )
    if theirs in both[0]["seconds"]:
        seconds = [np.mean([night["seconds"][name] for night in both]) for name in (ours, theirs)]
        print("Seconds a night: {:.0f} and {:.0f}, a share of {:.2f}".format(*seconds, seconds[0] / seconds[1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--items", type=Path)
    parser.add_argument("--nights", type=int, default=30)
    parser.add_argument("--scratch-every", type=int, default=1)
    parser.add_argument("--days", type=int, default=1)
    arguments = parser.parse_args()
    log, out, hardware = read_log(arguments.log, LogOptions()), arguments.out, Hardware(find_device("cpu"))
    items = read_items(arguments.items)[0] if arguments.items else ItemFile()
    days = np.append(np.unique(log.times // DAY), log.times.max() // DAY + 1)[-arguments.nights - arguments.days - 1 :]

    def trained(name: str, night: int, earlier: Run | None = None) -> float:
        choices = nightly_choices(earlier.record()) if earlier else {"split": "time", "refit": True}
        started, past = time.process_time(), log.where(log.times < days[night] * DAY)
        spec = JobSpec(past, LogOptions(), choices, items, earlier and earlier.folder, after_its_log=True)
        train(plan_job(spec), out / f"{name}-{night}", hardware, resume=True)
        return time.process_time() - started

    trained("warm", 0)
    for night in range(1, arguments.nights + 1):
        if (out / f"{night}.json").exists():
            continue
        for name in ("warm", "scratch"):
            shutil.rmtree(out / f"{name}-{night}", ignore_errors=True)  # A resumed run would seem quick.
        seconds = {"warm": trained("warm", night, Run(out / f"warm-{night - 1}"))}
        if night % arguments.scratch_every == 0:
            seconds["scratch"] = trained("scratch", night)
        models = {name: Run(out / f"{name}-{night}").model() for name in seconds} | {
            "frozen": Run(out / "warm-0").model()
        }
        models |= {f"{name} alone": replace(model, reranker=None) for name, model in models.items()}
        seen = log.where(log.times < days[night + (arguments.days if "scratch" in seconds else 1)] * DAY)
        cases = shared_cases(models["warm"].card, models["warm"].card, seen, days[night] * DAY)
        ranks = {name: ranks_as_served(model, seen, cases).tolist() for name, model in models.items()}
        users = [seen.user_ids[user] for user in seen.users[cases.targets]]
        next_day = (seen.times[cases.targets] < days[night + 1] * DAY).tolist()
        record = {"seconds": seconds, "users": users, "ranks": ranks, "next_day": next_day}
        (out / f"{night}.json").write_text(json.dumps(record))
    nights = [json.loads((out / f"{night}.json").read_text()) for night in range(1, arguments.nights + 1)]
    if arguments.scratch_every <= arguments.nights:
        report(nights, "warm", "scratch")
    for night in nights:
        night["users"] = np.array(night["users"])[night["next_day"]]
        night["ranks"] = {name: np.array(ranks)[night["next_day"]] for name, ranks in night["ranks"].items()}
    report(nights, "warm", "frozen")


if __name__ == "__main__":
    main()
