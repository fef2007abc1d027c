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
