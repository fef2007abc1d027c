"""Bounded load on loopback, from wrk."""

import json
import signal
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

_SCRIPT = """
local requests = {}
function init()
  for body in io.lines("%s") do
    requests[#requests + 1] = wrk.format("POST", "%s", {["Content-Type"] = "application/json"}, body)
  end
end
function request() return requests[math.random(#requests)] end
function done(summary, latency)
  local errors = summary.errors
  print(summary.requests, errors.status, errors.connect + errors.read + errors.write + errors.timeout,
        summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, latency.max / 1e3)
end
"""


class Figures(NamedTuple):
    requests: float
    refused: float
    broken: float
    seconds: float
    p50: float  # Milliseconds.
    p99: float
    longest: float

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


def write_script(path: Path, bodies: Iterable[object], route: str = "/recommend") -> Path:
    """Each request has one of the bodies, at random."""
    path.with_suffix(".jsonl").write_text("".join(json.dumps(body) + "\n" for body in bodies))
    path.write_text(_SCRIPT % (path.with_suffix(".jsonl"), route))
    return path


def start(url: str, script: Path, connections: int, seconds: int, prefix: Sequence[str] = ()) -> subprocess.Popen[str]:
    options = f"-t1 -c{connections} -d{seconds}s --timeout 30s".split()
    return subprocess.Popen([*prefix, "wrk", *options, "-s", script, url], stdout=subprocess.PIPE, text=True)


def finish(load: subprocess.Popen[str]) -> Figures:
    return Figures(*map(float, load.communicate()[0].splitlines()[-1].split()))


def stop(load: subprocess.Popen[str]) -> Figures:
    """End the load before its time."""
    load.send_signal(signal.SIGINT)
    return finish(load)
