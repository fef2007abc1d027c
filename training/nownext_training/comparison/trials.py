"""One trial is one encoding under one seed: its run, and what was measured on it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from nownext_core.data.times import MINUTE, SECOND
from nownext_core.evaluation.evaluator import affordable, rank_model
from nownext_core.evaluation.metrics import summarise
from nownext_core.util.folders import replaced_file
from nownext_training.comparison.probes import probe
from nownext_training.fit.trainer import train
from nownext_training.hardware import Hardware
from nownext_training.run import Run
from nownext_training.setup.job import Job, Request

LEADS = {"0s": 0, "30s": 30 * SECOND, "10m": 10 * MINUTE}
WITH_CONTEXT = "+context"
_MEASURES = "measures.json"


def job_for(request: Request, name: str, seed: int, like: Job | None = None) -> Job:
    """A name is an encoding, which runs without request context unless it ends in +context.

    It takes any semantic ids from `like`: they are slow to make, and all trials must have the same.
    """
    chosen = {"encoding": name.removesuffix(WITH_CONTEXT), "context": name.endswith(WITH_CONTEXT), "seed": seed}
    job = Job(replace(request, choices={**request.choices, **chosen}))
    if like:
        job.semantic_ids = like.semantic_ids
    return job


def run_trial(job: Job, folder: Path, hardware: Hardware) -> dict[str, Any]:
    """Whatever a killed comparison had finished is used again."""
    record = train(job, folder, hardware, resume=True)
    if not (folder / _MEASURES).exists():
        with replaced_file(folder / _MEASURES) as draft:
            draft.write_text(json.dumps(_measure(job, Run(folder))))
    return {**json.loads((folder / _MEASURES).read_text()), "figures": record.card.metrics}


def _measure(job: Job, run: Run) -> dict[str, Any]:
    model, test = run.model(), affordable(job.split.test, job.events)
    ranks = {name: rank_model(model, job.events, test, lead).ranks for name, lead in LEADS.items()}
    return {
        "validation": summarise(rank_model(model, job.events, affordable(job.split.validation, job.events)).ranks)[
            "ndcg@10"
        ],
        "ranks": ranks["0s"].clip(max=10**9).tolist(),
        "by_lead": {name: summarise(found)["ndcg@10"] for name, found in ranks.items()},
        **probe(model.network, job.events.windows(test.sample(256), job.settings.window)),
    }
