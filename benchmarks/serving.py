"""nownext beside general model servers, all with the same weights and histories. It needs wrk and two cores.

    python -m venv mosec && mosec/bin/pip install '.[train]' mosec
    python benchmarks/serving.py RUN LOG --mosec mosec/bin/python --plot serving.png

Likewise --bentoml, --litserve, --ray (ray[serve]) and --triton (nvidia-pytriton, and then numpy<2).
Each peer runs PyTorch and our graph, in three batch sizes. The fastest of all with each then races nownext and FastAPI.
Each server has core 0, and the others are paused. Redis and wrk share core 1. Ray listens on every address, so run
this in a network that has only loopback:

    unshare --net sh -c 'ip link set lo up; exec "$@"' sh python benchmarks/serving.py …
"""

import argparse
import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import product
from pathlib import Path
from statistics import median

import httpx
import psutil
from matplotlib.figure import Figure

import load
from harness import NOWNEXT, free_port, nownext, redis_server, running
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.util.progress import say
from peer_servers import GENERAL_SERVERS, GRAPH, SETTINGS, TORCH, Contender, script

OURS, EMPTY, BARE = "nownext", "FastAPI + nothing", f"FastAPI + {GRAPH}"
CONNECTIONS = (32, 1)
Rounds = dict[tuple[str, int], list[load.Figures]]  # By contender and connections.


class Started:
    def __init__(self, contender: Contender, stack: ExitStack, users: list[str], folder: Path) -> None:
        self.name, self.contender, port = contender.name, contender, free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.script = load.write_script(folder / f"{port}.lua", map(contender.body, users), contender.route)
        command = ["taskset", "-c", 0, *contender.command(port)]
        self._process = psutil.Process(stack.enter_context(running(command, lambda: self.top(users[0]))).pid)
        stack.callback(self._signal, psutil.Process.resume)
        self._signal(psutil.Process.suspend)

    def top(self, user_id: str) -> list[str]:
        _, _, body, items, route, _ = self.contender
        reply = httpx.post(self.url + route, json=body(user_id), trust_env=False, timeout=60)
        return [item["item_id"] for item in items(reply.raise_for_status().json())]

    def measure(self, connections: int, seconds: int) -> load.Figures:
        figures = load.finish(load.start(self.url, self.script, connections, seconds))
        # After a pause, BentoML refuses a few requests. They count in a peer's favour.
        if figures.broken or figures.refused > figures.requests * 0.05 * (self.contender.batch > 1):
            raise SystemExit(f"{self.name} failed requests: {figures}")
        return figures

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


def fastest(peers: list[Contender], runtime: str, users: list[str], folder: Path, kept: Path) -> Contender:
    """`kept` holds each setting's requests a second, so that a later run need not try them again."""
    rates, tried = {}, json.loads(kept.read_text()) if kept.exists() else {}
    for peer, (batch, wait) in product(peers, SETTINGS):
        contender = peer.using(runtime, batch, wait)
        if (name := f"{contender.name}, in batches of {batch}") not in tried:
            with ExitStack() as stack, (server := Started(contender, stack, users, folder)).awake():
                server.measure(32, 2)
                tried[name] = server.measure(32, 3).rate
            kept.write_text(json.dumps(tried))
        rates[contender] = tried[name]
        say(f"{name}: {tried[name]:,.0f}/s")
    return max(rates, key=rates.__getitem__)


def race(servers: list[Started], users: list[str], rounds: int, seconds: int) -> Rounds:
    lists, found = {}, defaultdict(list)
    for server in servers:
        with server.awake():
            lists[server.name] = [server.top(user_id) for user_id in users[:10]]
            server.measure(32, 3)
        if server.name != EMPTY and lists[server.name] != lists[OURS]:
            raise SystemExit(f"{server.name} gives other lists than {OURS}.")
    for number in range(rounds):
        for server in servers[:: -1 if number % 2 else 1]:
            with server.awake():
                for connections in CONNECTIONS if server.contender.batch == 1 else CONNECTIONS[:1]:
                    server.top(users[0])  # It may still be working off the last load.
                    found[server.name, connections].append(figures := server.measure(connections, seconds))
                    say(f"Round {number + 1}, {server.name}, {connections}: {figures.rate:,.0f}/s, {figures.p50} ms")
    return found


def report(servers: list[Started], found: Rounds) -> None:
    print(
        "| Server | Batch | Requests a second | p50, ms | p99, ms | p50 on one connection | MB |\n" + "|---" * 7 + "|"
    )
    for server in servers:
        many, one = (found[server.name, connections] for connections in CONNECTIONS)
        times = ((many, "p50"), (many, "p99"), (one, "p50"))
        cells = [f"{median(getattr(figures, key) for figures in runs):.2f}" if runs else "" for runs, key in times]
        rate = median(figures.rate for figures in many)
        batch = "" if server.name == OURS else server.contender.batch
        print(f"| {server.name} | {batch} | {rate:,.0f} | {' | '.join(cells)} | {server.megabytes():.0f} |")

    def ratio(names: list[str], connections: int = 32, key: str = "rate") -> str:
        by_round = zip(*(found[name, connections] for name in (OURS, *names)), strict=True)
        each = [getattr(ours, key) / max(getattr(one, key) for one in rest) for ours, *rest in by_round]
        return f"{median(each):.2f}× ({min(each):.2f} to {max(each):.2f} by round)"

    for runtime in (TORCH, GRAPH):
        print(f"Against the best with {runtime}: {ratio([s.name for s in servers if s.name.endswith(runtime)])}")
    print(f"Against {BARE}: {ratio([BARE])}\nAgainst {EMPTY}: {ratio([EMPTY])}")
    print(f"p50 on one connection, against {BARE}: {ratio([BARE], 1, 'p50')}")


def plot(names: list[str], found: Rounds, path: Path) -> None:
    rates = {name: median(figures.rate for figures in found[name, 32]) for name in names if name != EMPTY}
    figure, names = Figure((7, 4), layout="constrained"), sorted(rates, key=rates.__getitem__)
    axes = figure.subplots()
    colours = ["#d9480f" if name == OURS else "#868e96" if name.endswith(GRAPH) else "#ced4da" for name in names]
    axes.bar_label(axes.barh(names, [rates[name] for name in names], color=colours), fmt="{:,.0f}", padding=3)
    axes.set(title="Requests a second on one core, 32 connections", xticks=[], xlim=(0, 1.15 * max(rates.values())))
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path, help="trained on LOG, with seen items left out")
    parser.add_argument("log", type=Path)
    for name in GENERAL_SERVERS:
        parser.add_argument(f"--{name}", type=Path, help="the Python of its environment")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=4)
    parser.add_argument("--tried", type=Path, help="a file that keeps how fast each peer's settings were")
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
        serve = [*NOWNEXT, "serve", "--model", f"a={bundle}", "--store", store, "--device", arguments.device]
        contenders = [Contender(OURS, lambda port: [*serve, "--port", port], items=lambda reply: reply["items"])]
        contenders += [Contender("FastAPI", script("fastapi")).using(runtime) for runtime in ("nothing", GRAPH, TORCH)]
        kept = arguments.tried or folder / "tried.json"
        peers = [peer(python) for name, peer in GENERAL_SERVERS.items() if (python := getattr(arguments, name))]
        contenders += [fastest(peers, runtime, users, folder, kept) for runtime in (GRAPH, TORCH) if peers]
        servers = [Started(contender, stack, users, folder) for contender in contenders]
        found = race(servers, users, arguments.rounds, arguments.seconds)
        report(servers, found)
    if arguments.plot:
        plot([server.name for server in servers], found, arguments.plot)


if __name__ == "__main__":
    main()
