"""Precision-recall curves and the swarm's convergence."""

import io

lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from btc_dask.learning.evaluation import Evaluation
from btc_dask.learning.tuning import Tuning
from btc_dask.storage.location import Location

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")


def plot_curves(evaluation: Evaluation, target: Location) -> None:
    axes = _axes(f'Precision and recall by "{evaluation.label}"', "Recall", "Precision")
    for name, curve in evaluation.curves.items():
        style = {"color": "black", "linewidth": 2.2} if name == "all" else {}
        axes.plot(curve["recall"], curve["precision"], label="all parts" if style else name, **style)  # type: ignore[arg-type]
    note = f"L = {evaluation.top}: precision {evaluation.precision:.3f}"
    axes.plot(evaluation.recall, evaluation.precision, "o", color="black", label=note)
    axes.set_xlim(left=0)
    axes.set_ylim(0, 1.02)
    _save(axes, target)


def plot_convergence(tuning: Tuning, target: Location) -> None:
    title = f'PSO on {tuning.training_queries:,} training queries, by "{tuning.label}"'
    axes = _axes(title, "Iteration", f"Best precision at {tuning.top}")
    worst, *others = sorted(tuning.history, key=lambda run: run[-1])
    for run in others[:-1]:
        axes.plot(run, color="lightgrey", linewidth=0.8)
    axes.plot([worst, *others][-1], label="best run" if others else "swarm", linewidth=2)
    if others:
        axes.plot(worst, label="worst run", linewidth=2)
    axes.axhline(tuning.training_before, color="black", linestyle=":", label="starting weights")
    _save(axes, target)


def _axes(title: str, across: str, up: str) -> Axes:
    axes = Figure(figsize=(6.4, 4.4), layout="constrained").subplots()
    axes.set_title(title, parse_math=False)
    axes.set(xlabel=across, ylabel=up)
    axes.grid(alpha=0.3)
    return axes


def _save(axes: Axes, target: Location) -> None:
    axes.legend()
    file = io.BytesIO()
    axes.figure.savefig(file, format=target.suffix, dpi=130)  # type: ignore[union-attr]
    target.write(file.getvalue())
