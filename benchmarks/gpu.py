"""Every check and benchmark for a GPU, offline, on made-up data. It is sized to take under ten minutes.

    python benchmarks/gpu.py [--device cpu]

It needs nownext[train,dev] with PyTorch for CUDA, and onnxruntime-gpu. With --device cpu, it tries only the script
itself: the GPU's graphs then run on the CPU provider, and the models are smaller.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from generated import write_log
from harness import NETWORK_ALONE, NOWNEXT, check, nownext
from nownext_core.bundle.bundle import Bundle
from nownext_core.data.times import HOUR, now
from nownext_core.model import runtime
from nownext_core.model.windows import Windows
from nownext_core.retrieval.constraints import Constraints
from nownext_core.retrieval.device import DeviceRetriever
from nownext_core.retrieval.exact import ExactRetriever
from nownext_core.retrieval.retriever import Encoded, Retriever
from nownext_export.parity import TOLERANCE, check_parity
from nownext_training.run import WEIGHTS, Run

ENCODINGS = "torope-split-dim", "rote", "relative-bias", "torope-split-kv"
DEVICES: tuple[runtime.Device, ...] = "cpu", "cuda", "cuda-fp16"


def milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)


def train(log: Path, name: str, device: str, *flags: object) -> Path:
    nownext("train", log, "--out", log.with_name(name), "--device", device, "--epochs", 1, *flags)
    return log.with_name(name)


def exported(run: Path) -> Path:
    """By a process that sees no GPU."""
    bundle, env = run.with_suffix(".bundle"), os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([*NOWNEXT, "export", run, "--out", bundle], env=env, check=True)
    return bundle


def shared_share(retrievers: list[Retriever], windows: Windows, constraints: Constraints) -> float:
    """Of their top tens."""
    batch = len(windows.lengths)
    lists = (retriever.top(windows, [constraints] * batch, [10] * batch) for retriever in retrievers)
    return float(np.mean([len(dict(one).keys() & dict(other)) / 10 for one, other in zip(*lists, strict=True)]))


def random_windows(batch: int, length: int, items: int, seed: int = 0) -> Windows:
    random = np.random.default_rng(seed)
    times = now() + random.integers(HOUR, size=(batch, length)).cumsum(1)
    events = {"items": random.integers(items, size=(batch, length)), "times": times}
    return Windows(events, np.full(batch, length), {"request_times": times[:, -1] + HOUR})


def training_and_parity(folder: Path, device: str) -> None:
    log = write_log(folder / "log.csv", 20_000, 500)
    for encoding in ENCODINGS:
        signals = () if encoding == ENCODINGS[0] else NETWORK_ALONE  # The first has the ranker too.
        run = Run(train(log, encoding, device, "--encoding", encoding, *signals))
        cpu, cuda, half = (Bundle(bundle, name) for bundle in [exported(run.folder)] for name in DEVICES)
        difference = check_parity(run.model(), cuda, run.sample())
        check(f"{encoding}: opened on a CPU, and the GPU's graph differs by {difference:.1e}", difference <= TOLERANCE)
        share = shared_share([cpu.retriever, half.retriever], run.sample(), Constraints())
        check(f"{encoding}: float16 keeps {share:.1%} of the top ten", share >= 0.95)
    again = train(log, "again", device, "--encoding", ENCODINGS[0])
    check("one seed gives one model", (again / WEIGHTS).read_bytes() == (folder / ENCODINGS[0] / WEIGHTS).read_bytes())


def gpt2(folder: Path, device: str) -> None:
    (folder / "gpt2.toml").write_text("cache = false" + "\nlayers = 1" * (device == "cpu"))
    log = write_log(folder / "short.csv", 600, 100)
    bundle = exported(train(log, "gpt2", device, "--preset", "gpt2", "--config", folder / "gpt2.toml", *NETWORK_ALONE))
    for name in DEVICES:
        retriever = Bundle(bundle, name).retriever
        for batch in (1, 2 if "cpu" in (name, device) else 32):
            work = partial(retriever.top, random_windows(batch, 200, 20), [Constraints()] * batch, [10] * batch)
            rate = 1000 * batch / np.median([milliseconds(work) for _ in range(6)][1:])
            print(f"gpt2 with full windows on {name}, in batches of {batch}: {rate:,.1f} requests a second", flush=True)


def million(device: str) -> None:
    random = np.random.default_rng(0)
    vectors = random.standard_normal((10**6, 64), dtype=np.float32)

    def encode(windows: Windows) -> Encoded:
        return Encoded(vectors[windows.items[:, 0]])

    exact = ExactRetriever(encode, vectors.T.copy())
    for half in (False, True):
        retriever = DeviceRetriever(encode, vectors, exact.similarities, "cuda", half)
        for batch, blocked in ((1, None), (16, None), (16, random.random(len(vectors)) > 0.1)):
            windows, own = random_windows(batch, 1, len(vectors)), Constraints(blocked)
            question = windows, [own] * batch, [10] * batch
            taken = [[milliseconds(partial(r.top, *question)) for r in (exact, retriever)] for _ in range(6)][1:]
            on_the_cpu, there = np.median(taken, axis=0)
            what = f"a million items, float{16 if half else 32}, batch {batch}{', a filter' * (blocked is not None)}"
            is_right = shared_share([exact, retriever], windows, own) >= (0.9 if half else 0.99)
            check(f"{what}: {there:.1f} ms on {device}, against {on_the_cpu:.1f} ms in NumPy", is_right)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    device, started = parser.parse_args().device, time.perf_counter()
    with ExitStack() as stack:
        if device == "cpu":
            stack.enter_context(patch.object(runtime, "provider_of", return_value="CPUExecutionProvider"))
        folder = Path(stack.enter_context(TemporaryDirectory()))
        contract = Path(__file__).parents[1] / "tests" / "core" / "test_retriever_contract.py"
        tests = [sys.executable, "-m", "pytest", "-q", "-k", "device", contract]
        failed = subprocess.run(tests, env=os.environ | {"NOWNEXT_TEST_DEVICE": device}).returncode
        check("the Retriever's contract holds", not failed)
        training_and_parity(folder, device)
        gpt2(folder, device)
        million(device)
    print(f"All checks passed on {device}, in {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main()
