"""`minuteface evaluate`."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from app.commands.console import print_table, print_warning, show_progress
from app.commands.evaluate_recording import evaluate_recording
from app.commands.options import (
    ANY_PATH,
    DIRECTORY,
    METRIC,
    add_override_options,
    detector_option,
    json_option,
    no_cache_option,
    open_cache,
    open_store,
)
from recognition import PRESETS, Settings
from recognition.media import get_default_data_directory

if TYPE_CHECKING:
    from recognition.evaluation import DatasetReader, EvaluationResult

type _ProtocolFunction = Callable[..., EvaluationResult]

_FACE_OPTIONS = ("engine", "detector")
_DECISION_OPTIONS = ("threshold", "weights")
_IMAGE_CUES = ("face", "gender", "age")  # a dataset has no timestamps and no height calibration

_graphs_option = click.option(
    "--graphs", "compare_graphs", is_flag=True, help="Also compare the graph's parts with no graph."
)
_leave_one_out_option = click.option(
    "--leave-one-out", is_flag=True, help="Also refit the margin without each enrolled person."
)


@click.group(short_help="Measure accuracy on a data set or your own folder.")
def evaluate() -> None:
    """Measure the current engine, with default settings, on a data set or your own folder.

    Your stored threshold and weights are not used, and the gallery is not modified. A protocol
    takes --engine, --threshold and --weight for one run, where they can change its results.
    Only `recording` uses your gallery and settings.
    """


evaluate.add_command(evaluate_recording)


def _create_protocol_command(
    cues: Sequence[str] = (), face_options: Sequence[str] = _FACE_OPTIONS
) -> Callable[[_ProtocolFunction], click.Command]:
    """Return a decorator that makes `function(directory, reader, **options)` a subcommand.

    `cues` are those that `--weight` accepts; without any, `--threshold` is rejected too.
    `face_options` are the members of `_FACE_OPTIONS` that affect the protocol.
    """
    supported = {*face_options, *(_DECISION_OPTIONS if cues else ())}
    unsupported = {*_FACE_OPTIONS, *_DECISION_OPTIONS} - supported

    def decorate(function: _ProtocolFunction) -> click.Command:
        protocol = function.__name__

        @evaluate.command(protocol)
        @click.argument("directory", metavar="DIR", type=DIRECTORY)
        @json_option
        @click.option(
            "--report",
            "report_path",
            type=ANY_PATH,
            metavar="FILE.html",
            help="Write plots and mistakes.",
        )
        @click.option(
            "--probes",
            "probes_path",
            type=ANY_PATH,
            metavar="FILE.csv",
            help="Write each probe's result.",
        )
        @add_override_options
        @detector_option
        @no_cache_option
        @functools.wraps(function)
        def command(weights: Sequence[tuple[str, float]], **options: Any) -> None:
            overrides = {name: options.pop(name) for name in (*_FACE_OPTIONS, "threshold")}
            overrides["weights"] = dict(weights) or None
            overrides = {name: value for name, value in overrides.items() if value is not None}
            for option in command.params:
                if option.name in unsupported and option.name in overrides:
                    raise click.UsageError(f"{option.opts[0]} has no effect on `{protocol}`.")
            for cue, _ in weights:
                if cue not in cues:
                    raise click.UsageError(
                        f"--weight {cue} has no effect on `{protocol}`, "
                        f"which weighs {', '.join(cues)}."
                    )
            _run_protocol(function, overrides, **options)

        # Hidden rather than removed, so that the error is more specific than "no such option".
        for option in command.params:
            if isinstance(option, click.Option) and option.name in unsupported:
                option.hidden = True
        return command

    return decorate


def _run_protocol(
    function: _ProtocolFunction,
    overrides: Mapping[str, Any],
    directory: Path,
    as_json: bool,
    report_path: Path | None,
    probes_path: Path | None,
    no_cache: bool,
    **protocol_options: Any,
) -> None:
    from recognition import Recognizer
    from recognition.evaluation import DatasetReader, format_tables, write_probes, write_report

    if report_path and probes_path and report_path.resolve() == probes_path.resolve():
        raise click.UsageError("--report and --probes must name different files.")
    settings = Settings(**{name: value for name, value in overrides.items() if name != "engine"})
    with show_progress() as progress:
        recognizer = Recognizer(open_store(), engine=overrides.get("engine"), progress=progress)
        model_pack = recognizer.pack
        cache = open_cache(no_cache)
        reader = DatasetReader(model_pack, settings.detector, cache, progress, settings)
        result = function(directory, reader, **protocol_options)
    for message in dict.fromkeys(reader.read_errors):
        print_warning(f"{message} It counts as a miss.")
    heading = [f"{result.protocol} protocol, {model_pack.name}"]
    if overrides:
        labels = [f"{name} {value}" for name, value in overrides.items() if name != "weights"]
        labels += [f"{cue} weight {weight:g}" for cue, weight in settings.weights.items()]
        heading.append(f"Set for this run: {', '.join(labels)}")
    if as_json:
        settings_entry = {"settings": overrides} if overrides else {}
        click.echo(json.dumps({"engine": model_pack.name, **settings_entry, **result.to_json()}))
    else:
        click.echo("\n".join(heading))
        for rows in format_tables(result):
            click.echo()
            print_table(rows)
    if probes_path:
        write_probes(result, probes_path)
    if report_path:
        write_report(result, heading, report_path)


@_create_protocol_command(_IMAGE_CUES)
@_graphs_option
@_leave_one_out_option
def webcam(
    directory: Path, reader: DatasetReader, compare_graphs: bool, leave_one_out: bool
) -> EvaluationResult:
    """One person enrolled from half a day. DIR holds PERSON/DAY/ or PERSON/ frames."""
    from recognition.evaluation import evaluate_webcam

    return evaluate_webcam(directory, reader, compare_graphs, leave_one_out)


@_create_protocol_command(_IMAGE_CUES)
@_graphs_option
@_leave_one_out_option
def pointing(
    directory: Path, reader: DatasetReader, compare_graphs: bool, leave_one_out: bool
) -> EvaluationResult:
    """Head poses, as single shots and as a stream. DIR is Pointing'04."""
    from recognition.evaluation import evaluate_pointing

    return evaluate_pointing(directory, reader, compare_graphs, leave_one_out)


@_create_protocol_command(_IMAGE_CUES)
def occlusion(directory: Path, reader: DatasetReader) -> EvaluationResult:
    """Owner and strangers in the same drawn headscarf, beard or glasses. DIR is as for webcam."""
    from recognition.evaluation import evaluate_occlusion

    return evaluate_occlusion(directory, reader)


@_create_protocol_command(_IMAGE_CUES)
def visits(directory: Path, reader: DatasetReader) -> EvaluationResult:
    """Everyone's sessions as one stream, with half the people enrolled. DIR is as for webcam."""
    from recognition.evaluation import evaluate_visits

    return evaluate_visits(directory, reader)


@_create_protocol_command(_IMAGE_CUES)
@_graphs_option
@click.option(
    "--sizes",
    "compare_sizes",
    is_flag=True,
    help="Also measure galleries of 1, 10, 50 and 100 people.",
)
def photos(
    directory: Path, reader: DatasetReader, compare_graphs: bool, compare_sizes: bool
) -> EvaluationResult:
    """Half the people enrolled from 7 photos each. DIR holds PERSON/ or USER_VISIT.jpg."""
    from recognition.evaluation import evaluate_photos

    return evaluate_photos(directory, reader, compare_graphs, compare_sizes)


@_create_protocol_command()
@click.option(
    "--metric",
    "metrics",
    type=METRIC,
    multiple=True,
    help="Train a linear PCANet with this metric for each fold; repeat it to compare.",
)
def lfw(directory: Path, reader: DatasetReader, metrics: tuple[str, ...]) -> EvaluationResult:
    """Ten folds of pairs, from pairs.txt or drawn from PERSON/ folders."""
    from recognition.evaluation import evaluate_lfw

    return evaluate_lfw(directory, reader, metrics)


@_create_protocol_command(_IMAGE_CUES)
def groups(directory: Path, reader: DatasetReader) -> EvaluationResult:
    """False names by gender, age and ethnicity. DIR is UTKFace."""
    from recognition.evaluation import evaluate_groups

    return evaluate_groups(directory, reader)


@_create_protocol_command(_IMAGE_CUES)
def days(directory: Path, reader: DatasetReader) -> EvaluationResult:
    """PERSON/DAY/ frames as streams, with and without a confirmation."""
    from recognition.evaluation import evaluate_days

    return evaluate_days(directory, reader)


@_create_protocol_command((*_IMAGE_CUES, "height", "time"))
@click.option(
    "--preset", type=click.Choice(list(PRESETS)), help="Add this preset, untuned, as a method."
)
def stream(directory: Path, reader: DatasetReader, preset: str | None) -> EvaluationResult:
    """Long-term learning. DIR is one stream of the long-term user recognition set."""
    from recognition.evaluation import evaluate_stream

    return evaluate_stream(directory, reader, preset)


@_create_protocol_command()
@click.option(
    "--metric", type=click.Choice(["cosine", "ldml"]), default="cosine", show_default=True
)
@click.option(
    "--splits", "splits_path", type=ANY_PATH, help="The list of pairs; by default, splits.txt."
)
def pairs(
    directory: Path, reader: DatasetReader, metric: str, splits_path: Path | None
) -> EvaluationResult:
    """YouTube Faces' folds of clip pairs. DIR holds splits.txt and PERSON/CLIP/ frames."""
    from recognition.evaluation import evaluate_pairs

    return evaluate_pairs(directory, reader, metric, splits_path)


@_create_protocol_command()
@click.option(
    "--group",
    "group_size",
    type=click.IntRange(min=1),
    help="Make a clip of every so many photos of a person.",
)
@click.option(
    "--frames",
    "frame_count",
    type=click.IntRange(min=1),
    default=9,
    show_default=True,
    help="Key or random frames per clip, in the table of methods.",
)
def clips(
    directory: Path, reader: DatasetReader, group_size: int | None, frame_count: int
) -> EvaluationResult:
    """Key frames against random frames and the mean of all. DIR holds PERSON/DAY/ frames."""
    from recognition.evaluation import evaluate_clips

    return evaluate_clips(directory, reader, group_size, frame_count)


@_create_protocol_command(face_options=["detector"])
@click.option(
    "--among",
    "distractor_directory",
    type=DIRECTORY,
    help="Add up to 2,000 photos of other people.",
)
@click.option("--reframe", is_flag=True, help="Shift, scale and rotate every image at random.")
def sketch(
    directory: Path, reader: DatasetReader, distractor_directory: Path | None, reframe: bool
) -> EvaluationResult:
    """The rank curve, which is the same for every engine. DIR holds photos/ and sketches/."""
    from recognition.evaluation import evaluate_sketch

    return evaluate_sketch(
        directory, reader, get_default_data_directory(), distractor_directory, reframe
    )


@_create_protocol_command(["voice"], face_options=())
def voice(directory: Path, reader: DatasetReader) -> EvaluationResult:
    """Speakers enrolled from three utterances. DIR holds a subfolder for each."""
    from recognition.evaluation import evaluate_voice

    return evaluate_voice(directory, reader.progress, get_default_data_directory(), reader.settings)


@_create_protocol_command(["face", "voice"])
@click.option(
    "--score", "unlabeled_directory", type=DIRECTORY, help="Also score this folder's stems."
)
@click.option(
    "--output", "output_path", type=ANY_PATH, help='The "stem score decision" file for --score.'
)
def fusion(
    directory: Path,
    reader: DatasetReader,
    unlabeled_directory: Path | None,
    output_path: Path | None,
) -> EvaluationResult:
    """One target by face and voice. DIR holds target_train, non_target_train and their _dev."""
    from recognition.evaluation import evaluate_fusion

    if unlabeled_directory and output_path:
        return evaluate_fusion(directory, reader, (unlabeled_directory, output_path))
    if unlabeled_directory or output_path:
        raise click.UsageError("--score and --output must be given together.")
    return evaluate_fusion(directory, reader)
