"""Reading a log beside DuckDB's bare read, and `load` beside `redis-cli --pipe`, at two sizes.

    python benchmarks/reading.py [--rows 10000000]

The bare read fetches the three columns into Python, with types found by DuckDB; `table` is its read into a table
of its own. `load` is the whole command. The pipe sends one RPUSH an event, from a file made beforehand.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import redis

from generated import measured, write_log
from harness import NOWNEXT, redis_server

TIMED = """
import sys, time, duckdb, numpy
from pathlib import Path
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
path, started = sys.argv[1], time.perf_counter()
{}
print(time.perf_counter() - started)
"""
READS = {
    "ours": "read_log(Path(path), LogOptions())",
    "bare": "duckdb.read_csv(path).fetchnumpy()",
    "table": "duckdb.read_csv(path).to_table('events')",
}


def piped_seconds(log: Path, url: str) -> float:
    with log.open() as rows, tempfile.TemporaryFile() as commands:
        for user, item, timestamp in csv.reader(rows):
            value = f"{item}:{timestamp}"
            commands.write(f"*3\r\n$5\r\nRPUSH\r\n${len(user)}\r\n{user}\r\n${len(value)}\r\n{value}\r\n".encode())
        commands.seek(0)
        started = time.perf_counter()
        subprocess.run(["redis-cli", "-u", url, "--pipe"], stdin=commands, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    most = parser.parse_args().rows
    for rows in (most // 10, most):
        with tempfile.TemporaryDirectory() as scratch:
            log = write_log(Path(scratch, "log.csv"), rows, 200_000)
            runs = {name: measured([sys.executable, "-c", TIMED.format(code), log]) for name, code in READS.items()}
            ours, bare, table = (float(usage.output.split()[-1]) for usage in runs.values())
            print(
                f"{rows:,} rows: read in {ours:.1f} s and {runs['ours'].own_memory:.2f} GB; "
                f"{ours / bare:.1f}× the bare read, {ours / table:.1f}× the read into a table"
            )
            with redis_server(Path(scratch)) as url, redis.Redis.from_url(url, socket_timeout=120) as client:
                empty = client.info("memory")["used_memory"]
                seconds, _, memory, *_ = measured([*NOWNEXT, "load", log, "--store", url])
                size = (client.info("memory")["used_memory"] - empty) / rows
                client.flushall()
                print(
                    f"  load: {seconds:.1f} s and {memory:.2f} GB; {piped_seconds(log, url) / seconds:.2f} of the "
                    f"pipe's rate; {size:.0f} bytes an event in Redis",
                    flush=True,
                )


if __name__ == "__main__":
    main()
