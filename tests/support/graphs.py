"""Tracing each architecture once for a whole test session, because a trace takes most of an export.

A later model of the same architecture gets the traced graph with its own tensors. The export still optimises that
graph, and checks it against PyTorch.
"""

import hashlib
import json

import numpy as np
import onnx_ir as ir
import torch

_TRACE = torch.onnx.export
# The other settings shape only the training, or the values of tensors.
_IN_THE_GRAPH = {
    *("encoding", "stamp", "context", "resolution", "origin", "local_time", "window", "cache", "repeats", "layers"),
    *("width", "heads", "kv_heads", "feed_forward", "attributes", "codebooks", "code_heads", "temperature", "bank"),
    *("split_ratio", "learn_gates", "learn_scales", "rote_bases", "rote_weights", "time_base"),
}
_ONLY_THE_NETWORKS = {"context", "cache", "repeats", "attributes", "codebooks", "code_heads", "temperature"}


def _tensors(module):
    rates = getattr(module.network.encoding, "frozen_rates", None) or ()
    named = [*module.named_parameters(remove_duplicate=False), *module.named_buffers(), *enumerate(rates)]
    return {str(name): tensor.detach().numpy() for name, tensor in named}


def _source(value, tensors):
    """Return the name of the tensor that an initializer holds. The frozen rates have no names in the graph."""
    if value.name in tensors:
        return value.name
    held = value.const_value.numpy()
    return next((name for name in tensors if name.isdecimal() and np.array_equal(tensors[name], held)), None)


def tracing_once(folder):
    """Return a stand-in for torch.onnx.export, which keeps its graphs in the folder."""

    def export(module, *arguments, **options):
        if not hasattr(module, "network"):
            return _TRACE(module, *arguments, **options)
        settings = module.network.settings
        tensors = _tensors(module)
        is_ranker = "pairs" in options["input_names"]
        shape = (
            settings.model_dump_json(include=_IN_THE_GRAPH - _ONLY_THE_NETWORKS if is_ranker else _IN_THE_GRAPH),
            options["input_names"],
            sorted(tensors),
        )
        sized = ("code_vectors.weight", "network.steps.mean", "network.features.mean", "network.pairs.weight")
        sizes = [tensors[name].shape for name in sized if name in tensors]
        file = folder / hashlib.sha256(repr((shape, sizes)).encode()).hexdigest()
        is_new = not file.exists()
        if is_new:
            traced = _TRACE(module, **options, optimize=False).model
            sources = {name: _source(value, tensors) for name, value in traced.graph.initializers.items()}
            traced.metadata_props["sources"] = json.dumps(sources)
            ir.save(traced, draft := file.with_suffix(f".{id(traced)}.onnx"))
            draft.replace(file)
        model = ir.load(file, format="protobuf")
        for name, source in json.loads(model.metadata_props.pop("sources")).items():
            if source:
                value = model.graph.initializers[name]
                value.const_value = ir.tensor(tensors[source], name=name)
                value.shape = value.const_value.shape
        program = torch.onnx.ONNXProgram(model, None)
        if is_new or not is_ranker:  # That takes a ranker longer than its training.
            program.optimize()
        return program

    return export
