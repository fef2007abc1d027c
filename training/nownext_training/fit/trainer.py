"""Training a run: epochs, early stopping, the test, and the refit."""

import math
import time
from pathlib import Path
from typing import Any

import numpy as np

from nownext_core.errors import NownextError
from nownext_core.evaluation.evaluator import evaluate, figures, rank_model
from nownext_core.util.progress import progress_bar, say, warn
from nownext_training.fit.learner import Learner
from nownext_training.fit.plots import plot_epochs
from nownext_training.hardware import Hardware, threads_for
from nownext_training.run import CHECKPOINT, PLOT, RECORD, WEIGHTS, EpochFigures, Run, RunRecord, TorchModel
from nownext_training.semantic.ids import SemanticIds
from nownext_training.setup.job import Job
from nownext_training.setup.planning import explain
from nownext_training.setup.run_folder import create_run, require_same_job
from nownext_training.setup.weights import initial_network, make_semantic_ids


def train(
    job: Job, folder: Path, hardware: Hardware, resume: bool = False, semantic_ids: SemanticIds | None = None
) -> RunRecord:
    """A resumed run keeps its own semantic ids. Any other makes them, unless they are given."""
    run, begun = Run(folder), resume and (folder / RECORD).exists()
    if begun:
        require_same_job(job, run)
        if run.record().finished:
            return run.record()
    semantic_ids = run.semantic_ids() if begun else semantic_ids or make_semantic_ids(job)
    learner = Learner(initial_network(job, semantic_ids), job.data.sequences, hardware)
    with threads_for(learner.network.size()):
        return _train(job, semantic_ids, learner, run, begun)


def _train(job: Job, semantic_ids: SemanticIds | None, learner: Learner, run: Run, begun: bool) -> RunRecord:
    folder, hardware = run.folder, learner.hardware
    hardware.total(0)  # Every process has looked at the folder before the first one changes it.
    if hardware.leads:
        _announce(job, semantic_ids, learner)
        if not begun:
            create_run(job, semantic_ids, folder)
    fresh = RunRecord(card=job.card, settings=job.settings)
    record, state = (run.checkpoint() if begun else None) or (fresh, {})
    trainer = _Trainer(job, run, record, hardware)
    if not record.refit_epochs:
        if state:
            learner.restore(state)
        trainer.fit(learner)
    if job.settings.refit:
        learner = Learner(initial_network(job, semantic_ids), job.data.all_sequences(), hardware)
        if record.refit_epochs:
            learner.restore(state)
        trainer.refit(learner)
    if hardware.leads:
        record.finished = True
        plot_epochs(record, folder / PLOT)
        run.write_record(record)
        (folder / CHECKPOINT).unlink()
    return record


def _announce(job: Job, ids: SemanticIds | None, learner: Learner) -> None:
    network, settings = learner.network, job.settings
    for line in explain(job.profile, settings):
        say(line)
    for warning in job.profile.warnings:
        warn(warning)
    say(f"Encoding: {settings.encoding}; {network.encoding.describe()}".removesuffix("; "))
    if ids:
        distinct, (codebooks, codes, _) = len(np.unique(ids.codes, axis=0)), ids.quantiser.centroids.shape
        source = f"texts, by {ids.text_model.name}" if ids.text_model else "the given vectors"
        say(f"Semantic ids: {codebooks} codebooks of {codes}, from {source}; {distinct:,} of {len(ids.codes):,} differ")
    loss = "a softmax for each codebook" if settings.code_heads else f"{settings.loss} softmax"
    precision = "bfloat16" if learner.mixed_precision else "float32"
    say(
        f"Model: {network.size():,} parameters, window {settings.window}, {loss}, "
        f"{precision} on {learner.hardware.device}"
    )


def _warn_of_baselines(found: dict[str, Any]) -> None:
    for name, baseline in found["baselines"].items():
        if baseline["ndcg@10"] > found["ndcg@10"]:
            warn(
                f"the model loses to the baseline {name}: test NDCG@10 {found['ndcg@10']:.4f} against "
                f"{baseline['ndcg@10']:.4f}. It may need more epochs, more data or another preset."
            )


class _Trainer:
    """Runs the epochs of one run, and saves its checkpoints and figures."""

    def __init__(self, job: Job, run: Run, record: RunRecord, hardware: Hardware) -> None:
        self.job, self.run, self.record, self.hardware = job, run, record, hardware

    def fit(self, learner: Learner) -> None:
        job, record = self.job, self.record
        model = TorchModel(job.card, job.data.item_ids, learner.average)
        cases = job.data.split.validation.sample(job.settings.validation_cases)
        while self.hardware.total(self.hardware.leads and self._improving()):
            started, epoch = time.perf_counter(), len(record.epochs) + 1
            loss = self._train_epoch(learner, epoch, "Epoch")
            if not self.hardware.leads:
                record.epochs.append(EpochFigures(epoch=epoch, seconds=0, loss=loss, validation={}))
                continue
            found = figures(job.data.log, cases, rank_model(model, job.data.events, cases).ranks)
            validation = {
                "hr@10": found["hr@10"],
                "ndcg@10": found["ndcg@10"],
                "later": found["later"]["ndcg@10"],
            }
            seconds = round(time.perf_counter() - started, 2)
            record.epochs.append(EpochFigures(epoch=epoch, seconds=seconds, loss=loss, validation=validation))
            say(f"Epoch {epoch}: loss {loss:.3f}, validation NDCG@10 {found['ndcg@10']:.4f}, {seconds:.1f} s")
            if record.best_epoch().epoch == epoch:
                self.run.write_tensors(WEIGHTS, learner.average.state_dict())
            self._save(learner)
        if self.hardware.leads:
            model.network.load_state_dict(self.run.tensors(WEIGHTS))
            record.card.metrics = evaluate(model, job.data.log)
            _warn_of_baselines(record.card.metrics)

    def _improving(self) -> bool:
        done, settings = len(self.record.epochs), self.job.settings
        return done == 0 or (done < settings.epochs and done - self.record.best_epoch().epoch < settings.patience)

    def refit(self, learner: Learner) -> None:
        """Train again on every event, for as many epochs as validation chose."""
        record, leads = self.record, self.hardware.leads
        epochs = int(self.hardware.total(record.best_epoch().epoch if leads else 0))
        while record.refit_epochs < epochs:
            loss = self._train_epoch(learner, record.refit_epochs + 1, "Refit")
            record.refit_epochs += 1
            if leads:
                say(f"Refit {record.refit_epochs} of {epochs}: loss {loss:.3f}")
                self._save(learner)
        if leads:
            self.run.write_tensors(WEIGHTS, learner.average.state_dict())

    def _train_epoch(self, learner: Learner, epoch: int, label: str) -> float:
        with progress_bar() as bar:
            task = bar.add_task(f"{label} {epoch}", visible=self.hardware.leads)
            loss = learner.train_epoch(epoch, lambda done, total: bar.update(task, completed=done, total=total))
        if math.isnan(loss):
            kept = f" {self.run.folder} keeps the last good checkpoint." if self.record.epochs else ""
            raise NownextError(
                f"The loss turned NaN in epoch {epoch}.{kept} Train again with a lower learning_rate in --config."
            )
        return loss

    def _save(self, learner: Learner) -> None:
        self.run.write_tensors(CHECKPOINT, learner.state(), self.record)
        self.run.write_record(self.record)
