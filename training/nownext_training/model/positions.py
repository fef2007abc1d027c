"""The time convention: which times a position's key and query carry."""

from typing import NamedTuple

import torch
from torch import Tensor

from nownext_training.settings import Settings


class Positions(NamedTuple):
    """int64 tensors that broadcast to [batch, length]. Times are milliseconds."""

    order: Tensor  # The index in the window, from 0.
    key_time: Tensor  # The time of the position's own event.
    query_time: Tensor  # The time of the event that it predicts, or of the request.
    first_time: Tensor  # The time of the window's first event.
    line: Tensor | None = None  # [batch, length + 1], where each query's time is the next key's. It halves the work.
    key_offset: Tensor | None = None  # With local time: how far the user's clock was ahead of UTC.
    query_offset: Tensor | None = None

    @property
    def key_clock(self) -> Tensor:
        """What the user's clock showed. Use it for hours and dates, and never for a gap."""
        return self.key_time if self.key_offset is None else self.key_time + self.key_offset

    @property
    def query_clock(self) -> Tensor:
        return self.query_time if self.query_offset is None else self.query_time + self.query_offset

    @classmethod
    def in_line(cls, order: Tensor, line: Tensor) -> "Positions":
        return cls(order, line[:, :-1], line[:, 1:], line[:, :1], line)


def serving_positions(times: Tensor, lengths: Tensor, request_times: Tensor) -> Positions:
    """Each query takes the next event's time, and the last takes the request's."""
    order = torch.arange(times.shape[1], device=times.device)[None]
    stamps = of_next_event(times, lengths, torch.maximum(request_times[:, None], times))
    return Positions.in_line(order, torch.cat([times[:, :1], stamps], dim=1))


def stamped(at: Positions, settings: Settings) -> Positions:
    """Floor every time to the log's resolution, and apply --stamp."""
    step, origin = settings.resolution, settings.origin
    if at.line is not None and settings.stamp == "request":
        return Positions.in_line(at.order, floor_time(at.line, step, origin))
    key_time = floor_time(at.key_time, step, origin)
    query_time = key_time if settings.stamp == "event" else floor_time(at.query_time, step, origin)
    return Positions(at.order, key_time, query_time, floor_time(at.first_time, step, origin))


def of_next_event(column: Tensor, lengths: Tensor, of_request: Tensor) -> Tensor:
    """For each position of column [batch, length], the value of the event after it. The last takes the request's."""
    is_last = torch.arange(column.shape[1], device=column.device)[None] == lengths[:, None] - 1
    return torch.where(is_last, of_request, torch.cat([column[:, 1:], column[:, -1:]], dim=1))


def at_position(x: Tensor, position: Tensor | None, dim: int) -> Tensor:
    """Keep one position for each row of the batch along dim, which stays as a dimension of size 1. None keeps all."""
    if position is None:
        return x
    x = x.expand(position.shape[0], *x.shape[1:])
    shape = [1 if axis == dim else size for axis, size in enumerate(x.shape)]
    return x.gather(dim, position.view(-1, *[1] * (x.dim() - 1)).expand(shape))


def floor_time(time: Tensor, step: int, origin: int) -> Tensor:
    return time - (time - origin if origin % step else time) % step


def log_bucket(duration: Tensor, step: int, growth: float, buckets: int) -> Tensor:
    """0 for no time at all, then buckets whose ends grow by the factor e ** growth."""
    steps = (duration.clamp(min=0) // step).double()
    return (torch.log(steps + 1) / growth).ceil().long().clamp(max=buckets - 1)
