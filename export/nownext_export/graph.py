"""The decoder as an ONNX graph."""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from onnxscript import INT64, opset23
from torch import Tensor

from nownext_core.encoder import ADDED, PAST
from nownext_core.windows import Windows
from nownext_training.network import Decoder
from nownext_training.past import Past


class _Answering(torch.nn.Module):
    def __init__(self, network: Decoder) -> None:
        super().__init__()
        self.network = network

    def forward(self, items: Tensor, times: Tensor, lengths: Tensor, request_times: Tensor) -> tuple[Tensor, ...]:
        return self.network.answer(items, times, lengths, request_times)


class _AnsweringFromPast(_Answering):
    def forward(  # type: ignore[override]
        self, items: Tensor, times: Tensor, lengths: Tensor, request_times: Tensor, slots: Tensor
    ) -> tuple[Tensor, ...]:
        past = Past(slots, items.shape[1])
        return *self.network.answer(items, times, lengths, request_times, past=past), torch.stack(past.added)


def _floor_divide(dividend: INT64, divisor: INT64) -> INT64:
    """Three nodes for the exporter's seven. In a small model, a node costs more than its arithmetic."""
    quotient: INT64 = opset23.Div(opset23.Sub(dividend, opset23.Mod(dividend, divisor)), divisor)
    return quotient


EXPORT_OPTIONS: dict[str, Any] = {
    "opset_version": 23,  # The first with Attention and RotaryEmbedding.
    "custom_translation_table": {torch.ops.aten.floor_divide.default: _floor_divide},
    "verbose": False,
}


def write_encoder(network: Decoder, path: Path) -> None:
    network.encoding.freeze()
    settings, free = network.settings, torch.export.Dim.DYNAMIC
    length = max(settings.window, 4)
    example: tuple[Tensor, ...] = (
        torch.zeros(3, length, dtype=torch.int64),
        torch.zeros(3, length, dtype=torch.int64),
        torch.ones(3, dtype=torch.int64),
        torch.zeros(3, dtype=torch.int64),
    )
    inputs: dict[str, dict[int, str]] = {name: {0: "batch"} for name in Windows._fields}
    inputs["items"] = inputs["times"] = {0: "batch", 1: "length"}
    outputs = ["user_vectors", "boosts"] if settings.repeats else ["user_vectors"]
    if settings.cache:
        slots = 2 * settings.layers + settings.repeats  # Each layer's keys and values, and the repeat head's keys.
        example = (*example, torch.zeros(slots, 3, settings.groups, 2, 2 * settings.planes))
        inputs[PAST] = {1: "batch", 3: "past_length"}
        outputs.append(ADDED)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They concern PyTorch's insides. The parity check judges the result.
        program = torch.onnx.export(
            (_AnsweringFromPast if settings.cache else _Answering)(network).eval(),
            example,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=tuple(dict.fromkeys(axes, free) for axes in inputs.values()),
            **EXPORT_OPTIONS,
        )
    assert program is not None
    graph = program.model.graph
    for value, axes in zip(graph.inputs, inputs.values(), strict=True):
        program.rename_axes({str(size): axes[axis] for axis, size in enumerate(value.shape or ()) if axis in axes})
    # Stack traces would carry this machine's paths into the bundle, and into its version.
    for node in graph.all_nodes():
        node.metadata_props.clear()
    graph.metadata_props.clear()
    program.save(path, external_data=False)
