"""How each general model server is started and asked."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

PEERS = Path(__file__).parent / "peers"
TORCH, GRAPH = "PyTorch", "our graph"
# (The largest batch, and the milliseconds to wait for it.) With 16, one batch is read while another runs.
SETTINGS = (1, 0), (16, 5), (32, 5)


class Contender(NamedTuple):
    name: str
    command: Callable[[int], Sequence[object]]  # For a port.
    body: Callable[[str], object] = lambda user_id: {"user_id": user_id}
    items: Callable[[Any], list[dict[str, Any]]] = lambda reply: reply
    route: str = "/recommend"
    batch: int = 1

    def using(self, runtime: str, batch: int = 1, wait: int = 0) -> "Contender":
        env = ["env", f"PEER_RUNTIME={runtime}", f"PEER_BATCH={batch}", f"PEER_WAIT_MS={wait}"]
        return self._replace(name=f"{self.name} + {runtime}", command=lambda at: [*env, *self.command(at)], batch=batch)


def script(name: str, python: object = sys.executable, *flags: object) -> Callable[[int], Sequence[object]]:
    return lambda port: [python, PEERS / f"with_{name}.py", *flags, port]


def bentoml(python: Path) -> Contender:
    command = [python, "-m", "bentoml", "serve", "with_bentoml:Service", "--working-dir", PEERS, "--quiet"]
    return Contender(
        "BentoML",
        lambda port: [*command, "--host", "127.0.0.1", "--port", port],
        lambda user_id: {"user_ids": [user_id]},
        lambda reply: reply[0],
    )


def triton(python: Path) -> Contender:
    return Contender(
        "Triton",
        script("triton", python),
        lambda user_id: {"inputs": [{"name": "user_id", "shape": [1, 1], "datatype": "BYTES", "data": [user_id]}]},
        lambda reply: json.loads(reply["outputs"][0]["data"][0]),
        "/v2/models/recommend/infer",
    )


_MOSEC_FLAGS = "--address", "127.0.0.1", "--log-level", "error", "--timeout", 60_000, "--port"
# Each takes the Python of its own environment.
GENERAL_SERVERS: dict[str, Callable[[Path], Contender]] = {
    "bentoml": bentoml,
    "litserve": lambda python: Contender("LitServe", script("litserve", python)),
    "mosec": lambda python: Contender("mosec", script("mosec", python, *_MOSEC_FLAGS)),
    "ray": lambda python: Contender("Ray Serve", script("ray", python)),
    "triton": triton,
}
