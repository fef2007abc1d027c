"""nownext beside general model servers, all with the same weights and histories. It needs wrk and two cores.

    python -m venv bento && bento/bin/pip install '.[train]' bentoml
    python -m venv lit && lit/bin/pip install '.[train]' litserve
    python benchmarks/serving.py RUN LOG --bentoml bento/bin/python --litserve lit/bin/python --plot serving.png

Each server has core 0, and the others are paused meanwhile. Redis and wrk share core 1.
"""

import argparse
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx
import psutil
from matplotlib.figure import Figure

import load
from harness import NOWNEXT, free_port, nownext, redis_server, running
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.util.progress import say

PEERS = Path(__file__).parent / "peers"
OURS, EMPTY = "nownext", "Empty FastAPI route"
RIVALS = ("FastAPI + PyTorch", "BentoML", "LitServe")
CONNECTIONS = (32, 1)
Rounds = dict[tuple[str, int], list[load.Figures]]  # By contender and connections.


class Contender(NamedTuple):
    name: str
    command: Callable[[int], Sequence[object]]  # For a port.
    body: Callable[[str], object] = lambda user_id: {"user_id": user_id}


def contenders(arguments: argparse.Namespace, bundle: Path, store: str) -> Iterator[Contender]:
    serve = [*NOWNEXT, "serve", "--model", f"a={bundle}", "--store", store, "--device", arguments.device]
    yield Contender(OURS, lambda port: [*serve, "--port", port])
    for name, runtime in ((EMPTY, "empty"), (RIVALS[0], "torch"), ("FastAPI + ONNX Runtime", "onnx")):
        yield Contender(name, lambda port, runtime=runtime: [sys.executable, PEERS / "with_fastapi.py", port, runtime])
    for batch, suffix in ((1, ""), (32, ", batched")):
        if arguments.bentoml:
            bento = ["env", f"PEER_BATCH={batch}", arguments.bentoml, "-m", "bentoml", "serve", "with_bentoml:Service"]
            bento += ["--working-dir", PEERS, "--host", "127.0.0.1", "--quiet", "--port"]
            yield Contender(f"BentoML{suffix}", lambda port, bento=bento: [*bento, port], lambda u: {"user_ids": [u]})
        if arguments.litserve:
            lit = [arguments.litserve, PEERS / "with_litserve.py"]
            yield Contender(f"LitServe{suffix}", lambda port, lit=lit, batch=batch: [*lit, port, batch])


class Started:
    def __init__(self, contender: Contender, stack: ExitStack, users: list[str], folder: Path) -> None:
        self.name, self._body, port = contender.name, contender.body, free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.script = load.write_script(folder / f"{port}.lua", map(contender.body, users))
        command = ["taskset", "-c", 0, *contender.command(port)]
        self._process = psutil.Process(stack.enter_context(running(command, lambda: self.top(users[0]))).pid)
        stack.callback(self._signal, psutil.Process.resume)
        self._signal(psutil.Process.suspend)

    def top(self, user_id: str) -> list[str]:
        reply = httpx.post(f"{self.url}/recommend", json=self._body(user_id), trust_env=False, timeout=60)
        found = reply.raise_for_status().json()
        items = found["items"] if self.name == OURS else found[0] if self.name.startswith("BentoML") else found
        return [item["item_id"] for item in items]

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


def race(servers: list[Started], users: list[str], rounds: int, seconds: int) -> Rounds:
    lists, found = {}, defaultdict(list)
    for server in servers:
        with server.awake():
            lists[server.name] = [server.top(user_id) for user_id in users[:10]]
            load.finish(load.start(server.url, server.script, 32, 3))
        if server.name != EMPTY and lists[server.name] != lists[OURS]:
            raise SystemExit(f"{server.name} gives other lists than {OURS}.")
    for number in range(rounds):
        for server in servers[:: -1 if number % 2 else 1]:
            with server.awake():
                for connections in CONNECTIONS:
                    server.top(users[0])  # It may still be working off the last load.
                    figures = load.finish(load.start(server.url, server.script, connections, seconds))
                    if figures.refused or figures.broken:
                        raise SystemExit(f"{server.name} failed requests: {figures}")
                    found[server.name, connections].append(figures)
                    say(f"Round {number + 1}, {server.name}, {connections}: {figures.rate:,.0f}/s, {figures.p50} ms")
    return found


def report(servers: list[Started], found: Rounds) -> None:
    print("| Server | Requests a second | p50, ms | p99, ms | p50 on one connection | p99 | MB |\n" + "|---" * 7 + "|")
    for server in servers:
        many, one = (found[server.name, connections] for connections in CONNECTIONS)
        times = [median(getattr(figures, key) for figures in runs) for runs in (many, one) for key in ("p50", "p99")]
        cells = [f"{median(figures.rate for figures in many):,.0f}", *(f"{ms:.2f}" for ms in times)]
        print(f"| {server.name} | {' | '.join(cells)} | {server.megabytes():.0f} |")

    def ratio(names: list[str], connections: int, key: str, best: Callable[..., float]) -> float:
        by_round = zip(*(found[name, connections] for name in (OURS, *names)), strict=True)
        return median(getattr(ours, key) / best(getattr(one, key) for one in rest) for ours, *rest in by_round)

    rivals = [server.name for server in servers if server.name.startswith(RIVALS)]
    print(
        f"\nThroughput: {ratio(rivals, 32, 'rate', max):.1f}× the best of {'; '.join(rivals)}, "
        f"and {ratio([EMPTY], 32, 'rate', max):.0%} of the empty route's\n"
        f"p50 on one connection: {ratio(rivals, 1, 'p50', min):.2f} of the best"
    )


def plot(names: list[str], found: Rounds, path: Path) -> None:
    figure = Figure((9, 3), layout="constrained")
    panels = ((32, "rate", "Requests a second, 32 connections", "{:,.0f}"), (1, "p50", "p50 in ms, one", "{:.2f}"))
    for axes, (connections, key, title, form) in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        values = [median(getattr(figures, key) for figures in found[name, connections]) for name in names]
        bars = axes.barh(names, values, color=["#d9480f" if name == OURS else "#adb5bd" for name in names])
        axes.bar_label(bars, fmt=form, padding=3)
        axes.set(title=title, xticks=[], xlim=(0, 1.2 * max(values)), ylim=(len(names) - 0.5, -0.5))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path, help="trained on LOG, with seen items left out")
    parser.add_argument("log", type=Path)
    parser.add_argument("--bentoml", type=Path, help="the Python of its environment")
    parser.add_argument("--litserve", type=Path, help="the Python of its environment")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=4)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {1})  # Redis and wrk inherit it.
    users = read_log(arguments.log, LogOptions()).user_ids
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store, bundle = stack.enter_context(redis_server(folder)), folder / "bundle"
        nownext("export", arguments.run, "--out", bundle)
        nownext("load", arguments.log, "--store", store)
        os.environ.update(PEER_RUN=str(arguments.run.resolve()), PEER_BUNDLE=str(bundle), PEER_STORE=store)
        os.environ.update(PEER_DEVICE=arguments.device, BENTOML_DO_NOT_TRACK="True", BENTOML_HOME=str(folder))
        servers = [Started(contender, stack, users, folder) for contender in contenders(arguments, bundle, store)]
        found = race(servers, users, arguments.rounds, arguments.seconds)
        report(servers, found)
    if arguments.plot:
        plot([server.name for server in servers], found, arguments.plot)


if __name__ == "__main__":
    main()
