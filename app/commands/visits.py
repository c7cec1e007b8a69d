"""`minuteface visits`. It needs only the store, so it starts quickly."""

import json
from pathlib import Path

import click

from app.commands.console import confirm_overwrite, print_table, require_confirmation
from app.commands.options import ANY_PATH, json_option, open_store, yes_option
from recognition import (
    LoggedVisit,
    clear_visit_log,
    export_visit_log,
    format_count,
    format_duration,
    read_visit_log,
)

_LOG_OFF_MESSAGE = "The visit log is off. `minuteface settings --log-visits` switches it on."


@click.command(short_help="Print, export or erase the visit log.")
@json_option
@click.option("--csv", "csv_path", type=ANY_PATH, metavar="FILE", help="Write the log as a table.")
@click.option("--clear", is_flag=True, help="Erase the log. This cannot be undone.")
@yes_option
def visits(as_json: bool, csv_path: Path | None, clear: bool, yes: bool) -> None:
    """Print who came, when, and for how long. Unknown people are only counted.

    The log is kept only after `minuteface settings --log-visits`.
    """
    store = open_store()
    if clear:
        if as_json or csv_path:
            raise click.UsageError("Give --clear without --json and --csv.")
        require_confirmation("Erase the visit log permanently?", assume_yes=yes)
        click.echo(f"Erased {format_count(clear_visit_log(store), 'visit')}.")
        return
    logged_visits = read_visit_log(store)
    if csv_path:
        confirm_overwrite(csv_path)
        export_visit_log(logged_visits, csv_path)
        click.echo(f"Wrote {csv_path}. Visits: {len(logged_visits)}.", err=as_json)
    if as_json:
        click.echo(json.dumps([visit.to_json() for visit in logged_visits]))
    elif not csv_path:
        _print_visits(logged_visits)
    if not store.read_settings().log_visits:
        click.echo(_LOG_OFF_MESSAGE, err=True)


def _print_visits(logged_visits: list[LoggedVisit]) -> None:
    rows = [
        [f"{visit.start_time:%Y-%m-%d %H:%M:%S}", format_duration(visit.duration_seconds), name]
        for visit in logged_visits
        if (name := visit.name)
    ]
    if rows:
        print_table([["Arrival", "Duration", "Name"], *rows])
    click.echo(
        f"{format_count(len(rows), 'visit')} by enrolled people, "
        f"and {len(logged_visits) - len(rows)} by unknown people."
    )
