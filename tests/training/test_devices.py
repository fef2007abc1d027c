"""What can be checked of the GPU code without a GPU. benchmarks/gpu.py does the rest."""

from unittest.mock import patch

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import nownext as api
from nownext_core.bundle.bundle import Bundle
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.model import runtime
from nownext_core.retrieval.device import DeviceRetriever
from nownext_core.retrieval.graphs import with_half_weights
from nownext_training.fit.learner import Objective
from nownext_training.hardware import claim_hardware, repeatable
from nownext_training.model.encodings import ENCODINGS
from nownext_training.model.inputs import as_tensors
from nownext_training.setup.job import JobSpec, plan_job
from nownext_training.setup.weights import initial_network
from support.logs import START

META = torch.device("meta")


class OnOneDevice(TorchDispatchMode):
    """Refuses a mix of devices as CUDA does, and the operations that it cannot repeat."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor) and leaf.dim()]
        assert len({tensor.device for tensor in tensors}) <= 1, f"{operation} mixes devices"
        assert not operation.__name__.startswith(("nll_loss", "cumsum")) or not tensors[0].is_floating_point()
        return operation(*args, **(kwargs or {}))


@pytest.fixture(scope="module")
def log(meal_log):
    return read_log(meal_log, LogOptions())


@pytest.fixture
def meta_autocast():
    """PyTorch knows no autocast for `meta`, so it is off."""
    with (
        patch.object(torch, "autocast", lambda _, enabled: torch.amp.autocast("cpu", enabled=enabled)),
        patch.object(torch, "is_autocast_enabled", return_value=False),
    ):
        yield


def step_on_meta(log, encoding, **choices):
    job = plan_job(JobSpec(log, LogOptions(), {"encoding": encoding, "width": 32, "window": 10, **choices}))
    sequences, random = job.data.sequences, np.random.default_rng(0)
    objective = Objective(initial_network(job), sequences).to(META)
    batch = sequences.batch(*sequences.epoch(random)[0], random, META)
    windows = as_tensors(job.data.events.windows(job.data.split.test, job.settings.window), META)
    with OnOneDevice():
        objective(batch).backward()
        torch.optim.AdamW(objective.parameters()).step()
        assert objective.network.eval()(windows).is_meta
    assert all(weight.grad.is_meta for weight in objective.parameters())


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_takes_a_step_with_no_tensor_on_another_device(meta_autocast, log, encoding):
    more = {"learn_gates": True, "learn_scales": True, "bank": "range"} if encoding == "torope-early" else {}
    step_on_meta(log, encoding, **more)


def test_a_tensor_on_the_wrong_device_would_be_noticed(meta_autocast, log):
    with (
        patch.object(ENCODINGS["index-rope"], "embedding", lambda self, _: torch.zeros(self.settings.width)),
        pytest.raises(AssertionError, match="mixes devices"),
    ):
        step_on_meta(log, "index-rope")


def test_cuda_training_is_repeatable_and_its_processes_wait_long(monkeypatch):
    with repeatable(torch.device("cuda")):
        assert torch.are_deterministic_algorithms_enabled()
    assert not torch.are_deterministic_algorithms_enabled()
    monkeypatch.setenv("WORLD_SIZE", "2")
    with patch("nownext_training.hardware.distributed") as distributed, claim_hardware(torch.device("cuda")):
        assert distributed.init_process_group.call_args.kwargs["timeout"].days >= 1


def test_cuda_is_told_not_to_use_tf32(shop):
    with (
        patch.object(onnxruntime, "get_available_providers", return_value=["CUDAExecutionProvider"]),
        patch.object(onnxruntime, "preload_dlls"),
        patch.object(onnxruntime, "InferenceSession") as session,
        pytest.raises(api.NownextError, match="CUDA 13"),
    ):
        Bundle(shop.bundle, "cuda")
    assert session.call_args.kwargs["providers"] == [("CUDAExecutionProvider", {"use_tf32": "0"})]


@pytest.fixture
def cuda_on_the_cpu(monkeypatch):
    monkeypatch.setattr(runtime, "provider_of", lambda _: "CPUExecutionProvider")


@pytest.mark.parametrize(("device", "tolerance"), [("cuda", 1e-4), ("cuda-fp16", 0.05)])
@pytest.mark.parametrize("name", ["shop", "groceries", "semantic", "grown"])
def test_every_kind_of_bundle_gives_the_cpus_scores(cuda_on_the_cpu, request, name, device, tolerance):
    found = request.getfixturevalue(name)
    folder = getattr(found, "bundle", found)
    bundle = Bundle(folder, device)
    assert isinstance(bundle.retriever, DeviceRetriever) == (name != "grown")
    history = [{"item_id": item, "timestamp": START + n} for n, item in enumerate(bundle.item_ids[10:14])]
    recommenders = api.Recommender(folder), api.Recommender(folder, device=device)
    for options in ({"k": 5}, {"candidates": bundle.item_ids[:12], "exclude": bundle.item_ids[:2]}):
        replies = (each.recommend(history, at=START + 99, **options) for each in recommenders)
        expected, got = ({item.item_id: item.score for item in reply.items} for reply in replies)
        assert [*got.values()] == pytest.approx([*expected.values()], abs=tolerance)
        assert device != "cuda" or [*got] == [*expected]


def test_float16_takes_the_weights_and_leaves_the_angles(shop):
    graph = onnx.shape_inference.infer_shapes(
        onnx.load_from_string(with_half_weights((shop.bundle / "encoder.onnx").read_bytes()))
    ).graph
    half = {value.name for value in graph.value_info if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16}
    assert {node.op_type for node in graph.node if half & {*node.input}} == {"MatMul", "Cast"}
