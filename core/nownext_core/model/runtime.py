"""Opening a graph in ONNX Runtime, on the device that was asked for or not at all."""

import os
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nownext_core.errors import NownextError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read at import.

import onnxruntime

Graph: TypeAlias = onnxruntime.InferenceSession
OnDevice: TypeAlias = onnxruntime.OrtValue
Device = Literal["cpu", "cuda", "cuda-fp16"]
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# By default, CUDA multiplies float32 as TF32, which keeps only ten bits.
_OPTIONS = {_CPU: {}, _CUDA: {"use_tf32": "0"}}
_SLOWER_FUSED = {_CPU: ["SkipLayerNormFusion"], _CUDA: []}


def provider_of(device: Device) -> str:
    provider = _CPU if device == "cpu" else _CUDA
    if provider not in onnxruntime.get_available_providers():
        raise NownextError(
            f"--device {device}: this ONNX Runtime was built without CUDA. Use --device cpu, or run: "
            "pip uninstall onnxruntime && pip install 'onnxruntime-gpu[cuda,cudnn]'"
        )
    return provider


def open_graph(graph: bytes, device: Device, threads: int) -> Graph:
    provider = provider_of(device)
    if provider == _CUDA:
        onnxruntime.preload_dlls()  # Finds CUDA and cuDNN where pip installed them.
    options = onnxruntime.SessionOptions()
    # By default each graph gets a pool sized for the host, not the container, and it spins when idle.
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers, disabled = [(provider, _OPTIONS[provider])], _SLOWER_FUSED[provider]
    try:
        session = onnxruntime.InferenceSession(
            graph, options, providers=providers, enable_fallback=False, disabled_optimizers=disabled
        )
    except Exception as error:  # Its exceptions share no narrower base class.
        raise NownextError(f"ONNX Runtime cannot load the model on --device {device}: {error}") from None
    if session.get_providers()[0] != provider:
        raise NownextError(
            f"--device {device}: ONNX Runtime could not start CUDA, for the reason that it logged above. "
            "It needs CUDA 13, cuDNN 9, and an NVIDIA driver of version 580 or newer. Or use --device cpu."
        )
    return session


class BoundGraph:
    """A graph whose large inputs and outputs stay in its device's memory. Several threads may run it at once."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._memory = graph, "cuda" if graph.get_providers()[0] == _CUDA else "cpu"
        self._outputs = [output.name for output in graph.get_outputs()]

    def upload(self, array: NDArray[Any]) -> OnDevice:
        return OnDevice.ortvalue_from_numpy(array, self._memory, 0)

    def run(self, kept: str = "", /, **inputs: NDArray[Any] | OnDevice) -> list[Any]:
        """The output that is named in `kept` stays on the device. The others come back as arrays."""
        binding = self._graph.io_binding()
        for name, value in inputs.items():
            (binding.bind_cpu_input if isinstance(value, np.ndarray) else binding.bind_ortvalue_input)(name, value)
        for name in self._outputs:
            binding.bind_output(name, self._memory if name == kept else "cpu")
        binding.synchronize_inputs()
        self._graph.run_with_iobinding(binding)
        outputs = zip(self._outputs, binding.get_outputs(), strict=True)
        return [value if name == kept else value.numpy().copy() for name, value in outputs]
