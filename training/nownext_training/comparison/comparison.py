"""Running a whole comparison."""

import json
from pathlib import Path
from typing import Any

from nownext_core.errors import NownextError
from nownext_core.util.folders import replaced_file
from nownext_core.util.progress import say
from nownext_training.comparison.report import render
from nownext_training.comparison.summary import Trials, summarise_trials
from nownext_training.comparison.trials import WITH_CONTEXT, job_for, run_trial
from nownext_training.hardware import Hardware
from nownext_training.model.encodings import encoding_class
from nownext_training.run import Run
from nownext_training.setup.content import make_content
from nownext_training.setup.job import JobSpec
from nownext_training.setup.run_folder import ChangedRunError
from nownext_training.setup.weights import initial_network

REPORT, FIGURES = "report.html", "comparison.json"


def choose_control(names: list[str], asked: str | None) -> str:
    for name in names:
        encoding_class(name.removesuffix(WITH_CONTEXT))
    if len(set(names)) != len(names) or len(names) < 2:
        raise NownextError("--encodings needs two different encodings or more.")
    if asked not in (None, *names):
        raise NownextError(f"--control {asked} is not one of --encodings.")
    return asked or ("index-rope" if "index-rope" in names else names[0])


def compare(
    spec: JobSpec, names: list[str], control: str, seeds: int, folder: Path, hardware: Hardware, load: list[str]
) -> dict[str, Any]:
    """`load` has the arguments that would load the same files into a store."""
    content = None  # It is slow to make, and all trials must have the same.
    for name in names:
        job = job_for(spec, name, 0)
        content = content or make_content(job)
        initial_network(job, content)  # Settings that cannot work show now, not hours from now.
    trials: Trials = {name: [] for name in names}
    for seed in range(seeds):
        for position, name in enumerate(names):
            say(f"\nTrial {seed * len(names) + position + 1} of {seeds * len(names)}: {name}, seed {seed}")
            job, run = job_for(spec, name, seed), Run(folder / f"{name}-{seed}")
            try:
                trials[name].append(run_trial(job, content, run.folder, hardware))
            except ChangedRunError as error:
                raise NownextError(f"{error.cause} Give a new comparison another --out.") from None
            content = run.content()  # A resumed comparison goes on with the codes that it began with.
    summary = summarise_trials(job, trials, control, folder, load)
    for file, text in ((FIGURES, json.dumps(summary, indent=2) + "\n"), (REPORT, render(summary))):
        with replaced_file(folder / file) as draft:
            draft.write_text(text, encoding="utf-8")
    return summary
