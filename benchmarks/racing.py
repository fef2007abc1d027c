"""Loading several servers in turn, in rounds. Each has core 0 while the others are paused."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx
import psutil

import load
from harness import NOWNEXT, free_port, running
from nownext_core.util.progress import say

MANY = 32  # Connections.
_IDLE_PERCENT = 12


class Contender(NamedTuple):
    name: str
    command: Sequence[object]  # The port comes after it.
    waits_for_batches: bool = False  # Such a server is not timed on one connection.


def ours(name: str, bundle: Path, store: str) -> Contender:
    return Contender(name, (*NOWNEXT, "serve", "--model", f"a={bundle}", "--store", store, "--port"))


class Started:
    """A server that is paused whenever it is not measured."""

    def __init__(self, contender: Contender, stack: ExitStack, users: list[str], folder: Path) -> None:
        port = free_port()
        self.name = contender.name
        self.connections = (MANY,) if contender.waits_for_batches else (MANY, 1)
        self._url = f"http://127.0.0.1:{port}"
        self._user_id = users[0]
        self._script = load.write_script(folder / f"{port}.lua", ({"user_id": user_id} for user_id in users))
        command = ["taskset", "-c", 0, *contender.command, port]
        self._process = psutil.Process(stack.enter_context(running(command, lambda: self.top(self._user_id))).pid)
        stack.callback(self._signal, psutil.Process.resume)
        self._signal(psutil.Process.suspend)

    def top(self, user_id: str) -> list[str]:
        reply = httpx.post(f"{self._url}/recommend", json={"user_id": user_id}, trust_env=False, timeout=60)
        body = reply.raise_for_status().json()
        if body.get("source", "model") != "model":
            raise httpx.HTTPError(f"{self.name} gave a list from the source {body['source']}.")
        return [item["item_id"] for item in body["items"]]

    def measure(self, connections: int, seconds: int) -> load.Figures:
        figures = load.finish(load.start(self._url, self._script, connections, seconds))
        if figures.broken or figures.refused:
            raise SystemExit(f"{self.name} failed requests: {figures}")
        self.top(self._user_id)  # It waits until the load is worked off, and shows that the model still answers.
        return figures

    def wait_until_idle(self) -> None:
        """A new worker goes on reading a large store into its live index."""
        with self.awake():
            while self._process.cpu_percent(interval=3) > _IDLE_PERCENT:
                pass

    def megabytes(self) -> float:
        return sum(process.memory_full_info().uss for process in self._family()) / 1e6

    @contextmanager
    def awake(self) -> Iterator[None]:
        self._signal(psutil.Process.resume)
        yield
        self._signal(psutil.Process.suspend)

    def _family(self) -> list[psutil.Process]:
        return [self._process, *self._process.children(recursive=True)]

    def _signal(self, send: Callable[[psutil.Process], None]) -> None:
        for process in self._family():
            with suppress(psutil.NoSuchProcess):
                send(process)


class Rounds:
    """Each server's figures in each round."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.figures: dict[tuple[str, int], list[load.Figures]] = defaultdict(list)  # By name and connections.

    def median(self, name: str, key: str, connections: int = MANY) -> float:
        return median(self._each(name, key, connections) or [float("nan")])

    def ratio(self, name: str, other: str, key: str, connections: int = MANY) -> str:
        pairs = zip(self._each(name, key, connections), self._each(other, key, connections), strict=True)
        each = [own / theirs for own, theirs in pairs]
        return f"{median(each):.2f}× ({min(each):.2f} to {max(each):.2f} by round)"

    def _each(self, name: str, key: str, connections: int) -> list[float]:
        return [getattr(figures, key) for figures in self.figures[name, connections]]


def race(servers: list[Started], count: int, seconds: int, warm_up: int = 3) -> Rounds:
    """Run so many rounds, and print a table of their medians."""
    rounds = Rounds([server.name for server in servers])
    for server in servers:
        with server.awake():
            server.measure(MANY, warm_up)
    for number in range(count):
        for server in servers[:: -1 if number % 2 else 1]:
            with server.awake():
                for connections in server.connections:
                    figures = server.measure(connections, seconds if connections == MANY else 1)
                    rounds.figures[server.name, connections].append(figures)
                    say(f"Round {number + 1}, {server.name}, {connections}: {figures.rate:,.0f}/s, {figures.p50} ms")
    print("| Server | Requests a second | p50, ms | p99, ms | p50 on one connection | MB |\n" + "|---" * 6 + "|")
    for server in servers:
        name = server.name
        times = rounds.median(name, "p50"), rounds.median(name, "p99"), rounds.median(name, "p50", 1)
        cells = " | ".join(f"{time:.2f}" for time in times)
        print(f"| {name} | {rounds.median(name, 'rate'):,.0f} | {cells} | {server.megabytes():.0f} |")
    return rounds
