"""The decoder as an ONNX graph."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor

from nownext_core.windows import Windows
from nownext_training.network import Decoder

OPSET = 20


class _Answering(torch.nn.Module):
    def __init__(self, network: Decoder) -> None:
        super().__init__()
        self.network = network

    def forward(self, items: Tensor, times: Tensor, lengths: Tensor, request_times: Tensor) -> tuple[Tensor, ...]:
        return self.network.answer(items, times, lengths, request_times)


def write_encoder(network: Decoder, path: Path) -> None:
    network.encoding.freeze()
    length = network.settings.window
    example = (
        torch.zeros(3, length, dtype=torch.int64),
        torch.zeros(3, length, dtype=torch.int64),
        torch.ones(3, dtype=torch.int64),
        torch.zeros(3, dtype=torch.int64),
    )
    free = torch.export.Dim.DYNAMIC
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They concern PyTorch's insides. The parity check judges the result.
        program = torch.onnx.export(
            _Answering(network).eval(),
            example,
            input_names=Windows._fields,
            output_names=["user_vectors", "boosts"] if network.repeats else ["user_vectors"],
            dynamic_shapes=({0: free, 1: free}, {0: free, 1: free}, {0: free}, {0: free}),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    graph = program.model.graph
    for value in graph.inputs:
        program.rename_axes(dict(zip(map(str, value.shape or ()), ("batch", "length"), strict=False)))
    # Stack traces would carry this machine's paths into the bundle, and into its version.
    for node in graph.all_nodes():
        node.metadata_props.clear()
    graph.metadata_props.clear()
    program.save(path, external_data=False)
