"""What a log is like, and the defaults that follow from that."""

from dataclasses import dataclass

import numpy as np

from nownext_core.data.log import Log
from nownext_core.data.resolution import Resolution, find_resolution
from nownext_core.data.splits import Ties
from nownext_core.data.times import DAY
from nownext_core.util.arrays import Bools

REPEAT_SHARE_TO_KEEP_SEEN = 0.05
LARGEST_CATALOGUE_FOR_FULL_SOFTMAX = 30_000


@dataclass(frozen=True)
class Profile:
    """Facts about a log, and the training defaults that they lead to."""

    resolution: Resolution
    repeat_share: float
    tie_share: float
    exclude_seen: bool
    ties: Ties
    window: int
    loss: str
    warnings: list[str]


def profile_log(log: Log, resolution: int | None = None, is_target: Bools | slice = slice(None)) -> Profile:
    grid = find_resolution(log.times[~log.tied], resolution)
    repeats, ties = log.repeat_share(is_target), float(log.tied.mean())
    baskets, short = ties > 0.5, np.quantile(np.diff(log.offsets), 0.9) <= 50
    return Profile(
        grid,
        repeats,
        ties,
        exclude_seen=repeats < REPEAT_SHARE_TO_KEEP_SEEN,
        ties="basket" if baskets else "ordered",
        window=50 if short else 300 if baskets else 100,
        loss="full" if len(log.item_ids) <= LARGEST_CATALOGUE_FOR_FULL_SOFTMAX else "sampled",
        warnings=_warnings(log, grid),
    )


def _warnings(log: Log, grid: Resolution) -> list[str]:
    warnings = []
    learnable = int((np.diff(log.offsets) >= 4).sum())
    if len(log) < 1000 or learnable < 50:
        warnings.append(
            f"this log is too small to learn much from: {len(log):,} events, and {learnable:,} users with four or more."
        )
    if log.span < 10 * grid.step or (~log.tied).sum() < 1.05 * len(log.user_ids):
        warnings.append("this log is too flat in time to learn from it: few users have events at different times.")
    if in_1970 := int((log.times < 365 * DAY).sum()):
        warnings.append(f"{in_1970:,} events are dated 1970, which usually means a missing time or the wrong column.")
    return warnings
