"""nownext beside mosec and FastAPI, all on the same histories. It needs wrk, two cores, and `pip install mosec`.

    nownext train LOG --out runs/default && nownext export runs/default --out default
    nownext train LOG --out runs/plain --no-trends --no-habits --no-attributes && nownext export runs/plain --out plain
    python benchmarks/serving.py default plain runs/plain LOG --plot serving.png

The peers run the plain model, in PyTorch and as our graph. mosec gets the fastest of several batch sizes.
Each server has core 0, and the others are paused. Redis and wrk share core 1.
"""

import argparse
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from matplotlib.figure import Figure

from harness import nownext, redis_server
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.util.progress import say
from racing import MANY, Contender, Rounds, Started, ours, race

DEFAULT = "nownext, the default model"
PLAIN = "nownext, the plain model"
TORCH = "PyTorch"
GRAPH = "the plain graph"
NOTHING = "an empty route"
# (The largest batch, and the milliseconds to wait for it.) With 16, one batch is read while another runs.
_MOSEC_SETTINGS = (1, 0), (16, 5), (32, 5)
_FLAGS = {"FastAPI": (), "mosec": ("--address", "127.0.0.1", "--log-level", "error", "--timeout", 60_000, "--port")}


def peer(server: str, runtime: str, batch: int = 1, wait: int = 0) -> Contender:
    env = "env", f"PEER_RUNTIME={runtime}", f"PEER_BATCH={batch}", f"PEER_WAIT_MS={wait}"
    command = *env, sys.executable, Path(__file__).parent / "peers" / f"with_{server.lower()}.py", *_FLAGS[server]
    return Contender(f"{server} + {runtime}", command, waits_for_batches=batch > 1)


def fastest_mosec(runtime: str, users: list[str], folder: Path) -> Contender:
    rates = {}
    for batch, wait in _MOSEC_SETTINGS:
        contender = peer("mosec", runtime, batch, wait)
        with ExitStack() as stack, (server := Started(contender, stack, users, folder)).awake():
            server.measure(MANY, 1)
            rates[contender] = server.measure(MANY, 3).rate
        say(f"{contender.name}, in batches of {batch}: {rates[contender]:,.0f}/s")
    return max(rates, key=rates.__getitem__)


def require_same_lists(servers: list[Started], users: list[str]) -> None:
    lists = {}
    for server in servers:
        if server.name != DEFAULT and not server.name.endswith(NOTHING):
            with server.awake():
                lists[server.name] = [server.top(user_id) for user_id in users]
            if lists[server.name] != lists[PLAIN]:
                raise SystemExit(f"{server.name} gives other lists than {PLAIN}.")


def plot(rounds: Rounds, path: Path) -> None:
    rates = {name: rounds.median(name, "rate") for name in rounds.names if not name.endswith(NOTHING)}
    names = sorted(rates, key=rates.__getitem__)
    figure = Figure((7, 3.5), layout="constrained")
    axes = figure.subplots()
    colours = ["#d9480f" if name in (DEFAULT, PLAIN) else "#adb5bd" for name in names]
    axes.bar_label(axes.barh(names, [rates[name] for name in names], color=colours), fmt="{:,.0f}", padding=3)
    axes.set(title="Requests a second on one core, 32 connections", xticks=[], xlim=(0, 1.15 * max(rates.values())))
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("default", type=Path, help="a bundle with the default signals")
    parser.add_argument("plain", type=Path, help="a bundle without signals, which leaves out seen items")
    parser.add_argument("run", type=Path, help="the plain bundle's")
    parser.add_argument("log", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {1})  # Redis and wrk inherit it.
    users = list(read_log(arguments.log, LogOptions()).user_ids)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        contenders = []
        for name, bundle in ((DEFAULT, arguments.default), (PLAIN, arguments.plain)):
            store = stack.enter_context(redis_server(Path(tempfile.mkdtemp(dir=folder))))
            nownext("load", arguments.log, "--store", store)
            contenders.append(ours(name, bundle, store))
        os.environ.update(PEER_RUN=str(arguments.run), PEER_BUNDLE=str(bundle), PEER_STORE=store)
        contenders += [fastest_mosec(runtime, users, folder) for runtime in (GRAPH, TORCH)]
        contenders += [peer("FastAPI", runtime) for runtime in (GRAPH, TORCH, NOTHING)]
        servers = [Started(contender, stack, users, folder) for contender in contenders]
        require_same_lists(servers, users[:10])
        rounds = race(servers, arguments.rounds, arguments.seconds)
    for name in (DEFAULT, PLAIN):
        for other in rounds.names[2:]:
            print(f"{name}, against {other}: {rounds.ratio(name, other, 'rate')}")
        print(f"Its p50 on one connection, against FastAPI: {rounds.ratio(name, f'FastAPI + {GRAPH}', 'p50', 1)}")
    if arguments.plot:
        plot(rounds, arguments.plot)


if __name__ == "__main__":
    main()
