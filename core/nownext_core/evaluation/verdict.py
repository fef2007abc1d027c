"""Whether a model beats its best baseline."""

from typing import Any

import numpy as np

from nownext_core.evaluation.advice import advice
from nownext_core.evaluation.metrics import ndcg
from nownext_core.model.card import ModelCard
from nownext_core.util.arrays import Ints
from nownext_core.util.progress import say, warn

_RESAMPLES = 1000
_LEAST_NDCG = 1e-4  # So that a lift over a baseline that finds nothing is still a number.


def judge(users: Ints, model: Ints, baselines: dict[str, Ints]) -> dict[str, Any]:
    """From each case's user and ranks. The 95% interval resamples users, because one user's cases are alike."""
    against = max(baselines, key=lambda name: ndcg(baselines[name], 10).sum())
    places = np.unique(users, return_inverse=True)[1]
    sums = np.stack([np.bincount(places, ndcg(ranks, 10)) for ranks in (model, baselines[against])], axis=1)

    def lift(ours: float, theirs: float) -> float:
        return float((ours - theirs) / max(theirs, _LEAST_NDCG * len(users)))

    random, count = np.random.default_rng(0), len(sums)
    lifts = [lift(*np.bincount(random.integers(count, size=count), minlength=count) @ sums) for _ in range(_RESAMPLES)]
    low, high = np.quantile(lifts, [0.025, 0.975]).tolist()
    result = "same" if count < 2 else "better" if low > 0 else "worse" if high < 0 else "same"
    return {"against": against, "lift": lift(*sums.sum(axis=0)), "interval": [low, high], "result": result}


def describe(verdict: dict[str, Any]) -> str:
    how = {"better": "beats", "same": "does not clearly beat", "worse": "loses to"}[verdict["result"]]
    return f"the model {how} the baseline {verdict['against']}, which is the best one: {describe_lift(verdict)}."


def describe_lift(verdict: dict[str, Any]) -> str:
    low, high = verdict["interval"]
    return f"NDCG@10 {verdict['lift']:+.1%} (95% interval {low:+.1%} to {high:+.1%})"


def announce(card: ModelCard, figures: dict[str, Any]) -> None:
    """Tell the verdict, with advice unless the model wins. Figures of format 1 have none, and are judged by means."""
    if verdict := figures.get("verdict"):
        if verdict["result"] == "better":
            say(f"Verdict: {describe(verdict)}")
        else:
            warn(f"{describe(verdict)} {advice(card, figures)}")
        return
    baselines = figures.get("baselines", {})
    if lost := [name for name, baseline in baselines.items() if baseline["ndcg@10"] > figures["ndcg@10"]]:
        warn(f"the model loses to the baseline {', '.join(lost)}. Train it again, with today's defaults.")
