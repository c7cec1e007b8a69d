"""`minuteface settings`."""

from typing import Any

import click

from app.commands.console import print_table
from app.commands.options import CUE_WEIGHT, open_store
from recognition import DETECTOR_NAMES, PRESETS, STORED_TUNABLES


@click.command()
@click.option("--detector", type=click.Choice(DETECTOR_NAMES))
@click.option("--preset", type=click.Choice(list(PRESETS)), help="Resets all tuned values.")
@click.option("--weight", "weights", type=CUE_WEIGHT, multiple=True, metavar="CUE W")
@click.option("--threshold", type=float, help="What a name needs; see the preset.")
@click.option(
    "--set",
    "tuning",
    type=(click.Choice(list(STORED_TUNABLES)), float),
    multiple=True,
    metavar="PARAMETER VALUE",
    help="Another tunable parameter. A switch is 0 or 1.",
)
@click.option("--online-learning", type=bool, metavar="on|off", help="Learn the cues' likelihoods.")
@click.option("--online-graph", type=bool, metavar="on|off", help="Let recent faces carry a name.")
@click.option("--estimate-traits", type=bool, metavar="on|off", help="Estimate gender and age.")
@click.option("--log-visits/--no-log-visits", default=None, help="Keep a log of who came when.")
def settings(
    weights: tuple[tuple[str, float], ...], tuning: tuple[tuple[str, float], ...], **options: Any
) -> None:
    """Show the recognition settings, after changing those given."""
    store = open_store()
    changes = {name: value for name, value in options.items() if value is not None}
    base = store.read_settings().with_changes(**changes)
    current = store.configure(
        **changes, weights={**base.weights, **dict(weights)}, tuning={**base.tuning, **dict(tuning)}
    )
    parameters = current.get_parameters()
    weights_text = ", ".join(f"{cue} {weight:g}" for cue, weight in parameters.weights.items())
    flags = {
        "online learning": parameters.online,
        "online graph": current.online_graph,
        "estimate traits": current.estimate_traits,
        "log visits": current.log_visits,
        "height calibrated": bool(current.height_calibration),
    }
    print_table(
        [
            ["detector", current.detector],
            ["preset", current.preset],
            ["weights", weights_text],
            ["threshold", f"{parameters.threshold:g}"],
            *([name, f"{value:g}"] for name, value in current.tuning.items()),
            *([name, "on" if is_enabled else "off"] for name, is_enabled in flags.items()),
        ]
    )
