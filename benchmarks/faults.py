"""The service under a Redis outage, five times its capacity, and a million requests. It needs wrk.

    python benchmarks/faults.py BUNDLE LOG [--requests 1000000]

The faults that need no clock are tests; NOWNEXT_THOROUGH=1 runs those at full length.
"""

import argparse
import os
import resource
import signal
import tempfile
import time
from pathlib import Path
from statistics import median

import httpx
import psutil
import redis

import load
from harness import nownext, redis_server, server
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.util.progress import say


def ask(http: httpx.Client, user_id: str) -> tuple[httpx.Response, float]:
    started = time.perf_counter()
    return http.post("/recommend", json={"user_id": user_id}), 1000 * (time.perf_counter() - started)


def outage(http: httpx.Client, user_id: str, name: str) -> None:
    replies = []
    for _ in range(100):
        replies.append(ask(http, user_id))
        time.sleep(0.03)
    assert all(reply.json()["source"] == "degraded" for reply, _ in replies)
    print(
        f"Redis {name}: degraded in {replies[0][1]:.0f} ms, then in {max(ms for _, ms in replies[1:]):.0f} ms at most"
    )


def recovery(http: httpx.Client, user_id: str) -> None:
    started = time.perf_counter()
    while ask(http, user_id)[0].json()["source"] != "model" and time.perf_counter() < started + 60:
        time.sleep(0.01)
    print(f"  normal {time.perf_counter() - started:.1f} s after its return", flush=True)


def overload(http: httpx.Client, url: str, script: Path, process: psutil.Process, user_id: str) -> None:
    """Capacity is the 512 requests that a worker admits."""
    flood, refusals, health, memory = load.start(url, script, 5 * 512, 15), [], [], []
    while flood.poll() is None:
        reply, milliseconds = ask(http, user_id)
        refusals += [milliseconds] if reply.status_code == 429 else []
        health.append(1000 * http.get("/healthz").raise_for_status().elapsed.total_seconds())
        memory.append(process.memory_info().rss / 1e6)
    total, refused, *_ = load.finish(flood)
    print(
        f"2,560 connections: {refused / total:.0%} of {total:,.0f} refused; "
        f"a refusal takes a median of {median(refusals):.0f} ms; "
        f"/healthz in {max(health):.0f} ms at most; {max(memory):.0f} MB at most",
        flush=True,
    )


def soak(url: str, script: Path, process: psutil.Process, requests: int) -> None:
    done, failed, memory = 0, 0, []
    while done < requests and len(memory) < 360:
        total, refused, broken, *_ = load.finish(load.start(url, script, 32, 10))
        done, failed = done + int(total), failed + int(refused + broken)
        memory.append(process.memory_info().rss / 1e6)
        say(f"{done:,} requests: {memory[-1]:.1f} MB")
    warm = memory[len(memory) // 10]
    print(
        f"{done:,} requests, {failed} failed: {warm:.0f} MB after a tenth of them, and {memory[-1]:.0f} MB at the end"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("log", type=Path)
    parser.add_argument("--requests", type=int, default=1_000_000)
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    users = read_log(arguments.log, LogOptions()).user_ids
    with tempfile.TemporaryDirectory() as scratch, redis_server(Path(scratch), "--appendonly", "yes") as store:
        script = load.write_script(Path(scratch, "script.lua"), ({"user_id": user_id} for user_id in users))
        nownext("load", arguments.log, "--store", store)
        redis_id = redis.Redis.from_url(store).info()["process_id"]
        with (
            server("--model", f"a={arguments.bundle}", "--store", store) as (url, started),
            httpx.Client(base_url=url, trust_env=False, timeout=60) as http,
        ):
            os.kill(redis_id, signal.SIGSTOP)
            try:
                outage(http, users[0], "frozen")
            finally:
                os.kill(redis_id, signal.SIGCONT)
            recovery(http, users[0])
            os.kill(redis_id, signal.SIGKILL)
            outage(http, users[0], "killed")
            with redis_server(Path(scratch), "--appendonly", "yes", port=httpx.URL(store).port):
                recovery(http, users[0])
                soak(url, script, psutil.Process(started.pid), arguments.requests)
                overload(http, url, script, psutil.Process(started.pid), users[0])


if __name__ == "__main__":
    main()
