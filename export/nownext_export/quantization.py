"""Eight-bit weights for a large encoder."""

import logging
from pathlib import Path

import numpy as np

from nownext_core.bundle.bundle import Bundle
from nownext_core.errors import NownextError
from nownext_core.model.windows import Windows
from nownext_training.torch_model import TorchModel

NARROWEST = 256
AGREEMENT = 0.95


def require_worthwhile(width: int) -> None:
    if width < NARROWEST:
        raise NownextError(f"--quantize only speeds up models of width {NARROWEST} or more, and this one has {width}.")


def quantize(graph: Path) -> None:
    """Scales are by block of a row. Dynamic int8 has one for the batch, so users would change each other's scores."""
    import onnx
    from onnxruntime.quantization import matmul_nbits_quantizer

    matmul_nbits_quantizer.logger.setLevel(logging.ERROR)
    quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(
        onnx.load(graph), bits=8, block_size=64, is_symmetric=True, accuracy_level=4
    )
    quantizer.process()
    onnx.save(quantizer.model.model, graph)


def check_agreement(model: TorchModel, bundle: Bundle, sample: Windows) -> float:
    """The share of the full-precision top ten that is still in the top ten."""
    k = min(10, len(model.item_ids))
    before, after = (np.argpartition(-one.scores(sample), k - 1)[:, :k] for one in (model, bundle))
    agreement = float((before[:, :, None] == after[:, None, :]).any(axis=2).mean())
    if agreement < AGREEMENT:
        raise NownextError(
            f"Quantized, the model keeps only {agreement:.0%} of its top ten, so no bundle was written. "
            "Export without --quantize."
        )
    return agreement
