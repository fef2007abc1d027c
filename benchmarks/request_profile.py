"""Where a worker's time goes under load. It needs wrk, py-spy and two cores.

python benchmarks/request_profile.py BUNDLE LOG [--connections 32] [--lines 30]
"""

import argparse
import os
import subprocess
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import load
from harness import nownext, redis_server, server
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log

# A sample belongs to the innermost file or folder of its stack that is named here.
STAGES = {
    "the encoder": ("bundle/encoder.py",),
    "scoring and top k": ("/retrieval/",),
    "the second stage": ("/features/", "/evidence/", "sources/live.py", "candidates.py", "scoring.py"),
    "histories to windows": ("history_reader.py", "recommend/batch.py", "model/windows.py"),
    "the rest of the Recommender": ("core/recommend/",),
    "exposures and the journal": ("/experiments/", "/journal", "outcomes.py"),
    "metrics": ("prometheus_client",),
    "store reads and background work": ("link.py", "/worker/"),
    "HTTP and JSON": ("uvicorn/protocols", "/http/"),
}


def stage_of(stack: list[str]) -> str:
    named = (name for frame in reversed(stack) for name, parts in STAGES.items() if any(p in frame for p in parts))
    return next(named, "the event loop and sockets")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("log", type=Path)
    parser.add_argument("--connections", type=int, default=32)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--lines", type=int, default=30, help="how many of the costliest functions to list")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {1})  # Redis, wrk and py-spy inherit it.
    with TemporaryDirectory() as scratch, redis_server(folder := Path(scratch)) as store:
        nownext("load", arguments.log, "--store", store)
        users = read_log(arguments.log, LogOptions()).user_ids
        script = load.write_script(folder / "load.lua", ({"user_id": user} for user in users))
        with server("--model", f"a={arguments.bundle}", "--store", store) as (url, process):
            os.sched_setaffinity(process.pid, {0})
            load.finish(load.start(url, script, 32, 2))
            figures = load.finish(load.start(url, script, arguments.connections, 3))
            loading = load.start(url, script, arguments.connections, arguments.seconds + 2)
            spy = "py-spy record --format raw --rate 250 --function --full-filenames --nonblocking"
            more = f"--pid={process.pid}", f"--duration={arguments.seconds}", f"--output={folder}/stacks"
            subprocess.run([*spy.split(), *more], check=True, capture_output=True)
            load.stop(loading)
        stages, functions = Counter[str](), Counter[str]()
        for line in (folder / "stacks").read_text().splitlines():
            frames, _, count = line.rpartition(" ")
            stack = frames.split(";")
            stages[stage_of(stack)] += int(count)
            functions[f"{stack[-1].partition(' ')[0]} in {'/'.join(stack[-1].split('/')[-2:])[:-1]}"] += int(count)
    print(f"Without the profiler: {figures.rate:,.0f} requests a second, and a p50 of {figures.p50} ms")
    for counts in (stages, functions):
        print("", *(f"{n / counts.total():6.1%}  {name}" for name, n in counts.most_common(arguments.lines)), sep="\n")


if __name__ == "__main__":
    main()
