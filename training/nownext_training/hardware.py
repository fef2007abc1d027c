"""Where training runs: the device, its precision, and the other processes under torchrun."""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed

from nownext_core.errors import NownextError

# Each batch has a new shape. oneDNN would keep a thousand kernels for them, and those pin gigabytes of freed memory.
for _cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_cache, "32")

# The others wait while the first process validates and tests. If a process dies, torchrun ends them.
_LONGEST_WAIT = timedelta(days=2)
_CONTAINERS_LIMIT = Path("/sys/fs/cgroup/cpu.max")


def _usable_cores() -> int:
    """PyTorch's count follows OMP_NUM_THREADS, which torchrun sets to 1."""
    threads = torch.get_num_threads()
    with suppress(OSError, ValueError):  # No container limits the processor's time.
        quota, period = map(int, _CONTAINERS_LIMIT.read_text().split())
        threads = min(threads, math.ceil(quota / period))
    return min(threads, len(os.sched_getaffinity(0))) if sys.platform == "linux" else threads


@dataclass(frozen=True)
class Hardware:
    """This process's device, and its place among the processes that train together."""

    device: torch.device
    rank: int = 0
    processes: int = 1
    cores: int = field(default_factory=_usable_cores)  # For this process.

    @property
    def leads(self) -> bool:
        """Only the first process validates, prints and writes."""
        return self.rank == 0

    def has_bfloat16(self) -> bool:
        if self.device.type == "cuda":
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
        return bool(torch.cpu._is_avx512_bf16_supported())

    def total(self, value: float) -> float:
        """The sum over all processes. Each waits here for the rest."""
        if self.processes == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.all_reduce(shared)
        return float(shared)


@contextmanager
def threads_for(parameters: int) -> Iterator[None]:
    """A tiny model gains nothing from threads, and on a busy machine their waiting slows it tenfold."""
    before = torch.get_num_threads()
    torch.set_num_threads(1 if parameters < 100_000 else before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """By default, CUDA adds up gradients in whatever order its threads finish, so one seed gives many models."""
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def find_device(name: str) -> torch.device:
    if name == "cpu":
        return torch.device("cpu")
    if not re.fullmatch(r"cuda(:[0-9]{1,2})?", name):
        raise NownextError(f"--device {name} is unknown. Use cpu, cuda or cuda:N.")
    if not torch.backends.cuda.is_built():
        raise NownextError(
            f"--device {name}: PyTorch {torch.__version__} was built without CUDA. "
            "Install a CUDA build, or use --device cpu."
        )
    device = torch.device(name if ":" in name else f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
    try:
        torch.cuda.set_device(device)
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        cause = str(error).splitlines()[0]
        raise NownextError(f"--device {name}: CUDA did not start: {cause} Fix that, or use --device cpu.") from None
    return device


@contextmanager
def claim_hardware(device: torch.device) -> Iterator[Hardware]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Hardware(device)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_LONGEST_WAIT)
    try:
        yield Hardware(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
