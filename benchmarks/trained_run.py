"""The command line of the benchmarks that fit a run's second stage again."""

import argparse
from pathlib import Path

from nownext_core.logs.items import ItemFile, read_items
from nownext_core.logs.reader import read_log
from nownext_training.run import Run
from nownext_training.setup.job import Job, JobSpec, plan_job


def run_and_job(description: str) -> tuple[Run, Job]:
    """Parse `RUN LOG [--items FILE]`, and return the run with the job that trained it."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("log", type=Path)
    parser.add_argument("--items", type=Path)
    arguments = parser.parse_args()
    run = Run(arguments.run)
    record = run.record()
    if record.card.refit:
        raise SystemExit("Train the run with --no-refit.")
    options = record.card.log_options
    items = read_items(arguments.items)[0] if arguments.items else ItemFile()
    return run, plan_job(JobSpec(read_log(arguments.log, options), options, record.settings.model_dump(), items))
