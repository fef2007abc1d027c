"""A comparison as one HTML file that needs nothing else."""

import base64
import io
import math
from collections.abc import Iterator
from html import escape
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nownext_core.data.times import DAY
from nownext_core.evaluation.glossary import BASELINES

Summary = dict[str, Any]
COLUMNS = ("", "validation", "test NDCG@10", "minus control", "later", "later minus control", "HR@10", "coverage")

_MEASURES = {
    "test NDCG@10": "How high the item that the user really took next stands in a list of ten, on events that training"
    " did not see. First place scores 1, second 0.63, tenth 0.29, and a miss 0. ± is the spread over seeds.",
    "validation": "The same figure on other held-out events. It chooses the winner, so that the test stays fair.",
    "minus control": "The difference from the control's test NDCG@10. Brackets are 95% intervals, which count both"
    " users and seeds, and hold for all of a column at once. If one holds 0, the difference may be chance.",
    "later": "Test NDCG@10 on the cases that are later than their history's last event, and so not in the same basket.",
    "HR@10": "The hit rate: how often the item that the user took next is anywhere in the ten.",
    "coverage": "The share of all items that are in anyone's ten.",
}
_PROTOCOL = {
    "split": {
        "time": "The newest events are the test, and the models learn only from earlier ones.",
        "leave-one-out": "Each user's last event is the test, and the one before it is the validation.",
    },
    "ties": {
        "basket": "Events at one time are a basket, and all are predicted from what came before it.",
        "ordered": "Events at one time are predicted one by one, in the log's order.",
    },
    "stamp": {
        "request": "A model is told the time of the event that it predicts, as a server is told the time of a request.",
        "event": "A model is told only the time of the user's last event, as in the published models.",
    },
}

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; color: #1c2330 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px }
dt { font-weight: 600 } dd { margin: 0 0 .4rem }
th, td { padding: .35rem .5rem; border-bottom: 1px solid #d8dde6; text-align: right }
th:first-child, td:first-child { text-align: left }
img { max-width: 100% } div { overflow-x: auto } pre { white-space: pre-wrap; overflow-wrap: anywhere }
pre, .verdict { background: #f1f4f9; padding: 1rem }
"""


def table_rows(summary: Summary) -> Iterator[list[str]]:
    def spread(figure: dict[str, Any]) -> str:
        return f"{figure['mean']:.4f}" + ("" if figure["sd"] is None else f" ± {figure['sd']:.4f}")

    def difference(figure: dict[str, Any] | None) -> str:
        if figure is None:
            return "control"
        return f"{figure['mean']:+.4f}" + (
            "" if figure["low"] is None else " [{low:+.4f}, {high:+.4f}]".format(**figure)
        )

    for name, found in summary["encodings"].items():
        yield [
            name,
            f"{found['validation']['mean']:.4f}",
            spread(found["ndcg@10"]),
            difference(found["difference"]),
            spread(found["later"]),
            difference(found["later_difference"]),
            f"{found['hr@10']['mean']:.4f}",
            f"{found['coverage@10']['mean']:.0%}",
        ]
    for name, found in summary["baselines"].items():
        ndcg, later, hits = (f"{value:.4f}" for value in (found["ndcg@10"], found["later"]["ndcg@10"], found["hr@10"]))
        yield [f"baseline: {name}", "", ndcg, "", later, "", hits, f"{found['coverage@10']:.0%}"]


def render(summary: Summary) -> str:
    protocol = summary["protocol"]
    header = "".join(f"<th>{name}</th>" for name in COLUMNS)
    rows = "\n".join(
        "<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in table_rows(summary)
    )
    commands = "\n".join(summary["commands"])
    set_up = {f"{name} {protocol[name]}": meanings[protocol[name]] for name, meanings in _PROTOCOL.items()}
    baselines = {name: f"Lists {BASELINES[name]}." for name in summary["baselines"]}
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>nownext compare</title><style>{_STYLE}</style>
<h1>Which encoding wins on this log?</h1>
<p class="verdict">{escape(summary["verdict"])}</p>
<p>An <i>encoding</i> is how a model is told the order and the times of a user's events. The others are compared with
the <i>control</i>, {escape(summary["control"])}. Each was trained once for each random <i>seed</i>.</p>
<p>{escape(summary["log"])}. Items that a user has had are {"left out of" if protocol["exclude_seen"] else "kept in"}
the lists. Seeds: {summary["seeds"]}. Test cases: {summary["cases"]:,}, of which {summary["later_cases"]:,} are
<i>later</i>.</p>
<div><table><tr>{header}</tr>
{rows}</table></div>
<h2>The columns</h2>
{_definitions(_MEASURES)}
<h2>The baselines</h2>
<p>A <i>baseline</i> is a simple rule that needs no training. A model is worth serving if it beats the best one.</p>
{_definitions(baselines)}
<h2>How it was tested</h2>
{_definitions(set_up)}
<img alt="Accuracy by gap, history length and lead; attention by layer; use of each time band"
src="data:image/png;base64,{base64.b64encode(_plots(summary)).decode()}">
<p>To test the best two online:</p>
<pre>{escape(commands)}</pre>
</html>
"""


def _definitions(meanings: dict[str, str]) -> str:
    entries = "".join(f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>" for name, text in meanings.items())
    return f"<dl>{entries}</dl>"


def _plots(summary: Summary) -> bytes:
    figure = Figure(figsize=(13, 7.5), layout="constrained")
    gap, length, lead, distance, entropy, bands = figure.subplots(2, 3).flat
    for number, (name, found) in enumerate(summary["encodings"].items()):
        style = {"color": f"C{number}", "marker": "osD"[number // 10 % 3], "markersize": 4, "label": name}
        for axes, key in ((gap, "by_gap"), (length, "by_history_length"), (lead, "by_lead")):
            points = {label: value for label, value in found[key].items() if value is not None}
            axes.plot(list(points), list(points.values()), **style)
        for axes, key in ((distance, "attention_distance"), (entropy, "attention_entropy")):
            axes.plot([str(layer + 1) for layer in range(len(found[key]))], found[key], **style)
        bands.plot([period / DAY for period, _ in found["time_bands"]], [s for _, s in found["time_bands"]], **style)
    _label(gap, "By the gap since the last event", "gap, up to", "test NDCG@10")
    _label(length, "By history length", "events, up to", "test NDCG@10")
    _label(lead, "When the request comes early", "before the event", "test NDCG@10")
    _label(distance, "How far back the request attends", "layer", "events back")
    _label(entropy, "How widely it attends", "layer", "entropy, nats")
    _label(bands, "Use of each TO-RoPE time band", "period, days", "share of the logits' variance")
    if any(found["time_bands"] for found in summary["encodings"].values()):
        bands.set_xscale("log")
        bands.xaxis.set_major_formatter(lambda days, _: f"{days:g}")
    handles, names = gap.get_legend_handles_labels()
    figure.legend(handles, names, loc="outside upper center", ncols=math.ceil(len(names) / math.ceil(len(names) / 6)))
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    return image.getvalue()


def _label(axes: Axes, title: str, across: str, up: str) -> None:
    axes.set(
        title=title,
        xlabel=across,
        ylabel=up,
        ylim=(0, 1.08 * axes.dataLim.ymax if 0 < axes.dataLim.ymax < math.inf else 1),
    )
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
