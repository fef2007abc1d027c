"""The decoder and the ranker as ONNX graphs."""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from onnxscript import INT64, opset23
from torch import Tensor

from nownext_core.bundle.encoder import ADDED, PAST
from nownext_core.model.ranker import RankerInputs
from nownext_core.model.schema import CODES, ITEMS, VECTORS
from nownext_core.util.memory import collector_paused
from nownext_training.model.kv_cache import KeyValueCache
from nownext_training.model.network import Decoder
from nownext_training.model.ranker import Ranker
from nownext_training.model.semantic_items import SemanticItems


class _ServingNetwork(torch.nn.Module):
    """The decoder with the graph's inputs and outputs."""

    def __init__(self, network: Decoder) -> None:
        super().__init__()
        self.network = network
        if isinstance(network.items, SemanticItems):
            self.code_vectors = torch.nn.Embedding.from_pretrained(network.items.input_vectors().flatten(0, 1))
            self.offsets = network.items.offsets

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, ...]:
        item_vectors = self.code_vectors(inputs[CODES].long() + self.offsets).sum(2) if CODES in inputs else None
        item_vectors = inputs.get(VECTORS, item_vectors)
        if PAST not in inputs:
            return self.network.answer(inputs, item_vectors=item_vectors)
        cache = KeyValueCache(inputs[PAST], inputs[ITEMS].shape[1])
        outputs = self.network.answer(inputs, cache, item_vectors)
        return *outputs, torch.stack(cache.added)


def _floor_divide(dividend: INT64, divisor: INT64) -> INT64:
    """Three nodes for the exporter's seven. In a small model, a node costs more than its arithmetic."""
    quotient: INT64 = opset23.Div(opset23.Sub(dividend, opset23.Mod(dividend, divisor)), divisor)
    return quotient


def _divide(dividend: INT64, divisor: INT64, rounding_mode: str) -> INT64:
    """The exporter's own goes through float32, which cannot hold a time."""
    assert rounding_mode == "trunc"
    quotient: INT64 = opset23.Div(dividend, divisor)
    return quotient


EXPORT_OPTIONS: dict[str, Any] = {
    "opset_version": 23,  # The first with Attention and RotaryEmbedding.
    "custom_translation_table": {
        torch.ops.aten.floor_divide.default: _floor_divide,
        torch.ops.aten.div.Tensor_mode: _divide,
    },
    "verbose": False,
}


def _example_inputs(network: Decoder) -> dict[str, Tensor]:
    """The exporter takes only their shapes and types."""
    schema, shape = network.settings.inputs, (3, max(network.settings.window, 4))
    example = {name: torch.ones(shape if name in schema.events else 3, dtype=torch.int64) for name in schema.names()}
    rows = {name: network.items.weight if name == VECTORS else network.items.get_buffer(name) for name in schema.items}
    return example | {name: column[torch.zeros(shape, dtype=torch.int64)] for name, column in rows.items()}


def write_encoder(network: Decoder, path: Path) -> None:
    network.encoding.freeze()
    settings = network.settings
    example = _example_inputs(network)
    inputs = {name: dict(enumerate(("batch", "length")[: tensor.dim()])) for name, tensor in example.items()}
    outputs = ["user_vectors", "boosts"] if settings.repeats else ["user_vectors"]  # Boosts are the repeat scores.
    if settings.cache:
        slots = 2 * settings.layers + settings.repeats  # Each layer's keys and values, and the repeat head's keys.
        example[PAST] = torch.zeros(slots, 3, settings.groups, 2, 2 * settings.planes)
        inputs[PAST] = {1: "batch", 3: "past_length"}
        outputs.append(ADDED)
    _write(_ServingNetwork(network), example, inputs, outputs, path)


class _ServingRanker(torch.nn.Module):
    """The ranker with the graph's inputs."""

    def __init__(self, ranker: Ranker) -> None:
        super().__init__()
        self.network = ranker

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        scores: Tensor = self.network(**inputs)
        return scores


def write_ranker(ranker: Ranker, example: RankerInputs, path: Path) -> None:
    ranker.encoding.freeze()
    inputs = {name: {0: "blocks" if name in ("requests", "features", "pairs") else "batch"} for name in example._fields}
    tensors = {name: torch.from_numpy(array) for name, array in example._asdict().items()}
    _write(_ServingRanker(ranker), tensors, inputs, ["scores"], path)


def _write(
    module: torch.nn.Module,
    example: dict[str, Tensor],
    inputs: dict[str, dict[int, str]],
    outputs: list[str],
    path: Path,
) -> None:
    """`inputs` names each input's free axes."""
    free = torch.export.Dim.DYNAMIC
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), collector_paused():
        warnings.simplefilter("ignore")  # They concern PyTorch's insides. The parity check judges the result.
        program = torch.onnx.export(
            module.eval(),
            kwargs={"inputs": example},
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes={"inputs": {name: dict.fromkeys(axes, free) for name, axes in inputs.items()}},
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
