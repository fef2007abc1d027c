"""Simulated A/B tests, looked at after every step."""

import numpy as np

from nownext_service.experiments.statistics import Sample, lift


def looks(random, rates, users_a_look, count=100, share=0.5):
    """The lift of the second arm over the first, at each look."""
    second = random.binomial(users_a_look, share, count)
    users = np.stack([users_a_look - second, second], axis=1)
    for totals, conversions in zip(
        users.cumsum(0).tolist(), random.binomial(users, rates).cumsum(0).tolist(), strict=True
    ):
        control, arm = map(Sample, totals, conversions)
        yield lift([(arm, control)])


def money_looks(outcomes, before, treated, users_a_look, is_money=True):
    """The same for given users. Without `is_money`, an outcome is 0 or 1."""
    columns = [np.ones(len(outcomes)), outcomes, before, before**2, before * outcomes]
    columns = np.array([*columns, outcomes**2, outcomes != 0] if is_money else columns, dtype=float)
    steps = np.arange(0, len(outcomes), users_a_look)
    sums = (np.add.reduceat(columns * side, steps, axis=1).cumsum(1).T.tolist() for side in (treated, ~treated))
    for arm, control in zip(*sums, strict=True):
        yield lift([(Sample(*arm), Sample(*control))])
