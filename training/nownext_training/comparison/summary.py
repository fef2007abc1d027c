"""From the trials to figures and a verdict."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.times import DAY, HOUR, MINUTE, WEEK
from nownext_core.evaluation.evaluator import affordable, is_later
from nownext_core.evaluation.metrics import ndcg
from nownext_core.util.arrays import Ints
from nownext_training.comparison.statistics import CONFIDENCE, paired_difference
from nownext_training.comparison.trials import LEADS, WITH_CONTEXT
from nownext_training.model.encodings import encoding_class
from nownext_training.setup.job import Job

FORMAT_VERSION = 1
Trials = dict[str, list[dict[str, Any]]]  # By encoding, one for each seed.

# Each bucket's label and its largest value.
_GAPS = {"tie": 0, "10 min": 10 * MINUTE, "1 h": HOUR, "6 h": 6 * HOUR, "1 d": DAY, "1 w": WEEK, "30 d": 30 * DAY}
_GAPS |= {"180 d": 180 * DAY, "more": 2**62}
_LENGTHS = {"2": 2, "5": 5, "10": 10, "20": 20, "50": 50, "100": 100, "200": 200, "more": 2**62}
_FEWEST_CASES_IN_A_BUCKET = 20


def summarise_trials(job: Job, trials: Trials, control: str, folder: Path, load: list[str]) -> dict[str, Any]:
    log, cases = job.data.log, affordable(job.data.split.test, len(job.data.item_ids))
    users, later = log.users[cases.targets], is_later(log, cases)
    gaps = log.times[cases.targets] - log.times[cases.ends - 1]
    gains = {name: ndcg(np.array([seed["ranks"] for seed in seeds]), 10) for name, seeds in trials.items()}

    def of_encoding(name: str, seeds: list[dict[str, Any]]) -> dict[str, Any]:
        def difference(chosen: Any) -> dict[str, Any] | None:
            pair = gains[name][:, chosen], gains[control][:, chosen]
            return None if name == control else paired_difference(*pair, users[chosen], len(trials) - 1)._asdict()

        def mean(key: str) -> Any:
            return np.mean([seed[key] for seed in seeds], axis=0).tolist()

        return {
            "validation": _spread([seed["validation"] for seed in seeds]),
            **{key: _spread([seed["figures"][key] for seed in seeds]) for key in ("ndcg@10", "hr@10", "coverage@10")},
            "later": _spread([seed["figures"]["later"]["ndcg@10"] for seed in seeds]),
            "difference": difference(slice(None)),
            "later_difference": difference(later),
            "by_gap": _bucketed(gains[name], gaps, _GAPS),
            "by_history_length": _bucketed(gains[name], cases.ends - cases.starts, _LENGTHS),
            "by_lead": {lead: float(np.mean([seed["by_lead"][lead] for seed in seeds])) for lead in LEADS},
            "attention_distance": mean("distance"),
            "attention_entropy": mean("entropy"),
            "time_bands": mean("bands"),
            "best_run": str(folder / f"{name}-{int(np.argmax([seed['validation'] for seed in seeds]))}"),
        }

    encodings = {name: of_encoding(name, seeds) for name, seeds in trials.items()}
    order = sorted(encodings, key=lambda name: -encodings[name]["validation"]["mean"])
    due_to_time = _due_to_time(encodings, order)
    shared = trials[control][0]["figures"]
    return {
        "format_version": FORMAT_VERSION,
        "log": log.describe().splitlines()[0],
        "protocol": {key: shared["protocol"][key] for key in ("split", "ties", "exclude_seen", "stamp", "window")},
        "cases": len(cases),
        "later_cases": int(later.sum()),
        "seeds": len(trials[control]),
        "control": control,
        "encodings": encodings,
        "baselines": shared["baselines"],
        "chosen": order[0],
        "served": job.settings.trends,
        "due_to_time": due_to_time,
        "verdict": _verdict(encodings, order, control, shared["baselines"]) + _in_words(due_to_time),
        "commands": _commands({name: encodings[name]["best_run"] for name in order[:2]}, folder, load),
    }


def _spread(values: list[float]) -> dict[str, Any]:
    return {
        "mean": float(np.mean(values)),
        "sd": float(np.std(values, ddof=1)) if values[1:] else None,
        "seeds": values,
    }


def _bucketed(gains: NDArray[np.float64], values: Ints, buckets: dict[str, int]) -> dict[str, float | None]:
    places = np.searchsorted(list(buckets.values()), values)
    return {
        label: float(gains[:, places == place].mean()) if (places == place).sum() >= _FEWEST_CASES_IN_A_BUCKET else None
        for place, label in enumerate(buckets)
    }


def _verdict(encodings: dict[str, Any], order: list[str], control: str, baselines: dict[str, Any]) -> str:
    """Validation picks the challenger, and the test set only says how it did."""
    challenger = next(name for name in order if name != control)
    mean, low, high = encodings[challenger]["difference"].values()
    verdict = f"Validation chose {order[0]}. "
    if low is None:
        verdict += f"On test, {challenger} differs from {control} by {mean:+.4f} NDCG@10. "
        verdict += "One seed cannot tell whether that is real; use --seeds 3."
    else:
        if low > 0 or high < 0:
            verdict += f"On test, {challenger} is {'better' if low > 0 else 'worse'} than {control}"
        else:
            verdict += f"On test, there is no measurable difference between {challenger} and {control}"
        verdict += f": {mean:+.4f} NDCG@10, {CONFIDENCE:.0%} interval {low:+.4f} to {high:+.4f}."
    best = encodings[order[0]]["ndcg@10"]["mean"]
    if stronger := [name for name, figures in baselines.items() if figures["ndcg@10"] > best]:
        verdict += f" {order[0]} loses to a baseline: {', '.join(stronger)}."
    return verdict


def _due_to_time(encodings: dict[str, Any], order: list[str]) -> dict[str, Any] | None:
    """Compare validation's best encoding that reads time with its best one that reads none, if there are both."""
    blind = [name for name in order if WITH_CONTEXT not in name and encoding_class(name).order_only]
    timed = [name for name in order if name not in blind]
    if not (blind and timed and (whole := encodings[timed[0]]["ndcg@10"]["mean"])):
        return None
    return {"with": timed[0], "without": blind[0], "share": 1 - encodings[blind[0]]["ndcg@10"]["mean"] / whole}


def _in_words(due_to_time: dict[str, Any] | None) -> str:
    if due_to_time is None:
        return ""
    sentence = " Time accounts for {share:.1%} of {with}'s result, against {without}, which reads none."
    return sentence.format(**due_to_time)


def _commands(runs: dict[str, str], folder: Path, load: list[str]) -> list[str]:
    bundles = {name: folder / "bundles" / name.replace("+", "-") for name in runs}
    exports = [shlex.join(["nownext", "export", runs[name], "--out", str(bundles[name])]) for name in runs]
    models = [part for bundle in bundles.values() for part in ("--model", f"{bundle.name}={bundle}")]
    return [*exports, shlex.join(["nownext", "load", *load]), shlex.join(["nownext", "serve", *models])]
