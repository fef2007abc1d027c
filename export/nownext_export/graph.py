"""The decoder as an ONNX graph."""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from onnxscript import INT64, opset23
from torch import Tensor

from nownext_core.bundle.encoder import ADDED, CODES, PAST
from nownext_core.model.windows import Windows
from nownext_training.model.kv_cache import KeyValueCache
from nownext_training.model.network import Decoder
from nownext_training.model.semantic_items import SemanticItems


class _Answering(torch.nn.Module):
    def __init__(self, network: Decoder) -> None:
        super().__init__()
        self.network = network
        if isinstance(network.items, SemanticItems):
            self.code_vectors = torch.nn.Embedding.from_pretrained(network.items.input_vectors().flatten(0, 1))
            self.offsets = network.items.offsets

    def forward(
        self,
        items: Tensor,
        times: Tensor,
        lengths: Tensor,
        request_times: Tensor,
        codes: Tensor | None = None,
        past: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        inputs = None if codes is None else self.code_vectors(codes.long() + self.offsets).sum(2)
        if past is None:
            return self.network.answer(items, times, lengths, request_times, inputs=inputs)
        kept = KeyValueCache(past, items.shape[1])
        outputs = self.network.answer(items, times, lengths, request_times, past=kept, inputs=inputs)
        return *outputs, torch.stack(kept.added)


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
    example = {
        "items": torch.zeros(3, length, dtype=torch.int64),
        "times": torch.zeros(3, length, dtype=torch.int64),
        "lengths": torch.ones(3, dtype=torch.int64),
        "request_times": torch.zeros(3, dtype=torch.int64),
    }
    inputs: dict[str, dict[int, str]] = {name: {0: "batch"} for name in Windows._fields}
    inputs["items"] = inputs["times"] = {0: "batch", 1: "length"}
    outputs = ["user_vectors", "boosts"] if settings.repeats else ["user_vectors"]
    if settings.codebooks:
        example[CODES] = torch.zeros(3, length, settings.codebooks, dtype=torch.uint8)
        inputs[CODES] = inputs["items"]
    if settings.cache:
        slots = 2 * settings.layers + settings.repeats  # Each layer's keys and values, and the repeat head's keys.
        example[PAST] = torch.zeros(slots, 3, settings.groups, 2, 2 * settings.planes)
        inputs[PAST] = {1: "batch", 3: "past_length"}
        outputs.append(ADDED)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They concern PyTorch's insides. The parity check judges the result.
        program = torch.onnx.export(
            _Answering(network).eval(),
            kwargs=example,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes={name: dict.fromkeys(axes, free) for name, axes in inputs.items()},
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
