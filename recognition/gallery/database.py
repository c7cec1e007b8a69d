"""The SQLite file: schema, migrations, transactions and error messages."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

from recognition.errors import StoreError
from recognition.gallery.repairs import repair_cues, repair_detail, repair_setting, repair_weights
from recognition.people import fold_case

# An edit never overwrites. It adds rows (`added`) and hides rows (`removed`), so the gallery is the
# rows where `removed IS NULL`. Undo hides what the edit added, and shows what it hid, marked as
# `restored` so that redo can hide it again. A hidden row is deleted once no edit can restore it.

APPLICATION_ID = 0x4D464143  # "MFAC"
PERSON_TABLES = ("details", "samples", "voices", "encounters")
VERSIONED_TABLES = (*PERSON_TABLES, "settings")

_VERSIONED_COLUMNS = """
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    person TEXT NOT NULL REFERENCES people ON DELETE CASCADE,
    added INTEGER REFERENCES edits ON DELETE CASCADE,
    removed INTEGER REFERENCES edits ON DELETE SET NULL
"""

MIGRATIONS: list[list[str]] = [
    [
        "CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
        """CREATE TABLE people (
            id TEXT PRIMARY KEY,
            position INTEGER NOT NULL UNIQUE,
            revision TEXT NOT NULL,
            merged_into TEXT REFERENCES people ON DELETE CASCADE)""",
        "CREATE INDEX people_by_merger ON people (merged_into) WHERE merged_into IS NOT NULL",
        """CREATE TABLE edits (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            action TEXT NOT NULL)""",
        f"""CREATE TABLE details ({_VERSIONED_COLUMNS},
            name TEXT NOT NULL,
            gender TEXT,
            birth_year INTEGER,
            height REAL,
            usual_slots TEXT NOT NULL)""",
        "CREATE UNIQUE INDEX one_name_each ON details (name) WHERE removed IS NULL",
        f"""CREATE TABLE samples ({_VERSIONED_COLUMNS},
            kind TEXT NOT NULL,
            from_camera INTEGER NOT NULL,
            yaw REAL NOT NULL,
            pitch REAL NOT NULL,
            created TEXT NOT NULL)""",
        """CREATE TABLE crops (
            sample INTEGER PRIMARY KEY REFERENCES samples ON DELETE CASCADE,
            png BLOB NOT NULL,
            landmarks BLOB NOT NULL)""",
        """CREATE TABLE embeddings (
            sample INTEGER PRIMARY KEY REFERENCES samples ON DELETE CASCADE,
            pack TEXT NOT NULL,
            vector BLOB NOT NULL)""",
        f"""CREATE TABLE voices ({_VERSIONED_COLUMNS},
            seconds REAL NOT NULL,
            created TEXT NOT NULL,
            features BLOB NOT NULL)""",
        f"""CREATE TABLE encounters ({_VERSIONED_COLUMNS},
            cues TEXT NOT NULL,
            created TEXT NOT NULL)""",
        """CREATE TABLE face_scores (
            encounter INTEGER NOT NULL REFERENCES encounters ON DELETE CASCADE,
            person TEXT NOT NULL REFERENCES people ON DELETE CASCADE,
            score REAL NOT NULL,
            PRIMARY KEY (encounter, person)) WITHOUT ROWID""",
        "CREATE INDEX face_scores_by_person ON face_scores (person)",
        *(
            f"CREATE INDEX {table}_by_{column} ON {table} ({column}) WHERE {column} IS NOT NULL"
            for table in PERSON_TABLES
            for column in ("person", "added", "removed")
        ),
    ],
    [
        "ALTER TABLE edits ADD COLUMN undone INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE settings RENAME TO first_settings",
        """CREATE TABLE settings (
            key TEXT NOT NULL,
            value TEXT NOT NULL,
            added INTEGER REFERENCES edits ON DELETE CASCADE,
            removed INTEGER REFERENCES edits ON DELETE SET NULL)""",
        "INSERT INTO settings (key, value) SELECT key, value FROM first_settings",
        "DROP TABLE first_settings",
        *(
            f"ALTER TABLE {table} ADD COLUMN restored INTEGER REFERENCES edits ON DELETE SET NULL"
            for table in VERSIONED_TABLES
        ),
        *(
            f"CREATE INDEX {table}_by_restored ON {table} (restored) WHERE restored IS NOT NULL"
            for table in PERSON_TABLES
        ),
        # Version 1 also stored occluded and drawn faces. Recomputing embeddings flags them.
        "DELETE FROM embeddings",
        # Not unique: version 1 allowed both "chen" and "Chen".
        "ALTER TABLE details ADD COLUMN caseless_name TEXT",
        "UPDATE details SET caseless_name = caseless(name)",
        "CREATE INDEX details_by_caseless_name ON details (caseless_name)",
    ],
    ["ALTER TABLE embeddings ADD COLUMN flawed INTEGER NOT NULL DEFAULT 0"],
    [
        *(
            f"UPDATE details SET {column} = repair_detail('{column}', {column})"
            for column in ("gender", "birth_year", "height", "usual_slots")
        ),
        "UPDATE encounters SET cues = repair_cues(cues)",
        "UPDATE settings SET value = repair_setting(key, value)",
    ],
    [
        # `person` is NULL for an unknown person. `started` and `duration` are in Unix seconds.
        """CREATE TABLE visits (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            person TEXT REFERENCES people ON DELETE CASCADE,
            started REAL NOT NULL,
            duration REAL NOT NULL)""",
        "CREATE INDEX visits_by_person ON visits (person) WHERE person IS NOT NULL",
    ],
    [
        """UPDATE settings SET value = repair_weights(value) WHERE key = 'weights' AND NOT EXISTS (
            SELECT 1 FROM settings
            WHERE key = 'preset' AND removed IS NULL AND value != '"default"')"""
    ],
]


_BUSY_TIMEOUT_SECONDS = 20
_UNWRITABLE_CODES = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM)


class Database:
    """A lazy connection to the SQLite file at `path`, or to an in-memory database if it is None.

    The first write creates the file; until then, reads return an empty gallery. A read-only file
    with an older schema is read through a migrated in-memory copy.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._is_on_disk = False
        # The connection to the file, while `_connection` is a migrated copy of it.
        self._file_connection: sqlite3.Connection | None = None
        self._copied_data_version = 0
        self._open_count = 0
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Run the block atomically; a nested block joins the outer transaction.

        `write` takes the write lock at once. An SQLite error is raised as `StoreError`.
        """
        with self._lock:
            try:
                connection = self._connect(write)
                if connection.in_transaction:
                    yield connection
                    return
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                with connection:
                    yield connection
            except sqlite3.Error as error:
                raise StoreError(self._format_error(error)) from error

    def get_external_version(self) -> tuple[int, int]:
        """Return a value that changes whenever another connection writes to the file."""
        with self.transaction() as connection:
            return self._open_count, _read_data_version(connection)

    def is_locked(self) -> bool:
        """Return whether a read would have to wait for another thread or process."""
        if not self._lock.acquire(blocking=False):
            return True
        try:
            if connection := self._connection:
                connection.execute("PRAGMA busy_timeout = 0")
                try:
                    _read_data_version(connection)
                except sqlite3.Error as error:  # the next transaction reports any other error
                    return _get_error_code(error) & 0xFF == sqlite3.SQLITE_BUSY
                finally:
                    connection.execute(f"PRAGMA busy_timeout = {1000 * _BUSY_TIMEOUT_SECONDS}")
            return False
        finally:
            self._lock.release()

    def close(self) -> None:
        """Release the file. The next transaction opens it again."""
        with self._lock:
            for connection in (self._connection, self._file_connection):
                if connection:
                    connection.close()
            self._connection = None
            self._file_connection = None
            self._is_on_disk = False

    def format_corruption_error(self, cause: object) -> str:
        """Return the error message for a corrupt file, with `cause` and the remedy."""
        return (
            f"The gallery {self.path} is damaged ({cause}). It was left untouched: restore it "
            "from a backup, or move it away to start again."
        )

    def _connect(self, write: bool) -> sqlite3.Connection:
        if self._connection and self._connection.in_transaction:
            return self._connection
        if (
            self._file_connection
            and _read_data_version(self._file_connection) != self._copied_data_version
        ):
            self.close()
        if self._connection and self._is_on_disk:
            return self._connection
        if self.path and self._has_file(self.path, create=write):
            self.close()
            self._connection = self._open(str(self.path))
            self._is_on_disk = True
        elif not self._connection:
            self._connection = self._open(":memory:")
        return self._connection

    def _has_file(self, path: Path, create: bool) -> bool:
        try:
            if create and not path.exists():
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                path.touch(mode=0o600)
            return path.exists()
        except OSError as error:
            raise StoreError(
                f"The data directory {path.parent} cannot be used ({error.strerror}). "
                "Point MINUTEFACE_HOME at a directory that you can write to."
            ) from error

    def _open(self, location: str) -> sqlite3.Connection:
        self._open_count += 1
        connection = _create_connection(location)
        try:
            if self._read_schema_version(connection) < len(MIGRATIONS):
                try:
                    self._migrate(connection)
                except sqlite3.Error as error:
                    if _get_error_code(error) & 0xFF not in _UNWRITABLE_CODES:
                        raise
                    return self._create_migrated_copy(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _create_migrated_copy(self, original: sqlite3.Connection) -> sqlite3.Connection:
        self._copied_data_version = _read_data_version(original)
        copy = _create_connection(":memory:")
        original.backup(copy)
        self._migrate(copy)
        copy.execute("PRAGMA query_only = ON")  # an edit must fail, not be lost at exit
        self._file_connection = original
        return copy

    def _read_schema_version(self, connection: sqlite3.Connection) -> int:
        application_id, version, table_count = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if table_count and application_id != APPLICATION_ID:
            raise StoreError(self.format_corruption_error("it is another program's database"))
        if version > len(MIGRATIONS):
            raise StoreError(
                f"The gallery {self.path} was saved by a newer Minuteface. "
                "It was left untouched: upgrade to open it."
            )
        return int(version)

    def _migrate(self, connection: sqlite3.Connection) -> None:
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            # Read again under the lock: another process may have migrated the file.
            for migration in MIGRATIONS[self._read_schema_version(connection) :]:
                for statement in migration:
                    connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _format_error(self, error: sqlite3.Error) -> str:
        outcome = "Nothing was changed"
        code = _get_error_code(error)
        if code == sqlite3.SQLITE_READONLY_DBMOVED:
            return f"{self.path} was moved or replaced while open. {outcome}: restart Minuteface."
        match code & 0xFF:
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                return f"Another program has locked {self.path}. {outcome}: close it and try again."
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                return f"The disk with {self.path} is full or failing. {outcome}: free some space."
            case primary_code if primary_code in _UNWRITABLE_CODES:
                return f"{self.path} cannot be written. {outcome}: check its permissions."
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                return self.format_corruption_error(error)
            case _:
                return (
                    f"SQLite failed on {self.path} ({error}). {outcome}: run `minuteface doctor`."
                )


def _create_connection(location: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        location, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
    )
    connection.create_function("caseless", 1, fold_case, deterministic=True)
    connection.create_function("repair_cues", 1, repair_cues)
    connection.create_function("repair_detail", 2, repair_detail)
    connection.create_function("repair_setting", 2, repair_setting)
    connection.create_function("repair_weights", 1, repair_weights)
    connection.execute("PRAGMA foreign_keys = ON")
    # Deleted rows are overwritten. The default rollback journal is deleted after each commit,
    # whereas a write-ahead log would retain old pages.
    connection.execute("PRAGMA secure_delete = ON")
    return connection


def _read_data_version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA data_version").fetchone()[0])


def _get_error_code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0)
