"""One trial is one encoding under one seed: its run, and what was measured on it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from nownext_core.data.times import MINUTE, SECOND
from nownext_core.evaluation.evaluator import affordable
from nownext_core.evaluation.metrics import summarise
from nownext_core.evaluation.ranks import rank_model
from nownext_core.util.folders import replaced_file
from nownext_training.comparison.probes import probe
from nownext_training.fit.trainer import train
from nownext_training.hardware import Hardware
from nownext_training.run import Content, Run
from nownext_training.setup.job import Job, JobSpec, plan_job
from nownext_training.setup.planning import NETWORK_ALONE

LEADS = {"0s": 0, "30s": 30 * SECOND, "10m": 10 * MINUTE}
WITH_CONTEXT = "+context"
_MEASURES = "measures.json"


def job_for(spec: JobSpec, name: str, seed: int) -> Job:
    """A name is an encoding, which runs without request context unless it ends in +context."""
    chosen = {"encoding": name.removesuffix(WITH_CONTEXT), "context": name.endswith(WITH_CONTEXT), "seed": seed}
    return plan_job(replace(spec, choices={**NETWORK_ALONE, **spec.choices, **chosen}))


def run_trial(job: Job, content: Content | None, folder: Path, hardware: Hardware) -> dict[str, Any]:
    """Whatever a killed comparison had finished is used again."""
    record = train(job, folder, hardware, resume=True, content=content)
    if not (folder / _MEASURES).exists():
        with replaced_file(folder / _MEASURES) as draft:
            draft.write_text(json.dumps(_measure(job, Run(folder))))
    return {**json.loads((folder / _MEASURES).read_text()), "figures": record.card.metrics}


def _measure(job: Job, run: Run) -> dict[str, Any]:
    model, events, split = run.model(), job.data.events, job.data.split
    validation, test = (affordable(cases, events.item_count) for cases in (split.validation, split.test))
    ranks = {name: rank_model(model, events, test, lead).ranks for name, lead in LEADS.items()}
    return {
        "validation": summarise(rank_model(model, events, validation).ranks)["ndcg@10"],
        "ranks": ranks["0s"].clip(max=10**9).tolist(),
        "by_lead": {name: summarise(found)["ndcg@10"] for name, found in ranks.items()},
        **probe(model.network, events.windows(test[events.history_lengths(test) > 0].sample(256), job.settings.window)),
    }
