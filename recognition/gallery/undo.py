"""The edit history: undo, redo, pruning, and permanent deletion of rows."""

from collections.abc import Iterable, Set
from sqlite3 import Connection
from typing import NamedTuple

from recognition.gallery.database import PERSON_TABLES, VERSIONED_TABLES

MAX_UNDO_STEPS = 100
DELETION_ACTION = "deletion"  # marks a deletion in the history; such an edit has no rows to undo

_IN_EDIT = "added = :edit OR removed = :edit OR restored = :edit"
_SELECT_AFFECTED_PEOPLE = " UNION ".join(
    f"SELECT person FROM {table} WHERE {_IN_EDIT}" for table in PERSON_TABLES
)
# Once a merge is permanent, its source has no details, and `clear_redo_stack` may delete it.
_MOVE_MERGED_VISITS = """
    UPDATE visits SET person = (SELECT merged_into FROM people WHERE people.id = visits.person)
    WHERE person IN (SELECT id FROM people WHERE merged_into IS NOT NULL
        AND NOT EXISTS (SELECT 1 FROM details WHERE details.person = people.id))
"""

# Both hide rows before they show others, so that a restored name violates no unique index.
_UNDO_UPDATES = (
    "restored = :edit WHERE removed = :edit",
    "removed = :edit WHERE added = :edit",
    "removed = NULL WHERE restored = :edit AND added IS NOT :edit",
)
_REDO_UPDATES = (
    "removed = :edit WHERE restored = :edit",
    "removed = NULL WHERE added = :edit AND restored IS NOT :edit",
    "restored = NULL WHERE restored = :edit",
)


class HistoryStep(NamedTuple):
    """The edit at the top of the undo stack or of the redo stack."""

    edit_id: int
    is_undone: bool
    label: str  # such as "enrollment of Ada"


def find_next_step(connection: Connection, is_undone: bool) -> HistoryStep | None:
    """Return the next edit to redo if `is_undone`, else the next to undo; None if there is none."""
    order = "ASC" if is_undone else "DESC"
    query = f"SELECT id, action FROM edits WHERE undone = ? ORDER BY id {order} LIMIT 1"
    if (row := connection.execute(query, [is_undone]).fetchone()) is None:
        return None
    edit_id, action = row
    names = connection.execute(  # as they are after the edit is applied
        f"SELECT name FROM details WHERE person IN ({_SELECT_AFFECTED_PEOPLE})"
        " AND (removed IS NULL OR :undone AND added = :edit) AND restored IS NOT :edit",
        {"edit": edit_id, "undone": is_undone},
    ).fetchall()
    label = f"{action} of {names[0][0]}" if len(names) == 1 else action
    return HistoryStep(edit_id, is_undone, label)


def toggle_step(connection: Connection, step: HistoryStep) -> None:
    """Redo `step` if it is undone, and undo it otherwise."""
    parameters = {"edit": step.edit_id}
    connection.execute(
        f"UPDATE people SET revision = hex(randomblob(8)) WHERE id IN ({_SELECT_AFFECTED_PEOPLE})",
        parameters,
    )
    for table in VERSIONED_TABLES:
        for update in _REDO_UPDATES if step.is_undone else _UNDO_UPDATES:
            connection.execute(f"UPDATE {table} SET {update}", parameters)
    connection.execute("UPDATE edits SET undone = NOT undone WHERE id = :edit", parameters)
    # A deletion marker is removed once undo has reached it, or a redo has followed it.
    connection.execute(
        "DELETE FROM edits WHERE id >= ? AND action = ?", [step.edit_id, DELETION_ACTION]
    )


def clear_redo_stack(connection: Connection) -> None:
    """Delete all undone edits, with the rows that they added."""
    undone_edits = connection.execute("SELECT id FROM edits WHERE undone").fetchall()
    if not undone_edits:
        return
    # Rows first: deleting the edit would unhide them, and their names could be duplicates.
    for table in VERSIONED_TABLES:
        connection.executemany(f"DELETE FROM {table} WHERE added = ?", undone_edits)
    connection.execute("DELETE FROM edits WHERE undone")
    connection.execute(
        "UPDATE people SET merged_into = NULL WHERE merged_into IS NOT NULL"
        " AND id IN (SELECT person FROM details WHERE removed IS NULL)"
    )
    connection.execute("DELETE FROM people WHERE id NOT IN (SELECT person FROM details)")


def prune_undo_stack(connection: Connection) -> None:
    """Make all but the last `MAX_UNDO_STEPS` edits permanent, and delete the rows that they hid."""
    expired_edits = connection.execute(
        "SELECT id FROM edits ORDER BY id DESC LIMIT -1 OFFSET ?", [MAX_UNDO_STEPS]
    ).fetchall()
    for (edit_id,) in expired_edits:
        for table in VERSIONED_TABLES:
            connection.execute(f"DELETE FROM {table} WHERE removed = ?", [edit_id])
            connection.execute(f"UPDATE {table} SET added = NULL WHERE added = ?", [edit_id])
        connection.execute("DELETE FROM edits WHERE id = ?", [edit_id])
        connection.execute(_MOVE_MERGED_VISITS)


def is_empty_edit(connection: Connection, edit_id: int) -> bool:
    """Return whether the edit added, hid and restored no row."""
    query = " UNION ALL ".join(
        f"SELECT 1 FROM {table} WHERE {_IN_EDIT}" for table in VERSIONED_TABLES
    )
    return not connection.execute(f"{query} LIMIT 1", {"edit": edit_id}).fetchone()


def delete_rows(connection: Connection, table: str, row_ids: Iterable[int]) -> None:
    """Permanently delete `row_ids` from `table`, which is "samples" or "voices".

    The redo stack is cleared if an undone edit added one of them.
    """
    undone_query = (
        f"SELECT 1 FROM {table} WHERE id = ? AND added IN (SELECT id FROM edits WHERE undone)"
    )
    for row_id in row_ids:
        connection.execute(
            "UPDATE people SET revision = hex(randomblob(8))"
            f" WHERE id = (SELECT person FROM {table} WHERE id = ?)",
            [row_id],
        )
        if connection.execute(undone_query, [row_id]).fetchone():
            clear_redo_stack(connection)
        connection.execute(f"DELETE FROM {table} WHERE id = ?", [row_id])


def delete_people(connection: Connection, person_ids: Set[str]) -> None:
    """Permanently delete `person_ids`, and the edits that affected only them.

    The redo stack is cleared only if an undone edit also affects another person, as a merge does.
    """
    for (edit_id,) in connection.execute("SELECT id FROM edits WHERE undone").fetchall():
        rows = connection.execute(_SELECT_AFFECTED_PEOPLE, {"edit": edit_id})
        affected_ids = {person_id for (person_id,) in rows}
        if affected_ids & person_ids and affected_ids - person_ids:
            clear_redo_stack(connection)
    connection.executemany(
        "DELETE FROM people WHERE id = ?", [[person_id] for person_id in person_ids]
    )
    for (edit_id,) in connection.execute("SELECT id FROM edits").fetchall():
        if is_empty_edit(connection, edit_id):
            connection.execute("DELETE FROM edits WHERE id = ?", [edit_id])
    # Without the marker, an undo intended for this deletion would revert an unrelated edit.
    connection.execute("INSERT INTO edits (action) VALUES (?)", [DELETION_ACTION])
