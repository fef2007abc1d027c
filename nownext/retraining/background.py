"""Retraining beside a server, in a process of its own that gives way to the server and ends with it."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from multiprocessing.process import BaseProcess

from nownext.mistakes import how_to_install
from nownext.retraining.rounds import Retrainer
from nownext.retraining.schedule import run_for_ever
from nownext.retraining.swapping import read_state
from nownext.signals import cleaning_up_on_signals
from nownext_core.errors import NownextError
from nownext_core.util.progress import warn
from nownext_service.deployment.progress import KILLED, clear_progress, post_progress, read_progress
from nownext_service.store.base import Store

_NICENESS = 10
_SECONDS_TO_STOP = 15
_FIRST_PAUSE_SECONDS = 2  # After a kill. It grows, because a training that lacks memory is killed again.
_LONGEST_PAUSE_SECONDS = 6 * 3600
_NO_PYTORCH = f"No model is trained, because PyTorch is missing. {how_to_install('train')}"


class BackgroundRetraining:
    """Keeps that process running, from `start` to `stop`."""

    def __init__(self, retrainer: Retrainer, models: list[str], interval: int) -> None:
        self._retrainer = retrainer
        self._models = models
        self._interval = interval
        self._stopping = threading.Event()
        self._keeper = threading.Thread(target=self._keep_running, daemon=True)

    def start(self) -> None:
        self._keeper.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._keeper.is_alive():
            self._keeper.join()

    def _keep_running(self) -> None:
        if find_spec("torch") is None:
            warn(_NO_PYTORCH)
            self._tell_store(partial(post_progress, state="failed", message=_NO_PYTORCH))
            return
        self._tell_store(_forget_missing_pytorch)
        pause = _FIRST_PAUSE_SECONDS
        while True:
            process = self._spawn()
            while process.is_alive() and not self._stopping.wait(0.2):
                pass
            if self._stopping.is_set():
                _end(process)
                return
            warn(f"the training process was killed, perhaps for want of memory. It starts again in {pause:,} s.")
            self._tell_store(_note_kill)
            if self._stopping.wait(pause):
                return
            pause = min(5 * pause, _LONGEST_PAUSE_SECONDS)

    def _spawn(self) -> BaseProcess:
        arguments = self._retrainer, self._models, self._interval
        process = multiprocessing.get_context("spawn").Process(target=_retrain, args=arguments)
        process.start()
        with suppress(ProcessLookupError):  # From here, so that it comes before the threads that imports start.
            os.setpriority(os.PRIO_PROCESS, process.pid or 0, os.getpriority(os.PRIO_PROCESS, 0) + _NICENESS)
        return process

    def _tell_store(self, tell: Callable[..., Awaitable[None]]) -> None:
        for model in self._models:
            with suppress(NownextError):
                self._retrainer.in_store(partial(tell, model=model))


async def _note_kill(store: Store, model: str) -> None:
    progress = (await read_progress(store)).get(model)
    if progress and progress.state == "running":
        await post_progress(store, model, "failed", KILLED)


async def _forget_missing_pytorch(store: Store, model: str) -> None:
    progress = (await read_progress(store)).get(model)
    if progress and progress.message == _NO_PYTORCH:
        await clear_progress(store, model)


def _end(process: BaseProcess) -> None:
    process.terminate()
    process.join(_SECONDS_TO_STOP)
    process.kill()
    process.join()


def _retrain(retrainer: Retrainer, models: list[str], interval: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the server too, which then ends this process.
    multiprocessing.set_start_method("fork", force=True)  # Or a lock that a library makes is reported as leaked.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with cleaning_up_on_signals():
        while not _is_served(retrainer, models):
            time.sleep(0.5)
        run_for_ever(retrainer, models, interval)


def _end_with_parent() -> None:
    """A server that is killed cannot end this process."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _is_served(retrainer: Retrainer, models: list[str]) -> bool:
    """Return whether the server has told the store of its models."""
    with suppress(NownextError):
        deployment, workers = retrainer.in_store(read_state)
        return any(worker.flags in deployment.flags and worker.at_start.keys() >= {*models} for worker in workers)
    return False
