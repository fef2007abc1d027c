"""Training a run: epochs, early stopping, the test, and the refit."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nownext_core.errors import NownextError
from nownext_core.evaluation.evaluator import evaluate, figures, warn_of_unread_types
from nownext_core.evaluation.replay import Replay, RequestSettings
from nownext_core.evaluation.served_log import EVENTS_TO_LOOK_BACK
from nownext_core.evaluation.verdict import announce
from nownext_core.model.reranker import PRIORS
from nownext_core.util.progress import progress_bar, say, stage, warn
from nownext_training.fit.learner import Learner
from nownext_training.fit.network_worth import NetworkWorth
from nownext_training.fit.plots import plot_epochs
from nownext_training.fit.second_stage import fit_second_stage, item_priors, reranker_card, train_ranker, without_layers
from nownext_training.fit.stored_counts import stored_counts
from nownext_training.hardware import Hardware, repeatable, threads_for
from nownext_training.item_content import Content
from nownext_training.model.ranker import Ranker
from nownext_training.run import CHECKPOINT, PLOT, RANKER, RECORD, WEIGHTS, EpochFigures, Run, RunRecord
from nownext_training.semantic.ids import SemanticIds
from nownext_training.setup.content import make_content
from nownext_training.setup.job import Job
from nownext_training.setup.planning import explain
from nownext_training.setup.run_folder import create_run, reopen_run
from nownext_training.setup.weights import initial_network
from nownext_training.torch_model import TorchModel, as_served

Check = Callable[[TorchModel], None]  # It gets the tested model, and may raise.
_FEWEST_CASES = 500
_LEAST_GAIN = 0.003  # In the loss of a target, so about 0.3% of its chance.
_PATIENCE_AFTER_A_RANKER = 3
_GAIN_OF_A_START = 0.1  # In the network's own NDCG, from one epoch.
_REFIT_BUDGET = 0.4  # Of the events that the epochs before it read.


def train(
    job: Job,
    folder: Path,
    hardware: Hardware,
    resume: bool = False,
    content: Content | None = None,
    before_refit: Check = lambda _: None,
) -> RunRecord:
    """A resumed run keeps its own content. Any other makes it, unless it is given."""
    run, begun = Run(folder), resume and (folder / RECORD).exists()
    if begun:
        reopen_run(job, run)
        if run.record().finished:
            return run.record()
    content = run.content() if begun else content or make_content(job)
    learner = Learner(initial_network(job, content), job.data.sequences, hardware)
    with threads_for(learner.network.size()), repeatable(hardware.device):
        return _train(job, content, learner, run, begun, before_refit)


def _train(job: Job, content: Content, learner: Learner, run: Run, begun: bool, before_refit: Check) -> RunRecord:
    folder, hardware = run.folder, learner.hardware
    hardware.total(0)  # Every process has looked at the folder before the first one changes it.
    if hardware.leads:
        _announce(job, content.semantic_ids, learner)
        if not begun:
            create_run(job, content, folder)
    fresh = RunRecord(card=job.card, settings=job.settings)
    record, state = (run.checkpoint() if begun else None) or (fresh, {})
    trainer = _Trainer(job, run, record, hardware)
    if not record.refit_epochs:
        if state:
            learner.restore(state)
        trainer.fit(learner, content)
        learner.optimizer.state.clear()  # It is twice the size of the weights.
        if hardware.leads:
            before_refit(trainer.finish(learner, content))
    if job.settings.refit:
        network = content.network(job.settings, len(job.data.item_ids))
        if hardware.leads:  # The other processes get its weights.
            network.load_state_dict(run.tensors(WEIGHTS))
        learner = Learner(network, job.data.refit_sequences(), hardware)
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


class _Trainer:
    """Runs the epochs of one run, and saves its checkpoints and figures."""

    def __init__(self, job: Job, run: Run, record: RunRecord, hardware: Hardware) -> None:
        self.job, self.run, self.record, self.hardware = job, run, record, hardware
        self.ranker: Ranker | None = None

    def _with_ranker(self, learner: Learner, content: Content) -> TorchModel | None:
        """Return the network with the run's ranker, which is trained first if need be, and needs no network."""
        job = self.job
        if not (self.hardware.leads and job.settings.trends):
            return None
        network = TorchModel(
            job.card, job.data.item_ids, learner.average, hidden=job.data.late, catalogue=job.catalogue
        )
        model = without_layers(job, network, content)
        stage.text = "Training the ranker."
        if self.record.epochs and (self.run.folder / RANKER).exists():
            self.ranker = self.run.ranker(job.settings)
        elif ranker := train_ranker(job, model, self.hardware.cores):
            self.run.write_tensors(RANKER, ranker.state_dict())
            self.ranker = ranker
        return replace(model, ranker=self.ranker) if self.ranker else None

    def fit(self, learner: Learner, content: Content) -> None:
        job, record = self.job, self.record
        every = job.data.split.validation
        cases = every[job.data.log.times[every.targets] > job.card.learned_until].sample(job.settings.validation_cases)
        record.stops_early = not job.card.learned_until or len(cases) >= min(
            _FEWEST_CASES, job.settings.validation_cases
        )
        if self.hardware.leads and not record.stops_early:
            say(f"Too few validation cases are new to the earlier run. Training for {self._most_epochs()} epochs.")
        ranked = self._with_ranker(learner, content)
        worth = NetworkWorth(job, ranked, cases) if ranked and len(cases) >= _FEWEST_CASES else None
        while self.hardware.total(self.hardware.leads and self._improving()):
            started, epoch = time.perf_counter(), len(record.epochs) + 1
            stage.text = f"Epoch {epoch} of at most {self._most_epochs()}."
            loss = self._train_epoch(learner, epoch, "Epoch")
            if not self.hardware.leads:
                record.epochs.append(EpochFigures(epoch=epoch, seconds=0, loss=loss, validation={}))
                continue
            model = TorchModel(job.card, job.data.item_ids, learner.average, hidden=job.data.late)
            ranks = Replay(model, job.data.served).ranks(cases, RequestSettings(k=10)).ranks
            found = figures(job.data.log, cases, ranks)
            validation = {
                "hr@10": found["hr@10"],
                "ndcg@10": found["ndcg@10"],
                "later": found["later"]["ndcg@10"],
            }
            if worth:
                validation["worth"] = worth.of(model)
            seconds = round(time.perf_counter() - started, 2)
            record.epochs.append(EpochFigures(epoch=epoch, seconds=seconds, loss=loss, validation=validation))
            figure = f"the network's validation NDCG@10 {found['ndcg@10']:.4f}, " if len(cases) else ""
            figure += f"adds {validation['worth']:.1%} to the ranker, " if worth else ""
            say(f"Epoch {epoch}: loss {loss:.3f}, {figure}{seconds:.1f} s")
            if record.best_epoch().epoch == epoch:
                self.run.write_tensors(WEIGHTS, learner.average.state_dict())
            self._save(learner)

    def finish(self, learner: Learner, content: Content) -> TorchModel:
        """Fit the second stage to the best epoch's network, and test the two together."""
        job = self.job
        stage.text = "Testing the model on the newest events."
        learner.average.load_state_dict(self.run.tensors(WEIGHTS))
        vocabulary = job.data.vocabulary(job.catalogue)
        at_the_cut = as_served(job.card, learner.average, vocabulary, content, job.data.late)
        model = fit_second_stage(job, replace(at_the_cut, ranker=self.ranker), content)
        if model.reranker:
            counts = {}
            if model.ranker:
                lately = job.data.log.newest(job.data.counted, EVENTS_TO_LOOK_BACK)
                counts = stored_counts(job.data.log.where(lately), job.card, job.data.item_ids).arrays()
            self.run.write_reranker({**model.reranker.arrays, **counts})
        if model.ranker and model.ranker is not self.ranker:  # It is that of the earlier run.
            self.run.write_tensors(RANKER, model.ranker.state_dict())
        card = self.record.card
        card.reranker = model.card.reranker
        card.too_few_users = reranker_card(job.settings) is not None and model.reranker is None
        card.still_improving = self.record.best_epoch().epoch == len(self.record.epochs) and not self._adds_no_more()
        card.metrics = self._test(model)
        announce(card, card.metrics)
        warn_of_unread_types(job.card, job.spec.log)
        return model

    def _test(self, model: TorchModel) -> dict[str, Any]:
        job = self.job
        log, split = job.data.log, job.data.split
        cases = split.test[log.times[split.test.targets] > job.card.learned_until]
        if not len(cases):
            warn("the run of --from has learned every test case, so there are no figures. Give it a newer log.")
            return {}
        return evaluate(model, job.data.served, replace(split, test=cases))

    def _most_epochs(self) -> int:
        settings = self.job.settings
        is_asked_for = self.record.stops_early or "epochs" in self.job.spec.choices
        return settings.epochs if is_asked_for else min(settings.epochs, settings.patience)

    def _improving(self) -> bool:
        done, settings = len(self.record.epochs), self.job.settings
        if self._adds_no_more():
            return False
        return done == 0 or (done < self._most_epochs() and done - self.record.best_epoch().epoch < settings.patience)

    def _adds_no_more(self) -> bool:
        """Return whether the last epochs have added next to nothing to the ranker, and the network has got going."""
        worths = [epoch.validation["worth"] for epoch in self.record.epochs if "worth" in epoch.validation]
        patience = self.job.settings.patience if "patience" in self.job.spec.choices else _PATIENCE_AFTER_A_RANKER
        if len(worths) <= patience:
            return False
        *earlier, last = (epoch.validation["ndcg@10"] for epoch in self.record.epochs)
        is_starting = last > (1 + _GAIN_OF_A_START) * max(earlier)
        return max(worths[-patience:]) < max(worths[:-patience]) + _LEAST_GAIN and not is_starting

    def refit(self, learner: Learner) -> None:
        """Go on from the best epoch with the held-out events too, as often as it saw the others if time allows."""
        record, leads = self.record, self.hardware.leads
        budget = _REFIT_BUDGET * len(record.epochs) * self.job.data.sequences.epoch_size()
        affordable = max(int(budget / learner.sequences.epoch_size()), 1)
        epochs = int(self.hardware.total(min(record.best_epoch().epoch, affordable) if leads else 0))
        while record.refit_epochs < epochs:
            stage.text = f"Learning the newest events too: epoch {record.refit_epochs + 1} of {epochs}."
            loss = self._train_epoch(learner, record.refit_epochs + 1, "Refit")
            record.refit_epochs += 1
            if leads:
                say(f"Refit {record.refit_epochs} of {epochs}: loss {loss:.3f}")
                self._save(learner)
        if leads:
            self.run.write_tensors(WEIGHTS, learner.average.state_dict())
        if leads and record.card.reranker:
            # Its weights stay: they were fitted to a network that had not learned the events that they were fitted on.
            arrays = self.run.reranker_arrays()
            priors = item_priors(self.job, arrays[PRIORS].shape[1] - 1, refitted=True)
            self.run.write_reranker({**arrays, PRIORS: priors})

    def _train_epoch(self, learner: Learner, epoch: int, label: str) -> float:
        with progress_bar() as bar:
            task = bar.add_task(f"{label} {epoch}", total=None, visible=self.hardware.leads)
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
