"""The plots of a report, derived from the trials, tables and curves of an `EvaluationResult`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from recognition.arrays import Floats
from recognition.evaluation.metrics import (
    CurveAxes,
    Curves,
    EvaluationResult,
    Metrics,
    Trial,
    compute_reliability,
    format_heading,
    format_metric,
    is_rate,
)

_WIDTH_INCHES = 6.4
_HEIGHT_INCHES = 4.0  # without the legend
_LEGEND_ROW_INCHES = 0.2
# Line styles distinguish overlapping lines, and lines beyond the tenth color.
_COLORS = [colormaps["tab10"](index % 10) for index in range(20)]
_LINE_STYLES = ["-", "--", "-.", ":"] * 5


def create_plots(result: EvaluationResult) -> Iterator[Figure]:
    """Yield every plot that `result` has data for, each with a title, axis labels and a legend."""
    method, primary_trials = result.get_primary_trials()
    # Tables with the same rows, such as the methods' losses by phase, share the first one's label.
    row_labels = {tuple(rows): title for title, rows in reversed([*result.tables.items()])}
    is_pairwise = any(trial.reference_path for trial in primary_trials)
    plots = [
        *(
            _plot_table(title, row_labels[tuple(rows)], rows)
            for title, rows in result.tables.items()
        ),
        *(_plot_roc(title, trials, is_pairwise) for title, trials in result.trials.items()),
        _plot_score_histogram(method, primary_trials, is_pairwise),
        _plot_reliability(method, primary_trials),
        *(_plot_curves(labels, curves) for labels, curves in result.curves.items()),
    ]
    for axes in plots:
        if axes and isinstance(figure := axes.figure, Figure):
            _, labels = axes.get_legend_handles_labels()
            legend_row_count = (len(labels) + 1) // 2
            figure.legend(loc="outside lower center", ncols=2, fontsize="small", frameon=False)
            figure.set_figheight(figure.get_figheight() + _LEGEND_ROW_INCHES * legend_row_count)
            yield figure


def _create_axes(
    title: str, x_label: str, y_label: str, height_inches: float = _HEIGHT_INCHES
) -> Axes:
    figure = Figure((_WIDTH_INCHES, height_inches), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.set_prop_cycle(color=_COLORS, linestyle=_LINE_STYLES)
    axes.grid(alpha=0.3)
    return axes


def _plot_table(title: str, row_label: str, rows: Mapping[str, Metrics]) -> Axes | None:
    """Plot the rates as bars, or else the losses. Other metrics have no common scale."""
    cells = [cell for row in rows.values() for cell in row.items()]
    rate_keys = [key for key, value in cells if is_rate(key, value)]
    columns = list(dict.fromkeys(rate_keys or [key for key, _ in cells if "loss" in key]))
    if len(rows) < 2 or not columns:
        return None
    axes = _create_axes(
        f"Table: {format_heading(title)}",
        x_label="Share" if rate_keys else "Loss",
        y_label=format_heading(row_label).capitalize(),
        height_inches=max(_HEIGHT_INCHES, 1 + 0.14 * len(rows) * (len(columns) + 1)),
    )
    thickness = 1 / (len(columns) + 1)
    for index, column in enumerate(columns):
        values = [row.get(column) for row in rows.values()]
        positions = np.arange(len(rows)) + (index - (len(columns) - 1) / 2) * thickness
        lengths = [value or 0 for value in values]
        bars = axes.barh(positions, lengths, thickness, label=format_heading(column))
        # A false accept rate is too small to be read from its bar.
        labels = [format_metric(column, value) for value in values]
        axes.bar_label(bars, labels, padding=2, fontsize="x-small")
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlim=(0, 1.17 * axes.dataLim.x1 or 1))
    axes.set_xticks([tick for tick in axes.get_xticks() if tick <= min(axes.get_xlim()[1], 1)])
    axes.yaxis.grid(False)
    if rate_keys:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    return axes


def _plot_roc(
    title: str, trials_by_method: Mapping[str, Iterable[Trial]], is_pairwise: bool
) -> Axes | None:
    """Plot a ROC curve per method or, without genuine trials, the FAR against the threshold."""
    scores_by_method = {}
    for method, trials in trials_by_method.items():
        genuine, impostor = _split_scores(trials)
        if len(impostor) and np.isfinite(np.r_[genuine, impostor]).any():
            scores_by_method[method] = (genuine, impostor)
    if not scores_by_method:
        return None
    heading = format_heading(title)
    far_label = "Different pairs accepted (FAR)" if is_pairwise else "Strangers named (FAR)"
    if not any(len(genuine) for genuine, _ in scores_by_method.values()):
        axes = _create_axes(f"False names: {heading}", "Least score for a name", far_label)
        for method, (_, impostor) in scores_by_method.items():
            axes.step(impostor, np.arange(1, len(impostor) + 1) / len(impostor), label=method)
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(_format_percent_tick)
        return axes
    tar_label = "Same pairs accepted" if is_pairwise else "Known people named rightly (DIR)"
    axes = _create_axes(f"ROC: {heading}", far_label, tar_label)
    # Represents a FAR of 0 on the logarithmic axis.
    min_far = 0.5 / max(len(impostor) for _, impostor in scores_by_method.values())
    for method, (genuine, impostor) in scores_by_method.items():
        if len(genuine):
            axes.step(*compute_roc(genuine, impostor), where="post", label=method)
    axes.set_xscale("log", nonpositive="clip")
    axes.set(xlim=(min(min_far, 0.01), 1), ylim=(-0.02, 1.02))
    axes.xaxis.set_major_formatter(_format_percent_tick)
    axes.yaxis.set_major_formatter(_format_percent_tick)
    return axes


def compute_roc(genuine: Floats, impostor: Floats) -> tuple[Floats, Floats]:
    """Return the false and true accept rates, each (N + 1,), for N descending `impostor` scores."""
    thresholds = np.r_[impostor, -np.inf]
    accept_counts = len(genuine) - np.searchsorted(np.sort(genuine), thresholds, side="right")
    return np.arange(len(impostor) + 1) / len(impostor), np.divide(accept_counts, len(genuine))


def _split_scores(trials: Iterable[Trial]) -> tuple[Floats, Floats]:
    """Return the genuine scores (-inf on a rank-1 error) and the descending impostor scores."""
    genuine = []
    impostor = []
    for trial in trials:
        if trial.true_name is None:
            impostor.append(trial.score)
        else:
            genuine.append(trial.score if trial.is_top_correct else -np.inf)
    return np.array(genuine), np.sort(impostor)[::-1]


def _format_percent_tick(rate: float, _position: float) -> str:
    return f"{100 * rate:g}%"


def _plot_score_histogram(method: str, trials: Sequence[Trial], is_pairwise: bool) -> Axes | None:
    trials = [trial for trial in trials if np.isfinite(trial.score)]
    if not trials:
        return None
    correct = [trial.score for trial in trials if trial.is_top_correct]
    impostor = [trial.score for trial in trials if not trial.true_name]
    incorrect = [trial.score for trial in trials if trial.true_name and not trial.is_top_correct]
    scores_by_label = {
        "same person" if is_pairwise else "right person": correct,
        "different people" if is_pairwise else "stranger": impostor,
        "wrong person": incorrect,
    }
    x_label = "Score of the pair" if is_pairwise else "Score of the best candidate"
    axes = _create_axes(f"Scores: {method}", x_label, "Share of their kind")
    bin_edges = np.histogram_bin_edges([trial.score for trial in trials], 50).tolist()
    for index, (label, scores) in enumerate(scores_by_label.items()):
        if scores:
            axes.hist(
                scores,
                bin_edges,
                weights=np.full(len(scores), 1 / len(scores)),
                alpha=0.6,
                color=f"C{index}",
                label=f"{label} ({len(scores):,})",
            )
    axes.yaxis.set_major_formatter(_format_percent_tick)
    return axes


def _plot_reliability(method: str, trials: Sequence[Trial]) -> Axes | None:
    probabilities, accuracies, counts = compute_reliability(trials)
    # With impostors only, the accuracy is 0 in every bin.
    if not len(counts) or not any(trial.true_name for trial in trials):
        return None
    axes = _create_axes(f"Reliability: {method}", "Stated probability", "Share right")
    axes.plot([0, 1], [0, 1], ":", color="gray", label="as stated")
    marker_sizes = 10 + 6 * np.sqrt(counts)
    axes.scatter(probabilities, accuracies, s=marker_sizes, label="measured, sized by count")
    return axes


def _plot_curves(labels: CurveAxes, curves: Curves) -> Axes:
    title = f"{labels.y_label} against {labels.x_label}"
    axes = _create_axes(title, labels.x_label.capitalize(), labels.y_label)
    for label, (x, y) in curves.items():
        axes.plot(x, y, marker="." if len(x) <= 50 else "", label=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return axes
