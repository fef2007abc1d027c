"""What the network makes of its input columns, other than items and times."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn

from nownext_core.model.schema import LENGTHS, REQUEST, REQUEST_TIMES, InputSchema
from nownext_core.model.windows import Windows
from nownext_training.model.positions import of_next_event

# The columns of an InputSchema, by name. A request column has a number for each window when it comes from a request,
# and one for each position inside the network, because every position predicts an event.
Inputs = Mapping[str, Tensor]


class CategoryEmbeddings(nn.Module):
    """A learned vector for each label of each column of categories."""

    def __init__(self, schema: InputSchema, width: int) -> None:
        super().__init__()
        labels = {name: schema.labels.get(name.removeprefix(REQUEST)) for name in (*schema.events, *schema.requests)}
        self.tables = nn.ModuleDict({name: nn.Embedding(1 + len(own), width) for name, own in labels.items() if own})

    def forward(self, inputs: Inputs) -> Iterator[Tensor]:
        """[batch, length, width] for each column."""
        return (table(inputs[name]) for name, table in self.tables.items())


def as_tensors(windows: Windows, device: torch.device | str = "cpu") -> dict[str, Tensor]:
    return {name: torch.from_numpy(column).to(device) for name, column in windows.inputs().items()}


def by_position(inputs: Inputs, schema: InputSchema) -> Inputs:
    """With each request column given for every position. The request's times are in `Positions` instead."""
    return {
        **inputs,
        **{
            name: of_next_event(inputs[name.removeprefix(REQUEST)], inputs[LENGTHS], inputs[name][:, None])
            for name in schema.requests
            if name != REQUEST_TIMES
        },
    }
