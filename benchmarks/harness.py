"""What the benchmarks share: real processes on loopback, which stop when the benchmark does."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import redis

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
_JOURNAL = tempfile.TemporaryDirectory(prefix="nownext-journal-")  # It is removed when the benchmark ends.
os.environ["NOWNEXT_JOURNAL"] = _JOURNAL.name

NOWNEXT = (sys.executable, "-m", "nownext")
NETWORK_ALONE = ("--no-trends", "--no-habits", "--no-attributes")


def nownext(*arguments: object) -> str:
    """Run a command. Its progress shows, and its results are returned."""
    return subprocess.run([*NOWNEXT, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def check(what: str, is_right: object) -> None:
    """Says how a check went, and ends the script if it failed."""
    print(f"{'ok' if is_right else 'FAILED'}: {what}", flush=True)
    if not is_right:
        raise SystemExit(1)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def running(command: Sequence[object], ready: Callable[[], object]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 300
            while True:
                with suppress(httpx.HTTPError, redis.ConnectionError):
                    ready()
                    break
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"{command[0]} did not start.")
                time.sleep(0.02)
            yield process
        finally:
            for child in psutil.Process(process.pid).children(recursive=True) if process.poll() is None else ():
                with suppress(psutil.NoSuchProcess):
                    child.kill()  # LitServe's outlive their parent.
            process.terminate()


@contextmanager
def redis_server(folder: Path, *options: object, port: int | None = None) -> Iterator[str]:
    port = port or free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", folder, "--save", "", *options]
    with running(command, redis.Redis("127.0.0.1", port, retry=None).ping):
        yield f"redis://127.0.0.1:{port}"


@contextmanager
def server(*arguments: object) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with running(
        [*NOWNEXT, "serve", *arguments, "--port", port],
        lambda: httpx.get(f"{url}/readyz", trust_env=False).raise_for_status(),
    ) as process:
        yield url, process
