"""The time convention: which times a position's key and query carry."""

from typing import NamedTuple

import torch
from torch import Tensor


class Positions(NamedTuple):
    """int64 tensors that broadcast to [batch, length]. Times are milliseconds."""

    order: Tensor  # The index in the window, from 0.
    key_time: Tensor  # The time of the position's own event.
    query_time: Tensor  # The time of the event that it predicts, or of the request.
    first_time: Tensor  # The time of the window's first event.


def serving_positions(times: Tensor, lengths: Tensor, request_times: Tensor) -> Positions:
    """Each query takes the next event's time, and the last takes the request's."""
    order = torch.arange(times.shape[1], device=times.device)[None]
    following = torch.cat([times[:, 1:], times[:, -1:]], dim=1)
    stamps = torch.where(order >= lengths[:, None] - 1, request_times[:, None], following)
    return Positions(order, times, torch.maximum(stamps, times), times[:, :1])


def floor_time(time: Tensor, step: int, origin: int) -> Tensor:
    # ONNX's Div and Mod disagree on negative numbers, so every operand in the graph stays positive.
    return time - (time + (step - origin % step)) % step


def log_bucket(duration: Tensor, step: int, growth: float, buckets: int) -> Tensor:
    """0 for no time at all, then buckets whose ends grow by the factor e ** growth."""
    steps = (duration.clamp(min=0) // step).double()
    return (torch.log(steps + 1) / growth).ceil().long().clamp(max=buckets - 1)
