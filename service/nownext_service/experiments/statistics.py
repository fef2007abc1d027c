"""Intervals and checks that hold however often one looks.

The interval is an asymptotic confidence sequence with a normal mixture boundary (Waudby-Smith et al., arXiv
2103.06476). It is applied to (arm's rate - ratio × control's rate), and holds every ratio that it cannot rule out.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

ERROR_RATE = 0.05
SPLIT_ERROR_RATE = 0.001
_LIKELY_LIFT = 0.1  # The boundary is tightest at about the time that a lift of this size shows.
_FEWEST_EXPECTED = 10  # Conversions, and their opposite, in each arm, before a normal law is trusted.
_SPLIT_CONCENTRATION = 400  # A broken split is expected to be off by a few points.


class Sample(NamedTuple):
    """An arm's users, and how many of them converted."""

    users: float
    conversions: float


Strata = Sequence[tuple[Sample, Sample]]  # (arm, control) in each phase


class Lift(NamedTuple):
    """0.1 is 10% more conversions than the control. None is unknown, or unbounded."""

    estimate: float | None
    low: float | None
    high: float | None

    @property
    def sign(self) -> int:
        """0 unless the interval leaves out zero."""
        return 1 if self.low is not None and self.low > 0 else -1 if self.high is not None and self.high < 0 else 0


def lift(strata: Strata, error_rate: float = ERROR_RATE) -> Lift:
    """Arms are compared within each phase only, with Mantel and Haenszel's weights."""
    strata = [(arm, control) for arm, control in strata if arm.users and control.users]
    weights = [arm.users * control.users / (arm.users + control.users) for arm, control in strata]
    (ours, our_variance), (theirs, their_variance) = (
        _weighted_rate([pair[side] for pair in strata], weights) for side in (0, 1)
    )
    estimate = ours / theirs - 1 if theirs else None
    users = [sum(pair[side].users for pair in strata) for side in (0, 1)]
    rate = sum(sample.conversions for pair in strata for sample in pair) / (sum(users) or 1)
    if min(users) * min(rate, 1 - rate) < _FEWEST_EXPECTED:
        return Lift(estimate, None, None)
    evidence = _LIKELY_LIFT**2 * sum(weights) * rate / (1 - rate)
    boundary = (1 + 1 / evidence) * (math.log1p(evidence) - 2 * math.log(error_rate))
    # Fieller's roots of (ours - ratio × theirs)² = boundary × (our_variance + ratio² × their_variance).
    square, constant = theirs**2 - boundary * their_variance, ours**2 - boundary * our_variance
    reach = ours * theirs + math.sqrt(max((ours * theirs) ** 2 - square * constant, 0))
    return Lift(estimate, constant / reach - 1 if constant > 0 else -1.0, reach / square - 1 if square > 0 else None)


def _weighted_rate(samples: Sequence[Sample], weights: Sequence[float]) -> tuple[float, float]:
    """The weighted sum of the rates, and its variance."""
    total = variance = 0.0
    for (users, conversions), weight in zip(samples, weights, strict=True):
        smoothed = (conversions + 1) / (users + 2)  # A rate of 0 or 1 is not certain.
        total += weight * conversions / users
        variance += weight**2 * smoothed * (1 - smoothed) / users
    return total, variance


def growth_needed(strata: Strata, true_lift: float, error_rate: float) -> float | None:
    """How many times the present users would show that lift, at the control's present rates."""
    for step in range(400):
        growth = 1.05**step
        imagined = [
            (
                Sample(
                    arm.users * growth,
                    arm.users * growth * min(control.conversions / control.users * (1 + true_lift), 1),
                ),
                Sample(control.users * growth, control.conversions * growth),
            )
            for arm, control in strata
            if control.users
        ]
        if lift(imagined, error_rate).sign:
            return growth
    return None


def split_p_value(phases: Iterable[Sequence[tuple[int, float]]]) -> float:
    """Each phase has (users, intended share) for each arm. Under the intended shares, the chance that this ever
    falls below p is at most p: it is one over a Dirichlet-multinomial Bayes factor.
    """
    log_factor = 0.0
    for arms in phases:
        log_factor += math.lgamma(_SPLIT_CONCENTRATION) - math.lgamma(_SPLIT_CONCENTRATION + sum(n for n, _ in arms))
        for users, share in arms:
            prior = _SPLIT_CONCENTRATION * share
            log_factor += math.lgamma(prior + users) - math.lgamma(prior) - users * math.log(share)
    return math.exp(-max(log_factor, 0))
