import pytest

from nownext_core.evaluation.advice import advice
from nownext_core.model.card import ModelCard, RerankerCard

ALL_SIGNALS = RerankerCard(sources=("own", "trending"), features=())


def measured(repeat, new, born):
    """Half of the cases are repeats. A quarter, among the others, are on items that came after the training."""
    parts = {"repeat": (repeat, 500), "new": ((new + born) / 2, 500), "born_after_training": (born, 250)}
    whole = {"ndcg@10": (2 * repeat + new + born) / 4, "cases": 1000}
    return whole | {name: {"ndcg@10": figure, "cases": cases} for name, (figure, cases) in parts.items()}


@pytest.mark.parametrize(
    ("ours", "signals", "training", "spread", "words"),
    [
        ((0.6, 0.2, 0.0), None, {}, 0.02, ["came after the training", "25% of the cases", "0.000 against", "--trends"]),
        ((0.6, 0.2, 0.0), ALL_SIGNALS, {}, 0.02, ["came after the training", "Retrain often"]),
        ((0.3, 0.2, 0.2), RerankerCard(sources=("trending",), features=()), {}, 0.02, ["had before", "--habits"]),
        ((0.3, 0.2, 0.2), None, {"too_few_users": True}, 0.02, ["had before", "too few users"]),
        ((0.6, 0.0, 0.2), ALL_SIGNALS, {"still_improving": True}, 0.02, ["new to the user", "--epochs"]),
        ((0.6, 0.0, 0.2), ALL_SIGNALS, {}, 0.02, ["new to the user", "longer log"]),
        ((0.6, 0.1, 0.2), ALL_SIGNALS, {}, 0.3, ["too few cases"]),
        ((0.6, 0.2, 0.2), ALL_SIGNALS, {}, 0.02, ["level"]),
    ],
)
def test_the_advice_names_the_cause_that_the_figures_show(ours, signals, training, spread, words):
    figures, baseline = measured(*ours), measured(0.6, 0.2, 0.2)
    lift = figures["ndcg@10"] / baseline["ndcg@10"] - 1
    result = "worse" if lift + spread < 0 else "same"
    verdict = {"against": "own_newest", "lift": lift, "interval": [lift - spread, lift + spread], "result": result}
    figures |= {"verdict": verdict, "baselines": {"own_newest": baseline}}
    said = advice(ModelCard.model_construct(reranker=signals, **training), figures)
    assert [word for word in words if word not in said] == []
    assert ("--epochs" in said) == bool(training.get("still_improving"))
