"""Intervals and checks that hold however often one looks.

The interval is an asymptotic confidence sequence with a normal mixture boundary (Waudby-Smith et al., arXiv
2103.06476). It is applied to (arm's mean - ratio × control's mean), and holds every ratio that it cannot rule out.
The means are first adjusted for the users' activity before their exposure (CUPED).
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

ERROR_RATE = 0.05
SPLIT_ERROR_RATE = 0.001
_LIKELY_LIFT = 0.1  # The boundary is tightest at about the time that a lift of this size shows.
_FEWEST_EXPECTED = 10  # Conversions, and their opposite, in each arm, before a normal law is trusted.
_FEWEST_PAYERS = 30  # The same for money, whose tail is long.
_FEWEST_TO_ADJUST = 100  # Users in each arm.
_LARGEST_IMBALANCE = 4.5  # In standard errors. Beyond it, the arm has changed what is known of its users' past.
_LEAST_UNEXPLAINED = 0.05
_SPLIT_CONCENTRATION = 400  # A broken split is expected to be off by a few points.


class Sample(NamedTuple):
    """Sums over an arm's users. An outcome is a conversion, 0 or 1, or else an amount of money."""

    users: float
    total: float  # Of the outcomes.
    before: float = 0  # Of the activity before the exposure.
    before_squares: float = 0
    products: float = 0  # Of that and the outcome.
    squares: float | None = None  # Only for money.
    payers: float = 0

    @property
    def mean(self) -> float:
        return self.total / self.users

    def scatter(self) -> tuple[float, float, float]:
        """About the means: the sum of squares of the outcome, of the activity, and their sum of products."""
        return (
            max((self.total if self.squares is None else self.squares) - self.total * self.mean, 0),
            max(self.before_squares - self.before**2 / self.users, 0),
            self.products - self.before * self.mean,
        )

    def scaled(self, users: float, gain: float = 1) -> "Sample":
        """So many users like these, with outcomes that are so many times as high."""
        size, gain = users / self.users, min(gain, 1 / (self.mean or 1e-9)) if self.squares is None else gain
        squares = None if self.squares is None else size * gain**2 * self.squares
        before = size * self.before, size * self.before_squares, size * gain * self.products
        return Sample(users, size * gain * self.total, *before, squares, size * self.payers)


Strata = Sequence[tuple[Sample, Sample]]  # (arm, control) in each phase


class Lift(NamedTuple):
    """0.1 is 10% more than the control. None is unknown, or unbounded."""

    estimate: float | None
    low: float | None
    high: float | None

    @property
    def sign(self) -> int:
        """0 unless the interval leaves out zero."""
        return 1 if self.low is not None and self.low > 0 else -1 if self.high is not None and self.high < 0 else 0


def _weighted(strata: Strata) -> list[tuple[float, Sample, Sample]]:
    """Arms are compared within each phase only, with Mantel and Haenszel's weights."""
    return [(a.users * c.users / (a.users + c.users), a, c) for a, c in strata if a.users and c.users]


def means(strata: Strata) -> tuple[float, float] | None:
    """The arm's and the control's, with the phases weighted alike for both."""
    phases = _weighted(strata)
    if not (whole := sum(weight for weight, _, _ in phases)):
        return None
    return sum(w * arm.mean for w, arm, _ in phases) / whole, sum(w * other.mean for w, _, other in phases) / whole


def lift(strata: Strata, error_rate: float = ERROR_RATE) -> Lift:
    phases = _weighted(strata)
    ours = theirs = our_variance = their_variance = 0.0
    for weight, arm, control in phases:
        (our_mean, our_error), (their_mean, their_error) = _adjusted(arm, control)
        ours, our_variance = ours + weight * our_mean, our_variance + weight**2 * our_error
        theirs, their_variance = theirs + weight * their_mean, their_variance + weight**2 * their_error
    estimate = ours / theirs - 1 if theirs > 0 else None
    samples = [sample for _, *pair in phases for sample in pair]
    users, is_money = sum(sample.users for sample in samples), any(sample.squares is not None for sample in samples)
    smaller = min(sum(sample.users for sample in samples[side::2]) for side in (0, 1))
    rate = sum(sample.payers if is_money else sample.total for sample in samples) / (users or 1)
    if smaller * rate < _FEWEST_PAYERS if is_money else smaller * min(rate, 1 - rate) < _FEWEST_EXPECTED:
        return Lift(estimate, None, None)
    if max(ours, theirs) <= 0:
        return Lift(None, None, None)  # Of two losses, no ratio says which is better.
    evidence = (_LIKELY_LIFT * (ours + theirs) / 2) ** 2 / (our_variance + their_variance) + 1e-9
    boundary = (1 + 1 / evidence) * (math.log1p(evidence) - 2 * math.log(error_rate))
    # Fieller's roots of (ours - ratio × theirs)² = boundary × (our_variance + ratio² × their_variance).
    theirs = max(theirs, 0)
    square, constant = theirs**2 - boundary * their_variance, ours**2 - boundary * our_variance
    root = math.sqrt(max((ours * theirs) ** 2 - square * constant, 0))
    high = (ours * theirs + root) / square - 1 if square > 0 else None
    if constant > 0 < ours:
        return Lift(estimate, constant / (ours * theirs + root) - 1, high)
    return Lift(estimate, (ours * theirs - root) / square - 1 if is_money and square > 0 else -1.0, high)


def _adjusted(arm: Sample, control: Sample) -> list[tuple[float, float]]:
    """For each, the mean that it would have if both had been equally active before, and that mean's variance."""
    users = arm.users + control.users
    outcome, before, together = (a + b for a, b in zip(arm.scatter(), control.scatter(), strict=True))
    imbalance = (arm.before / arm.users - control.before / control.users) ** 2 * arm.users * control.users
    can_adjust = min(arm.users, control.users) >= _FEWEST_TO_ADJUST and imbalance < _LARGEST_IMBALANCE**2 * before
    slope = together / before if can_adjust and outcome else 0
    unexplained = max(1 - slope * together / outcome, _LEAST_UNEXPLAINED) if slope else 1
    found = []
    for sample in (arm, control):
        if sample.squares is None:
            smoothed = (sample.total + 1) / (sample.users + 2)  # A rate of 0 or 1 is not certain.
            variance = smoothed * (1 - smoothed) * unexplained
        else:
            # An arm that has had no huge order yet looks steadier than it is, so it gets at least the variance of both.
            own, own_before, own_together = sample.scatter()
            left = own - 2 * slope * own_together + slope**2 * own_before
            variance = max(
                left / sample.users, outcome * unexplained / users, sample.mean**2 / (sample.users + 1), 1e-30
            )
        excess = sample.before / sample.users - (arm.before + control.before) / users
        found.append((sample.mean - slope * excess, variance / sample.users))
    return found


def growth_needed(strata: Strata, true_lift: float, error_rate: float) -> float | None:
    """How many times the present users would show that lift, at the control's present means."""
    for step in range(400):
        growth = 1.05**step
        imagined = [
            (control.scaled(arm.users * growth, 1 + true_lift), control.scaled(control.users * growth))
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
