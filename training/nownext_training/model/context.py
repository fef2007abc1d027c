"""Request context: what the query's time says by itself, as an embedding beside any encoding."""

from torch import Tensor, nn

from nownext_core.data.times import DAY, HOUR, WEEK
from nownext_training.model.positions import Positions, log_bucket
from nownext_training.settings import Settings

_GAP_BUCKETS = 48


class RequestContext(nn.Module):
    """Embeds the query's hour, its weekday, and the time since the last event."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.step = settings.resolution
        self.gap = nn.Embedding(_GAP_BUCKETS, settings.width)
        self.hour = nn.Embedding(24, settings.width)
        self.weekday = nn.Embedding(7, settings.width)

    def forward(self, at: Positions) -> Tensor:
        gap = log_bucket(at.query_time - at.key_time, self.step, 0.625, _GAP_BUCKETS)
        time = at.query_clock + WEEK  # Flooring can take a time on 1 January 1970 below zero.
        embedded: Tensor = self.gap(gap) + self.hour(time // HOUR % 24) + self.weekday(time // DAY % 7)
        return embedded
