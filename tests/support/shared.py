"""Making something slow once for a whole test session, whichever process needs it first."""

import os

from filelock import FileLock

THOROUGH = bool(os.environ.get("NOWNEXT_THOROUGH"))
SOAK = bool(os.environ.get("NOWNEXT_SOAK"))  # The same tests, with longer loops.


def once(folder, name, make):
    """Calls `make()` unless some process has. If that failed halfway, every later user fails too, and says why."""
    with FileLock(folder / f".{name}.lock"):
        started, done = folder / f".{name}.started", folder / f".{name}.done"
        if not done.exists():
            assert not started.exists(), f"{name} could not be made. The first test that needed it has the cause."
            started.touch()
            make()
            done.touch()
