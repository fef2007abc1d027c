"""pip leaves Numba's cache in place at an upgrade. No loop of the code before may run from it."""

import os
import shutil
import subprocess
import sys

import pytest

from nownext_core.util import compiled

pytestmark = pytest.mark.slow
_STEP = """
from nownext_core.util.compiled import inlined

@inlined
def step(number):
    return number + 1
"""
_LOOP = """
from nownext_core.constants import FACTOR
from nownext_core.step import step
from nownext_core.util.compiled import compiled

@compiled
def loop(number):
    return FACTOR * step(number)
"""
_RUN = "from nownext_core.loop import loop; print(loop(1), len(loop.stats.cache_hits))"


def test_a_loop_comes_from_the_cache_until_a_step_or_the_release_changes(tmp_path):
    package = tmp_path / "nownext_core"
    (package / "util").mkdir(parents=True)
    shutil.copy(compiled.__file__, package / "util")
    (package / "__init__.py").touch()
    (package / "constants.py").write_text("FACTOR = 10")
    (package / "step.py").write_text(_STEP)
    (package / "loop.py").write_text(_LOOP)
    (release := tmp_path / "nownext-1.dist-info").mkdir()
    (release / "METADATA").write_text("Name: nownext\nVersion: 1")

    def result_and_hits():
        env = os.environ | {"PYTHONPATH": ""}
        return subprocess.check_output([sys.executable, "-Bc", _RUN], cwd=tmp_path, env=env, text=True).split()

    assert result_and_hits() == ["20", "0"]
    assert result_and_hits() == ["20", "1"]
    (package / "step.py").write_text(_STEP.replace("+ 1", "+ 2"))
    assert result_and_hits() == ["30", "0"]
    (package / "constants.py").write_text("FACTOR = 100")
    (release / "METADATA").write_text("Name: nownext\nVersion: 2")
    assert result_and_hits() == ["300", "0"]
