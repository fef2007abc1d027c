"""What looking at any time costs and gives, by seeded simulation.

PYTHONPATH=tests python benchmarks/ab_simulation.py
"""

from statistics import NormalDist

import numpy as np

from nownext_service.experiments.statistics import SPLIT_ERROR_RATE, split_p_value
from support.simulation import looks

TESTS, USERS_A_LOOK, RATE, LIFT = 1000, 2000, 0.1, 0.1


def main() -> None:
    random = np.random.default_rng(0)
    false = np.mean([any(look.sign for look in looks(random, [RATE] * 2, USERS_A_LOOK)) for _ in range(TESTS)])
    print(f"A/A: {false:.1%} of {TESTS:,} tests ever declare a winner in 100 looks")

    rates, users, covered = [RATE, RATE * (1 + LIFT)], [], []
    for _ in range(TESTS):
        count, look = next(pair for pair in enumerate(looks(random, rates, USERS_A_LOOK, 400), 1) if pair[1].sign > 0)
        users.append(count * USERS_A_LOOK)
        covered.append(look.low <= LIFT <= look.high)
    quantiles = NormalDist().inv_cdf(0.975) + NormalDist().inv_cdf(0.8)
    fixed = 2 * quantiles**2 * sum(rate * (1 - rate) for rate in rates) / (RATE * LIFT) ** 2
    print(
        f"A lift of {LIFT:.0%}: half of the tests find it by {np.median(users):,.0f} users, and 80% by "
        f"{np.quantile(users, 0.8):,.0f}; {np.mean(covered):.1%} of their intervals cover it then. "
        f"A fixed-size test with 80% power needs {fixed:,.0f}"
    )

    def users_until_caught() -> int:
        firsts = enumerate(random.binomial(500, 0.52, 400).cumsum().tolist(), 1)
        return next(500 * n for n, a in firsts if split_p_value([[(a, 0.5), (500 * n - a, 0.5)]]) < SPLIT_ERROR_RATE)

    caught = [users_until_caught() for _ in range(TESTS)]
    print(f"A 52/48 split: half are caught by {np.median(caught):,.0f} users, and all by {max(caught):,}")


if __name__ == "__main__":
    main()
