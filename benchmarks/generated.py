"""Large made-up logs, and measuring a process that works on one."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import duckdb

EVENTS_A_USER = 20


def write_log(path: Path, events: int, items: int, *, event_ids: bool = False) -> Path:
    """A CSV in time order. Each user keeps to two shelves of 100 items, and to their more popular ends."""
    users = events // EVENTS_A_USER
    shelf = f"(hash(user, hash(n, 1) % 2) % {items // 100})"
    duckdb.execute("SET enable_progress_bar = false")
    duckdb.execute(
        f"""COPY (
            SELECT 'u' || user AS user_id,
                   'i' || (100 * {shelf}
                           + floor(100 * (hash(n, 2) % 10000 / 10000) ** 2)::UBIGINT) AS item_id,
                   1700000000 + n * 31536000 // {events} AS timestamp
                   {", md5(n::VARCHAR) AS event_id" if event_ids else ""}
            FROM (SELECT range AS n, hash(range) % {users} AS user FROM range({events}))
        ) TO '{path}'"""
    )
    return path


class Usage(NamedTuple):
    """What a command took. Sizes are peaks, in GB."""

    seconds: float
    cpu_seconds: float
    own_memory: float  # Anonymous pages, which the system cannot drop. They are read twenty times a second.
    resident: float  # Those, and the pages of mapped files that the system had room to keep.
    output: str

    def __str__(self) -> str:
        return (
            f"{self.seconds:.0f} s, {self.cpu_seconds:.0f} s of CPU, {self.own_memory:.2f} GB of its own, "
            f"{self.resident:.2f} GB with mapped files"
        )


def measured(command: Sequence[object]) -> Usage:
    """Run a command of one process, on Linux."""
    started = time.perf_counter()
    own_memory = 0
    with tempfile.TemporaryFile("w+") as output, subprocess.Popen(list(map(str, command)), stdout=output) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if found := re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                own_memory = max(own_memory, int(found[1]))
            time.sleep(0.05)
        _, status, usage = ended
        if status:
            raise SystemExit(f"{command} failed.")
        output.seek(0)
        sizes = (kilobytes * 1024 / 1e9 for kilobytes in (own_memory, usage.ru_maxrss))
        return Usage(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, *sizes, output.read())
