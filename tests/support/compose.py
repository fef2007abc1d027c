"""The Compose file, as Compose itself reads it."""

import os
import subprocess
from functools import cache
from pathlib import Path

import yaml

from support.processes import program

ROOT = Path(__file__).parents[2]


@cache  # Compose takes half a second to start.
def services(*overrides, **variables):
    files = [part for file in ("docker-compose.yml", *overrides) for part in ("-f", file)]
    environment = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], **variables}
    checked = subprocess.run(
        [program("docker-compose"), *files, "config"], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stderr
    return yaml.safe_load(checked.stdout)["services"]
