"""Sharing work between forked processes, so that the result does not depend on their number.

Threads would not help, because compiled loops hold the GIL. A fork needs no copy of the log or the live index.
It lacks its parent's other threads, so the work must not use PyTorch or ONNX Runtime, and must not print.
"""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from nownext_core.errors import NownextError

Part = TypeVar("Part")
Result = TypeVar("Result")
Draw = Callable[[int], NDArray[np.float64]]  # Returns so many random numbers.

_FEWEST_PARTS = 2  # For each process.


def share_work(
    work: Callable[[Part, Draw], Result],
    parts: Sequence[Part],
    draw: Draw,
    take: Callable[[Part, Result], None],
    processes: int,
) -> None:
    """Call take(part, work(part, draw)) for each part, in order.

    A part's draws wait for the parts before it, so they should come after most of its work.
    """
    processes = min(processes, (len(parts) - 1) // _FEWEST_PARTS)
    # The first part loads or compiles the loops for all. macOS's libraries do not survive a fork, and Windows has none.
    own = parts[:1] if processes > 1 and sys.platform == "linux" else parts
    for part in own:
        take(part, work(part, draw))
    if not (others := parts[len(own) :]):
        return
    with ExitStack() as stack:
        pipes: list[Connection] = []
        for number in range(processes):
            ours, theirs = Pipe()
            pipes.append(stack.enter_context(ours))
            with theirs:
                if not (child := os.fork()):
                    _work_as_child(work, others[number::processes], theirs, pipes)
                stack.callback(_end, child)
        for number, part in enumerate(others):
            take(part, _result_from(pipes[number % processes], draw))


def _work_as_child(
    work: Callable[[Part, Draw], Result], parts: Sequence[Part], pipe: Connection, parents_ends: list[Connection]
) -> NoReturn:
    def draw(count: int) -> Any:
        pipe.send(("draw", count))
        return pipe.recv()

    try:
        gc.freeze()  # A collection would copy every page that has one of the parent's objects.
        for end in parents_ends:  # So the pipe breaks if the parent is killed.
            end.close()
        for part in parts:
            pipe.send(("result", work(part, draw)))
    except Exception:
        pipe.send(("error", traceback.format_exc()))
    finally:
        os._exit(0)  # The parent's clean-up must not run here.


def _result_from(pipe: Connection, draw: Draw) -> Any:
    try:
        while (message := pipe.recv())[0] == "draw":
            pipe.send(draw(message[1]))
    except (EOFError, OSError):
        raise NownextError(
            "A process of the training was killed, probably for lack of memory. Set OMP_NUM_THREADS to use fewer."
        ) from None
    kind, content = message
    if kind == "error":
        raise RuntimeError(f"A forked process failed:\n{content}")
    return content


def _end(child: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):  # A program that ignores SIGCHLD has nothing to wait for.
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
