"""Opening a graph in ONNX Runtime, on the device that was asked for or not at all."""

import os
from typing import Literal, TypeAlias

from nownext_core.errors import NownextError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read at import.

import onnxruntime

Graph: TypeAlias = onnxruntime.InferenceSession
Device = Literal["cpu", "cuda"]
_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_SLOWER_FUSED = {"cpu": ["SkipLayerNormFusion"], "cuda": []}


def open_graph(graph: bytes, device: Device, threads: int) -> Graph:
    provider = _PROVIDERS[device]
    if provider not in onnxruntime.get_available_providers():
        raise NownextError(
            "--device cuda: this ONNX Runtime was built without CUDA. "
            "Uninstall onnxruntime and install onnxruntime-gpu, or use --device cpu."
        )
    if device == "cuda":
        onnxruntime.preload_dlls()  # Finds CUDA and cuDNN where pip installed them.
    options = onnxruntime.SessionOptions()
    # By default each graph gets a pool sized for the host, not the container, and it spins when idle.
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(
            graph, options, providers=[provider], enable_fallback=False, disabled_optimizers=_SLOWER_FUSED[device]
        )
    except Exception as error:  # Its exceptions share no narrower base class.
        raise NownextError(f"ONNX Runtime cannot load the model on --device {device}: {error}") from None
    if session.get_providers()[0] != provider:
        raise NownextError(
            "--device cuda: ONNX Runtime could not start CUDA, for the reason that it logged above. "
            "Check the driver, CUDA and cuDNN, or use --device cpu."
        )
    return session
