"""Writing an `EvaluationResult` as a self-contained HTML report, and its trials as CSV."""

import base64
import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from pathlib import Path

import cv2

from recognition.errors import InputError
from recognition.evaluation.datasets import get_video_path, read_frame_image
from recognition.evaluation.metrics import EvaluationResult, Trial, format_tables
from recognition.formatting import encode_csv
from recognition.media.files import write_file
from recognition.media.images import encode_png

_MAX_TRIALS_PER_SECTION = 12
_THUMBNAIL_SIZE_PIXELS = 170
_LEADING_COLUMNS = ("table", "method", "file", "truth", "answer", "score", "probability")
_STYLE = """body { font-family: sans-serif; margin: 2em }
table { border-collapse: collapse; margin: 1em 0 }
td { padding: .2em 1em; border-bottom: 1px solid #ccc }
img { max-width: 100%; vertical-align: top }
figure { display: inline-block; width: 170px; margin: .5em; vertical-align: top; font-size: small;
overflow-wrap: anywhere }"""


def write_probes(result: EvaluationResult, path: Path) -> None:
    """Write a CSV file to `path`, with a row for each trial of each method in `result`."""
    rows = (
        {"table": title, "method": method, **_create_row(trial)}
        for title, trials_by_method in result.trials.items()
        for method, trials in trials_by_method.items()
        for trial in trials
    )
    write_file(path, encode_csv(rows, _LEADING_COLUMNS))


def _create_row(trial: Trial) -> Mapping[str, object]:
    row = {
        "score": trial.score if math.isfinite(trial.score) else None,
        "probability": trial.probability,
        **_create_path_cells(trial.path),
    }
    if trial.reference_path:
        reference_cells = _create_path_cells(trial.reference_path)
        row |= {f"other_{key}": cell for key, cell in reference_cells.items()}
        decision = "same" if trial.predicted_name else "different"
        row["truth"] = "same" if trial.true_name else "different"
        row["answer"] = decision if trial.has_decision else None
    else:
        row |= {"truth": trial.true_name, "answer": trial.predicted_name, "best": trial.top_name}
    return {key: cell for key, cell in {**row, **trial.metadata}.items() if cell is not None}


def _create_path_cells(path: Path) -> dict[str, object]:
    if video_path := get_video_path(path):
        return {"file": str(video_path), "frame": int(path.name)}
    return {"file": str(path)}


def write_report(result: EvaluationResult, heading: Sequence[str], path: Path) -> None:
    """Write the tables, plots and hardest trials of `result` to the HTML file `path`.

    `heading` holds the title, followed by any lines to show under it.
    """
    from recognition.evaluation.plots import create_plots  # Matplotlib is slow to import

    title = escape(f"Minuteface: {heading[0]}")
    elements = [
        f"<!doctype html><meta charset=utf-8><title>{title}</title><style>{_STYLE}</style>",
        f"<h1>{title}</h1>",
    ]
    elements += [f"<p>{escape(line)}</p>" for line in heading[1:]]
    elements += map(_render_table, format_tables(result))
    for figure in create_plots(result):
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png")
        elements.append(_render_image(buffer.getvalue(), figure.axes[0].get_title()))
    _, trials = result.get_primary_trials()
    ranked = sorted((trial for trial in trials if trial.top_name), key=lambda trial: -trial.score)
    incorrect = [trial for trial in ranked if not trial.is_top_correct]
    genuine = [trial for trial in reversed(ranked) if trial.true_name]
    elements += _render_trials("Highest scores for the wrong person", incorrect)
    elements += _render_trials("Lowest scores of known people", genuine)
    write_file(path, "\n".join(elements).encode(errors="replace"))


def _render_table(rows: Iterable[Sequence[str]]) -> str:
    row_contents = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
    return f"<table>{''.join(f'<tr>{cells}</tr>' for cells in row_contents)}</table>"


def _render_trials(title: str, trials: Sequence[Trial]) -> list[str]:
    """Render a section with the leading `trials`, at most one per probe."""
    elements = [f"<h2>{title}</h2>"] if trials else []
    trial_by_path: dict[Path, Trial] = {}
    for trial in trials:
        trial_by_path.setdefault(trial.path, trial)
    for trial in list(trial_by_path.values())[:_MAX_TRIALS_PER_SECTION]:
        if trial.reference_path:
            paths = [trial.reference_path, trial.path]
            label = "one person" if trial.true_name else "two people"
        else:
            paths = [trial.path]
            label = f"{trial.true_name or 'a stranger'}; best {trial.top_name}"
        path_text = " and ".join(map(_format_path, paths))
        caption = escape(f"{path_text}: {label}, score {trial.score:.2f}")
        elements.append(f"<figure>{''.join(_render_thumbnails(paths))}<br>{caption}</figure>")
    return elements


def _format_path(path: Path) -> str:
    return "/".join(path.parts[-3:])


def _render_thumbnails(paths: Iterable[Path]) -> Iterator[str]:
    for path in paths:
        try:
            image = read_frame_image(path)
        except InputError:  # an audio file or a clip's directory has only a caption
            continue
        scale = _THUMBNAIL_SIZE_PIXELS / max(image.shape)
        thumbnail = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        yield _render_image(encode_png(thumbnail), _format_path(path))


def _render_image(png: bytes, alt_text: str) -> str:
    encoded = base64.b64encode(png).decode()
    return f'<img alt="{escape(alt_text)}" src="data:image/png;base64,{encoded}">'
