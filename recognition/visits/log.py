"""The visit log: when each visit began, how long it lasted and, if enrolled, whose it was.

Its rows are no edits, so they neither enter the undo history nor outdate a loaded gallery.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple

from recognition.events import Visit
from recognition.formatting import encode_csv
from recognition.gallery.store import Store
from recognition.media.files import write_file

MAX_LOGGED_VISITS = 100_000  # about 6 MB; the oldest are dropped
_SAVE_INTERVAL_SECONDS = 60.0  # the most that a crash takes from an open visit's duration
_DAYS_PER_WEEK = 7
_CSV_COLUMNS = ("name", "arrival", "departure", "duration_seconds")

# While a merge can be undone, the merged person's visits keep their id, and count for the target.
_SELECT_VISITS = """
    WITH RECURSIVE owners (person, owner, name) AS (
        SELECT person, person, name FROM details WHERE removed IS NULL
        UNION
        SELECT people.id, owner, name FROM people JOIN owners ON merged_into = owners.person
        WHERE people.id NOT IN (SELECT person FROM details WHERE removed IS NULL))
    SELECT name, CAST(started AS REAL), CAST(duration AS REAL)
    FROM visits LEFT JOIN owners USING (person)
    WHERE :person IS NULL OR owner = :person ORDER BY started, id
"""


@dataclass(frozen=True, slots=True)
class LoggedVisit:
    """One row of the visit log."""

    name: str | None  # None for an unknown person
    start_time: datetime  # local time
    duration_seconds: float

    def to_json(self) -> dict[str, Any]:
        """Return an element of the output of `minuteface visits --json`."""
        end_time = self.start_time + timedelta(seconds=self.duration_seconds)
        return {
            "name": self.name,
            "arrival": self.start_time.isoformat(timespec="seconds"),
            "departure": end_time.isoformat(timespec="seconds"),
            "duration_seconds": round(self.duration_seconds, 1),
        }


class DaySummary(NamedTuple):
    """The visits that began on one day."""

    day: date
    visit_count: int
    duration_seconds: float


def read_visit_log(store: Store, person_id: str | None = None) -> list[LoggedVisit]:
    """Return the logged visits in chronological order: all, or those of `person_id`."""
    with store.database.transaction() as connection:
        rows = connection.execute(_SELECT_VISITS, {"person": person_id}).fetchall()
    return [
        LoggedVisit(name, datetime.fromtimestamp(timestamp), duration_seconds)
        for name, timestamp, duration_seconds in rows
    ]


def export_visit_log(visits: Iterable[LoggedVisit], path: Path) -> None:
    """Write `visits` to the CSV file `path`. Raises `InputError` if it cannot be written."""
    write_file(path, encode_csv((visit.to_json() for visit in visits), _CSV_COLUMNS))


def clear_visit_log(store: Store) -> int:
    """Permanently delete all logged visits, and return their count."""
    with store.database.transaction() as connection:
        (row_count,) = connection.execute("SELECT count(*) FROM visits").fetchone()
    if row_count:  # checked first, because a write creates the file
        with store.database.transaction(write=True) as connection:
            connection.execute("DELETE FROM visits")
    return int(row_count)


def summarize_week(visits: Iterable[LoggedVisit], last_day: date) -> list[DaySummary]:
    """Return the totals of `visits` for each of the seven days that end with `last_day`."""
    days = [last_day - timedelta(days=offset) for offset in reversed(range(_DAYS_PER_WEEK))]
    durations_by_day: dict[date, list[float]] = {day: [] for day in days}
    for visit in visits:
        durations_by_day.get(visit.start_time.date(), []).append(visit.duration_seconds)
    return [
        DaySummary(day, len(durations), sum(durations))
        for day, durations in durations_by_day.items()
    ]


class _SavedRow(NamedTuple):
    id: int
    duration_seconds: float


class VisitLogWriter:
    """Queues visits while `is_enabled`, and writes one row for each in `flush`."""

    def __init__(self, store: Store) -> None:
        self.is_enabled = False
        self._store = store
        self._queue: dict[int, tuple[Visit, bool]] = {}  # by visit id, with whether it has ended
        self._rows: dict[int, _SavedRow] = {}  # by the id of an open visit

    def add(self, visit: Visit, has_ended: bool = False) -> None:
        """Queue the current state of `visit`."""
        if self.is_enabled:
            self._queue[visit.id] = (visit, has_ended)
        elif has_ended:
            self._rows.pop(visit.id, None)

    def add_if_due(self, visit: Visit) -> None:
        """Queue the open `visit` if it has no row, or if its row is out of date."""
        row = self._rows.get(visit.id)
        if not row or visit.duration_seconds - row.duration_seconds >= _SAVE_INTERVAL_SECONDS:
            self.add(visit)

    def flush(self) -> None:
        """Write the queue in one transaction. After a `StoreError`, the next call tries again."""
        if not self.is_enabled:
            self._queue = {}
        if not self._queue:
            return
        with self._store.database.transaction(write=True) as connection:
            row_ids = [self._write_row(connection, visit) for visit, _ in self._queue.values()]
            connection.execute(
                "DELETE FROM visits WHERE id <= (SELECT max(id) FROM visits) - ?",
                [MAX_LOGGED_VISITS],
            )
        for row_id, (visit, has_ended) in zip(row_ids, self._queue.values(), strict=True):
            self._rows[visit.id] = _SavedRow(row_id, visit.duration_seconds)
            if has_ended:
                del self._rows[visit.id]
        self._queue = {}

    def _write_row(self, connection: Connection, visit: Visit) -> int:
        """An update does not restore a row that a deletion has removed in the meantime."""
        person = "(SELECT id FROM people WHERE id = :person)"
        values = {"person": visit.person, "duration": visit.duration_seconds}
        if row := self._rows.get(visit.id):
            connection.execute(
                f"UPDATE visits SET person = {person}, duration = :duration WHERE id = :id",
                {**values, "id": row.id},
            )
            return row.id
        cursor = connection.execute(
            f"INSERT INTO visits (person, started, duration) VALUES ({person}, :start, :duration)",
            {**values, "start": visit.start_time.timestamp()},
        )
        return int(cursor.lastrowid or 0)
