"""Large made-up logs, and measuring a process that works on one."""

import os
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import duckdb

EVENTS_A_USER = 20


def write_log(path: Path, events: int, items: int, skew: int = 1) -> Path:
    """A CSV in time order. Each user keeps to two shelves of 100 items, and to their more popular ends.

    With a `skew` above 1, some shelves are far more popular than others.
    """
    users = events // EVENTS_A_USER
    choice, shelves = "hash(user, hash(n, 1) % 2)", items // 100
    shelf = f"({choice} % {shelves})" if skew == 1 else f"floor({shelves} * ({choice} / 2 ** 64) ** {skew})::UBIGINT"
    duckdb.execute(
        f"""COPY (
            SELECT 'u' || user AS user_id,
                   'i' || (100 * {shelf}
                           + floor(100 * (hash(n, 2) % 10000 / 10000) ** 2)::UBIGINT) AS item_id,
                   1700000000 + n * 31536000 // {events} AS timestamp
            FROM (SELECT range AS n, hash(range) % {users} AS user FROM range({events}))
        ) TO '{path}'"""
    )
    return path


def measured(command: Sequence[object]) -> tuple[float, float, str]:
    """A process's seconds, its peak memory in GB, and its output."""
    started = time.perf_counter()
    with subprocess.Popen([str(part) for part in command], stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed.")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9, output
