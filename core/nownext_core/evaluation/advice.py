"""Why a model does not beat its best baseline, as far as the test figures show it."""

from typing import Any

from nownext_core.model.card import ModelCard, RerankerCard

Figures = dict[str, Any]

_WIDE_INTERVAL = 0.2
_CLOSE = 0.02  # A lift within this is a draw.
_MOST_OF_THE_GAP = 0.6


def advice(card: ModelCard, figures: Figures) -> str:
    """Return the cause of a verdict that is not `better`, and what to do about it."""
    verdict = figures["verdict"]
    baseline = figures["baselines"][verdict["against"]]
    low, high = verdict["interval"]
    if verdict["result"] == "same" and (high - low > _WIDE_INTERVAL or figures["cases"] < 2):
        return f"The test has too few cases to tell: {figures['cases']:,}. Train on a longer log."
    if verdict["result"] == "same" and verdict["lift"] > -_CLOSE:
        return _about_a_draw(card, figures)
    signals = card.reranker or RerankerCard(sources=(), features=())
    if _share_of_the_gap("born_after_training", figures, baseline) >= _MOST_OF_THE_GAP:
        fix = "Retrain often, and pass --items." if signals.live_counts else _signal_is_off("Live counts", card)
        return f"{_where('born_after_training', 'items that came after the training', figures, baseline)} {fix}"
    if _share_of_the_gap("repeat", figures, baseline) >= _MOST_OF_THE_GAP:
        fix = _more_training(card) if signals.habits else _signal_is_off("Habits", card)
        return f"{_where('repeat', 'items that the user had before', figures, baseline)} {fix}"
    needs_counts = verdict["against"].startswith("live_") and not signals.live_counts
    fix = _signal_is_off("Live counts", card) if needs_counts else _more_training(card)
    return f"{_where('new', 'items that are new to the user', figures, baseline)} {fix}"


def _about_a_draw(card: ModelCard, figures: Figures) -> str:
    repeats = figures["repeat"]["cases"] / figures["cases"]
    if repeats > 0.5 and figures["verdict"]["against"].startswith("own_"):
        return (
            f"They are level, because {repeats:.0%} of the cases repeat one of the user's items, and both list those."
        )
    return f"They are level. {_more_training(card)}"


def _share_of_the_gap(part: str, figures: Figures, baseline: Figures) -> float:
    """Return how much of the baseline's lead comes from one kind of case."""
    whole = (baseline["ndcg@10"] - figures["ndcg@10"]) * figures["cases"]
    own = (baseline[part]["ndcg@10"] - figures[part]["ndcg@10"]) * figures[part]["cases"]
    return float(own / whole) if whole > 0 else 0.0


def _where(part: str, name: str, figures: Figures, baseline: Figures) -> str:
    share = figures[part]["cases"] / figures["cases"]
    both = f"{figures[part]['ndcg@10']:.3f} against {baseline[part]['ndcg@10']:.3f}"
    return f"It falls behind on {name}, which are {share:.0%} of the cases ({both})."


def _signal_is_off(signal: str, card: ModelCard) -> str:
    if card.too_few_users:
        return (
            f"{signal} would find those. If you passed --no-trends, leave it out. "
            "Otherwise the log has too few users to learn them. Train on a longer log."
        )
    flag = "--habits" if signal == "Habits" else "--trends"
    return f"{signal} would find those, and this model has none. Train with {flag}."


def _more_training(card: ModelCard) -> str:
    if card.still_improving:
        return "Validation was still improving at the last epoch. Train with more --epochs."
    return "The log says too little about these items. Train on a longer log, or with --items."
