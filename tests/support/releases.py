"""Running an earlier release, taken from git history, with today's libraries."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.processes import Server, missing

FIRST = "55e0baf"  # It wrote run 1, bundle 1, Redis 1 and SQLite 1.
SECOND = "044b042"  # It wrote format 2 of each, or format 1 where that was enough.
_ROOT = Path(__file__).parents[2]
_COMMANDS = """
import gc, json, sys
gc.set_threshold(50_000)
import nownext.cli
assert nownext.cli.__file__.startswith(sys.argv[1]), "this is not the release"
for arguments in json.loads(sys.argv[2]):
    nownext.cli.app(arguments, standalone_mode=False)
"""


def _git(*arguments):
    return subprocess.run(["git", *arguments], cwd=_ROOT, capture_output=True)


def items_of(reply):
    """Return a list in a form that compares equal with another release's."""
    return [(item["item_id"], item.get("title"), pytest.approx(item["score"], abs=1e-4)) for item in reply["items"]]


class Release:
    def __init__(self, commit, folder):
        archive = _git("archive", commit)
        if archive.returncode:
            if _git("rev-list", "--count", "HEAD").stdout.strip() in (b"", b"1"):
                pytest.skip(f"THIS COPY HAS NO GIT HISTORY, so the upgrade from {commit} was not tested.")
            missing(f"THE RELEASE {commit} IS NOT IN THE GIT HISTORY")
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        self.commit = commit
        self.folder = folder
        packages = (folder / name for name in ("", "core", "training", "export", "service"))
        self.env = {"PYTHONPATH": os.pathsep.join(map(str, packages))}

    def attempt(self, *commands, prelude=""):
        """Each command is a list of arguments. They share one process, which imports PyTorch once."""
        listed = json.dumps([list(map(str, command)) for command in commands])
        script = [sys.executable, "-c", prelude + _COMMANDS, self.folder, listed]
        return subprocess.run(script, cwd=self.folder, env=os.environ | self.env, capture_output=True, text=True)

    def run(self, *commands):
        done = self.attempt(*commands)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def server(self, folder, *flags):
        return Server(folder, *flags, env=self.env)
