"""Forking a server from a process that has done its imports, because they take most of a start."""

import multiprocessing
import os
import subprocess
import sys
from multiprocessing import forkserver
from unittest.mock import patch

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["nownext.cli", "nownext_service.server", "nownext_service.http.app", "onnxruntime", "support.warmed"]
)


def _run(arguments, folder, env, log_file):
    from nownext.cli import main

    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    with log_file.open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    sys.argv = ["nownext", *arguments]
    main()


class Forked:
    """A `nownext` command in a process of its own, with as much of Popen's interface as the tests use."""

    def __init__(self, arguments, folder, env, log_file):
        log_file.touch()
        with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):  # Or it would not find `support`.
            forkserver.ensure_running()
        self._process = _CONTEXT.Process(target=_run, args=(arguments, folder, env, log_file), daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("nownext", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()
