"""Training a new model with the live one's settings, and judging it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from nownext.retraining.gate import FEWEST_USERS, MARGIN, Decision, decide, held_out_cases, user_weeks
from nownext.retraining.items import with_live_codes
from nownext.retraining.settings import fitted_to, inherited_choices
from nownext_core.bundle.bundle import Bundle
from nownext_core.bundle.manifest import NEW_ITEM_BOOST
from nownext_core.data.families import parents_in
from nownext_core.data.log import Log
from nownext_core.data.splits import Cases
from nownext_core.data.times import format_time
from nownext_core.errors import SmallLogError
from nownext_core.evaluation.against import describe, ranks_as_served
from nownext_core.evaluation.verdict import describe_lift
from nownext_core.logs.items import ItemFile
from nownext_core.util.arrays import Ints
from nownext_core.util.progress import counted, say, stage
from nownext_export.exporter import export
from nownext_export.packed_run import unpack_run
from nownext_training.fit.trainer import train
from nownext_training.hardware import Hardware
from nownext_training.run import Run
from nownext_training.setup.job import JobSpec, plan_job
from nownext_training.setup.planning import gather_choices

_MOST_CASES = 200_000
_KEPT = "The live model stays, and the next run judges on more events."


class Outcome(NamedTuple):
    """What came of one night's training. There is a bundle only if it may go live."""

    result: Literal["live", "worse", "waiting"]
    reason: str
    verdict: dict[str, Any] | None = None
    bundle: Path | None = None


@dataclass
class Candidate:
    """Makes a bundle from new weights, in `scratch`."""

    live: Bundle
    live_folder: Path
    log: Log
    items: ItemFile
    scratch: Path
    hardware: Hardware
    history: int | None  # A model learns only so much of the newest events.
    has_texts: bool  # Whether an item file was read, which has the items' full texts or vectors.
    has_whole_range: bool  # Whether `items` are all that the shop offers.
    with_defaults: bool  # Whether the settings follow from the events, as in `train`, and not from the live model.

    def make_first(self) -> Outcome:
        """Train on all events, where the live model has learned too little of them to be worth a comparison."""
        say("Training a first model on these events. Serving goes on meanwhile.")
        try:
            bundle = self._train("final", until=int(self.log.times.max()))
        except SmallLogError:
            return Outcome("waiting", "A first training needs more users with four events at different times.")
        return Outcome("live", f"A first model was trained on {counted(len(self.log), 'event')}.", bundle=bundle)

    def make(self) -> Outcome:
        """Judge a trial that has not learned the newest events. If it passes, train in the same way on all of them."""
        cases = held_out_cases(self.log, self.live.card)
        users = len(np.unique(self._users(cases)))
        if users < FEWEST_USERS:
            return Outcome("waiting", self._too_few(users))
        since = int(self.log.times[cases.targets].min())
        say(f"Training a trial, to judge on {counted(users, 'user')} from {format_time(since)} on.")
        try:
            trial = Bundle(self._train("trial", until=since - 1))
            cases = self._listable(cases.sample(_MOST_CASES), trial)
            if not len(cases):
                return Outcome("waiting", f"None of the newest events is on an item of the catalogue. {_KEPT}")
            stage.text = "Judging the new model against the live one."
            live_ranks = ranks_as_served(self.live, self.log, cases, trial)
            decision = self._judge(trial, cases, live_ranks)
            if decision.result != "live":
                return self._refusal(decision)
            say(f"{_judged(decision)} Training on all events.")
            bundle = self._train("final", until=int(self.log.times.max()))
        except SmallLogError:
            return Outcome("waiting", f"The store has too few events to train a model on. {_KEPT}{self._advice()}")
        # It has learned these cases, so it fails only if its own training went wrong.
        check = self._judge(Bundle(bundle), cases, live_ranks)
        if check.result != "live":
            return self._refusal(check)
        return Outcome("live", _judged(decision), decision.verdict, bundle)

    def _train(self, name: str, until: int) -> Path:
        """Return the bundle of a model that has learned the events up to a time."""
        card = self.live.card
        times = self.log.times
        log = self.log.where((times <= until) & (times > (until - self.history if self.history else -1)))
        if not len(log):
            raise SmallLogError("There are no events.")
        if self.with_defaults:
            choices = gather_choices(None, None, {})
        else:
            choices = fitted_to(inherited_choices(card, unpack_run(self.live_folder, self.scratch / "live")), log)
        device = str(self.hardware.device)
        spec = JobSpec(log, card.log_options, choices, self.items, device=device, has_item_file=self.has_whole_range)
        stage.text = "Preparing the events for training."
        job = plan_job(spec)
        run = Run(self.scratch / f"{name}-run")
        content = None if self.has_texts else with_live_codes(job, self.live, self.live_folder)
        train(job, run.folder, self.hardware, content=content)
        index = True if card.scorer.kind == "index" else None
        boost = None if card.scorer.exposure == NEW_ITEM_BOOST else card.scorer.exposure
        stage.text = "Exporting the model."
        export(run, self.scratch / name, card.quantized, index, boost)
        return self.scratch / name

    def _listable(self, cases: Cases, new: Bundle) -> Cases:
        """Leave out targets that the catalogue lacks. The live model must not win with items that no list may hold."""
        if new.catalogue_ids is None:
            return cases
        has_record = np.array([item_id in new.catalogue_ids for item_id in self.log.item_ids])
        return cases[has_record[self.log.items[cases.targets]]]

    def _users(self, cases: Cases) -> Ints:
        return user_weeks(self.log.users[cases.targets], self.log.times[cases.targets])

    def _judge(self, new: Bundle, cases: Cases, live_ranks: Ints) -> Decision:
        return decide(self._users(cases), ranks_as_served(new, self.log, cases), live_ranks)

    def _refusal(self, decision: Decision) -> Outcome:
        if decision.result == "worse":
            return Outcome("worse", f"{_judged(decision)} The live one stays.{self._advice()}", decision.verdict)
        reason = f"{_judged(decision)} That is too little evidence to rule out a loss of {MARGIN:.0%}. {_KEPT}"
        return Outcome("waiting", reason + self._advice(), decision.verdict)

    def _too_few(self, users: int) -> str:
        card = self.live.card
        types = card.event_types.targets or card.types
        of_type = f" of type {', '.join(types)}" if types else ""
        return (
            f"There are too few new events to judge a model on. The newer half of those{of_type} after "
            f"{format_time(card.newest_event)} has {counted(users, 'user')} with an earlier event, and it needs "
            f"{FEWEST_USERS}. {_KEPT}"
        )

    def _advice(self) -> str:
        """Name the cause, if the new model had less to learn from than the live one."""
        trained = set(self.live.item_ids[: len(self.live.item_ids) - self.live.card.scorer.added])
        parents = parents_in([self.items.catalogue])  # A model knows a family by its parent.
        if 2 * len(trained & {*self.log.item_ids, *map(parents.get, self.log.item_ids)}) < len(trained):
            return " The store has no events on most of the live model's items. Add its log with `nownext load`."
        return " A longer --history gives it more to learn from." if self.history else ""


def _judged(decision: Decision) -> str:
    found = describe(decision.verdict)
    if decision.verdict["result"] == "worse" and decision.result != "worse":
        found = f"The new model is behind by no more than another seed can be: {describe_lift(decision.verdict)}."
    return f"{found} It was judged on {counted(decision.users, 'user')}."
