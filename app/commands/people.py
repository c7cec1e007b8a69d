"""`minuteface people`, `undo` and `redo`. Most need only the store, so they start quickly."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from app.commands.console import (
    confirm_overwrite,
    is_interactive,
    print_table,
    print_warning,
    require_confirmation,
    show_progress,
)
from app.commands.options import ANY_PATH, json_option, open_store, yes_option
from recognition import Person, clean_name


@click.group()
def people() -> None:
    """List and manage the enrolled people."""


@people.command("list")
@json_option
def list_people(as_json: bool) -> None:
    """List everyone, in the order of enrollment."""
    rows = [_summarize_person(person) for person in open_store().list_people()]
    if as_json:
        click.echo(json.dumps(rows))
    elif rows:
        cells = [["" if value is None else str(value) for value in row.values()] for row in rows]
        print_table([[column.capitalize() for column in rows[0]], *cells])
    else:
        click.echo("Nobody is enrolled. Run `minuteface`, or `minuteface enroll NAME PATH`.")


@people.command("rename")
@click.argument("name")
@click.argument("new_name")
def rename_person(name: str, new_name: str) -> None:
    """Give NAME a NEW_NAME."""
    open_store().rename_person(name, new_name)
    click.echo(f"Renamed {name} to {clean_name(new_name)}.")


@people.command("delete")
@click.argument("name")
@yes_option
def delete_person(name: str, yes: bool) -> None:
    """Erase NAME and all their samples. This cannot be undone."""
    from recognition import Recognizer

    store = open_store()
    person = store.get_person(name, include_undone=True)
    require_confirmation(f"Delete {person.name} permanently?", assume_yes=yes)
    report = Recognizer(store).delete(person.name)
    click.echo(f"Deleted {person.name}.\n{report}")


@people.command("merge")
@click.argument("name")
@click.argument("into")
@yes_option
def merge_people(name: str, into: str, yes: bool) -> None:
    """NAME and INTO are one person, who keeps the second name."""
    from recognition import Recognizer

    recognizer = Recognizer(open_store())
    if recognizer.clearly_differ(name, into):
        print_warning(
            f"{name} and {into} seem to be two people. `minuteface undo` takes a merge back."
        )
        if is_interactive() and not yes:
            click.confirm("Merge them all the same?", abort=True, err=True)
    recognizer.merge(name, into)
    click.echo(f"Merged {name} into {into}.")


@people.command("export")
@click.argument("file", type=ANY_PATH)
def export_people(file: Path) -> None:
    """Write everyone, with their face crops, and the settings to a zip FILE."""
    from recognition import Recognizer

    confirm_overwrite(file)
    person_count = Recognizer(open_store()).export_people(file)
    click.echo(f"Wrote {file}. People: {person_count}.")


@people.command("import")
@click.argument("file", type=ANY_PATH)
@click.option(
    "--settings/--no-settings",
    default=None,
    help="Restore its settings too. By default, only into an untouched gallery.",
)
def import_people(file: Path, settings: bool | None) -> None:
    """Add the people of an exported FILE. Those who are here gain what they lack."""
    from recognition import import_gallery

    with show_progress() as progress:
        result = import_gallery(open_store(), file, settings, progress)
    names = ", ".join(result.names)
    click.echo(f"Imported {names}." if names else "Everyone in it is already here.")
    for note in result.notes:
        click.echo(note)
    if result.has_unapplied_settings and settings is None:
        click.echo("Its settings differ from yours, which were kept. --settings restores them.")


@click.command(short_help="Take back the last change.")
def undo() -> None:
    """Take back the last change of people, settings or engine. Repeat to go further back."""
    click.echo(f"Undid the {open_store().undo()}.")


@click.command(short_help="Make the last undone change again.")
def redo() -> None:
    """Make the last undone change again. Any new change ends this."""
    click.echo(f"Redid the {open_store().redo()}.")


def _summarize_person(person: Person) -> dict[str, Any]:
    details = person.details
    return {
        "name": person.name,
        "samples": len(person.face_samples),
        "voices": len(person.voices),
        "encounters": len(person.encounters),
        "gender": details.gender,
        "age": details.birth_year and datetime.now().year - details.birth_year,
        "height": details.height,
    }
