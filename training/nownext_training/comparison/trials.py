"""One trial is one encoding under one seed: its run, and what was measured on it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from nownext_core.data.splits import cases_of
from nownext_core.data.times import MINUTE, SECOND
from nownext_core.errors import NownextError
from nownext_core.evaluation.evaluator import affordable
from nownext_core.evaluation.metrics import summarise
from nownext_core.evaluation.replay import Replay, RequestSettings
from nownext_core.util.folders import replaced_file
from nownext_training.comparison.probes import probe
from nownext_training.fit.trainer import train
from nownext_training.hardware import Hardware
from nownext_training.item_content import Content
from nownext_training.run import Run
from nownext_training.setup.job import Job, JobSpec, plan_job
from nownext_training.torch_model import TorchModel

LEADS = {"0s": 0, "30s": 30 * SECOND, "10m": 10 * MINUTE}
WITH_CONTEXT = "+context"
_MEASURES = "measures.json"


def job_for(spec: JobSpec, name: str, seed: int) -> Job:
    """A name is an encoding, which runs without request context unless it ends in +context."""
    chosen = {"encoding": name.removesuffix(WITH_CONTEXT), "context": name.endswith(WITH_CONTEXT), "seed": seed}
    return plan_job(replace(spec, choices={**spec.choices, **chosen}))


def run_trial(job: Job, content: Content | None, folder: Path, hardware: Hardware) -> dict[str, Any]:
    """Whatever a killed comparison had finished is used again."""

    def measure(model: TorchModel) -> None:
        with replaced_file(folder / _MEASURES) as draft:
            draft.write_text(json.dumps(_measure(job, model)))

    record = train(job, folder, hardware, resume=True, content=content, before_refit=measure)
    if not (folder / _MEASURES).exists():
        if record.card.refit:
            raise NownextError(f"{folder} has learned its test cases, and lacks {_MEASURES}. Remove that run.")
        measure(Run(folder).model())
    return {**json.loads((folder / _MEASURES).read_text()), "figures": record.card.metrics}


def _measure(job: Job, model: TorchModel) -> dict[str, Any]:
    replay = Replay(model, job.data.served)
    split = job.data.split
    validation, test = (affordable(cases, len(model.item_ids)) for cases in (split.validation, split.test))
    ranks = {name: replay.ranks(test, RequestSettings(lead=lead)).ranks for name, lead in LEADS.items()}
    trained = job.data.events
    # Where the catalogue turns over fast, the network may know no item of a test case.
    probed = test if trained.history_lengths(test).any() else cases_of(job.data.log, job.card.ties, split.training)
    probed = probed[trained.history_lengths(probed) > 0].sample(256)
    return {
        "validation": summarise(replay.ranks(validation).ranks)["ndcg@10"],
        "ranks": ranks["0s"].clip(max=10**9).tolist(),
        "by_lead": {name: summarise(found)["ndcg@10"] for name, found in ranks.items()},
        **probe(model.network, trained.windows(probed, job.settings.window)),
    }
