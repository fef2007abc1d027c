"""The papers' baselines, which add to the input or to the attention logits."""

from torch import Tensor, nn

from nownext_training.model.encodings.base import Encoding
from nownext_training.model.encodings.torope import IndexRope
from nownext_training.model.positions import Positions, log_bucket
from nownext_training.settings import Settings

_BUCKETS = 128
_GROWTH = 0.25


class IndexApe(Encoding):
    """A learned embedding of the index in the window."""

    order_only = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.by_order = nn.Embedding(settings.window, settings.width)

    def embedding(self, at: Positions) -> Tensor:
        embedded: Tensor = self.by_order(at.order)
        return embedded


class TimeApe(Encoding):
    """Embeds the bucketed time from the window's first event to the query.

    Buckets of the date itself would all be untrained by the time that the model serves.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.by_time = nn.Embedding(_BUCKETS, settings.width)

    def embedding(self, at: Positions) -> Tensor:
        elapsed = at.query_time - at.first_time
        embedded: Tensor = self.by_time(log_bucket(elapsed, self.settings.resolution, _GROWTH, _BUCKETS))
        return embedded


class IndexTimeApe(IndexApe, TimeApe):
    """Embeddings of both the index and the time."""

    order_only = False

    def embedding(self, at: Positions) -> Tensor:
        return IndexApe.embedding(self, at) + TimeApe.embedding(self, at)


class IndexRopeTimeApe(IndexRope, TimeApe):
    """Rotation by the index, and an embedding of the time."""

    order_only = False


class RelativeBias(Encoding):
    """As in HSTU: each layer and head learns one bias for the bucketed time gap, and one for the index gap."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.by_time_gap = nn.Embedding(_BUCKETS, settings.layers * settings.heads)
        self.by_index_gap = nn.Embedding(settings.window, settings.layers * settings.heads)

    def biases(self, at: Positions) -> list[Tensor]:
        time_gap = at.query_time[:, :, None] - at.key_time[:, None, :]
        index_gap = (at.order[:, :, None] - at.order[:, None, :]).clamp(min=0)
        bias = self.by_time_gap(log_bucket(time_gap, self.settings.resolution, _GROWTH, _BUCKETS))
        bias = bias + self.by_index_gap(index_gap)
        return list(bias.permute(0, 3, 1, 2).split(self.settings.heads, dim=1))
