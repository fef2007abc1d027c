"""What a bundle keeps of its attributes, so that items can be added to it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nownext_core.util.arrays import Floats
from nownext_training.content.attributes import Attributes

if TYPE_CHECKING:  # Adding items needs no PyTorch.
    from nownext_training.model.network import Decoder

_BY_TOKEN, _BY_TEXT = "token_vectors.npy", "text_weights.npy"


def write_attributes(attributes: Attributes, network: Decoder, folder: Path) -> None:
    from nownext_training.model.attribute_items import AttributeItems

    attributes.of_rows(slice(0)).write(folder)
    if isinstance(items := network.items, AttributeItems):
        np.save(folder / _BY_TOKEN, items.cold_token_vectors().numpy())
        if items.by_text is not None:
            np.save(folder / _BY_TEXT, items.by_text.weight.numpy())


def cold_vectors(attributes: Attributes, array: Callable[[str], NDArray[Any]]) -> Floats:
    """For items that have no vector of their own. `array` reads a file of the bundle."""
    return attributes.vectors(array(_BY_TOKEN), array(_BY_TEXT) if attributes.texts.shape[1] else None)
