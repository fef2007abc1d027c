"""The gate: whether the new events show that a new model may replace the live one."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.log import Log
from nownext_core.data.splits import Cases, cases_of, split_log
from nownext_core.data.times import CLOCK_LEAD, WEEK, now
from nownext_core.evaluation.metrics import ndcg
from nownext_core.evaluation.verdict import judge
from nownext_core.model.card import ModelCard
from nownext_core.util.arrays import Ints

MARGIN = 0.1  # The loss of NDCG@10 that the evidence must rule out.
FEWEST_USERS = 20
_FEWEST_EVENTS = 1000  # For a first model.
_ERROR_RATE = 0.05
_HARMLESS_LOSS = 0.03  # Two seeds differ by up to this much, and a busy shop can measure that.
_LIGHT_SHARE = 0.9  # Of the users. The others are scaled down to the heaviest of these.
# The bets stay under 1 / (1 - MARGIN), so that no user takes all the wealth. The boldest wins where models are alike.
_BETS = np.array([1, 1 / 2, 1 / 4, 1 / 8, 1 / 16]) / (1 - MARGIN / 2)
_FIRST_WEALTH = np.array([1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 16])


class Decision(NamedTuple):
    """What the gate found."""

    result: Literal["live", "worse", "waiting"]
    verdict: dict[str, Any]  # As `evaluate --against` gives it.
    users: int


def too_few_events(count: int) -> str:
    return f"The store has {count:,} of the {_FEWEST_EVENTS:,} events that a first training needs."


def lack_for_first_model(log: Log) -> str | None:
    """Return what the events lack for training a model and testing it, or None if they will do."""
    if len(log) < _FEWEST_EVENTS:
        return too_few_events(len(log))
    tested = split_log(log, "time", "basket").test.targets
    users = len(np.unique(user_weeks(log.users[tested], log.times[tested])))
    if users < FEWEST_USERS:
        return (
            f"The newest events come from {users} of the {FEWEST_USERS} users with an earlier event "
            "that a first training needs."
        )
    return None


def held_out_cases(log: Log, live: ModelCard) -> Cases:
    """Return the newer half of the cases that came after the live model's log.

    Every user weighs the same in finding the half, so it holds half of the users at least, whatever a robot sends.
    The cases stay new until a model goes live, so evidence adds up from night to night.
    """
    learned_until = live.newest_event
    if learned_until > now() + CLOCK_LEAD:  # Its log had a wrong date, and no event would ever be new.
        learned_until = int(np.quantile(log.times, 0.8))
    is_new = (log.times > learned_until) & live.event_types.is_target(log.type_labels)
    cases = cases_of(log, live.ties, is_new & live.is_read(log))
    if not len(cases) and live.types is None:  # The shop may have renamed its types.
        cases = cases_of(log, live.ties, is_new)
    if not len(cases):
        return cases
    users = log.users[cases.targets]
    times = log.times[cases.targets]
    order = np.argsort(times)
    weight_so_far = np.cumsum(1 / np.bincount(users)[users[order]])
    middle = order[np.searchsorted(weight_so_far, weight_so_far[-1] / 2 + 1e-6)]
    return cases[times >= times[middle]]


def user_weeks(users: Ints, times: Ints) -> Ints:
    """Number each case's user from 0. A user counts again each week, or a shop with ten customers would never pass."""
    if not len(users):
        return users
    weeks = (times - times.min()) // WEEK
    return np.unique(users * (weeks.max() + 1) + weeks, return_inverse=True)[1]


def decide(users: Ints, new_ranks: Ints, live_ranks: Ints) -> Decision:
    """Judge two models by the ranks that they gave each case's target. `users` are numbered from 0."""
    verdict = judge(users, new_ranks, {"the live one": live_ranks})
    new = np.bincount(users, ndcg(new_ranks, 10)).astype(np.float64)
    live = np.bincount(users, ndcg(live_ranks, 10)).astype(np.float64)
    if len(new) < FEWEST_USERS:
        return Decision("waiting", verdict, len(new))
    if verdict["result"] == "worse" and verdict["lift"] < -_HARMLESS_LOSS:
        return Decision("worse", verdict, len(new))
    return Decision("live" if rules_out_a_loss(new, live) else "waiting", verdict, len(new))


def rules_out_a_loss(new: NDArray[np.float64], live: NDArray[np.float64]) -> bool:
    """Return whether these sums of NDCG, one for each user, show that the new model is less than MARGIN worse.

    It is a test by betting. For each user, stake a share of the wealth on `new > (1 - MARGIN) * live`. If the new
    model is that much worse, the bets are fair at best. The wealth then grows twentyfold with a chance under 5%,
    however often one looks (Ville's inequality). It does not assume that the mean of few users is normal.
    """
    sizes = np.maximum(new, live)
    if not sizes.any():
        return False
    cap = np.quantile(sizes[sizes > 0], _LIGHT_SHARE, method="lower")
    gains = (new - (1 - MARGIN) * live) / np.maximum(sizes, cap)  # From MARGIN - 1 to 1.
    log_wealth = np.log(_FIRST_WEALTH) + np.log1p(np.outer(_BETS, gains)).sum(axis=1)
    return bool(np.logaddexp.reduce(log_wealth) >= np.log(1 / _ERROR_RATE))
