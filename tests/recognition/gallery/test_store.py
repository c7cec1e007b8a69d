import contextlib
import os
import shutil
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from recognition.errors import InputError, StoreError
from recognition.gallery import database
from recognition.gallery.store import Store
from recognition.people import Details
from recognition.recognizer import Recognizer
from tests.faces import load_portrait, make_face, make_session_faces, make_unit_vector


def add_person(store, name):
    with store.edit("enrollment") as edit:
        edit.add_person(name, Details())


def list_names(store):
    return [person.name for person in store.list_people()]


def execute_sql(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


@pytest.fixture
def store(data_directory):
    with contextlib.closing(Store(data_directory)) as store:
        yield store


@pytest.fixture
def database_path(data_directory):
    return data_directory / "gallery.sqlite"


def test_people_persist_in_copied_data_directory(recognizer, data_directory, tmp_path):
    recognizer.enroll("Eileen", load_portrait("eileen"), gender="female", age=40, height=168)
    with Recognizer(shutil.copytree(data_directory, tmp_path / "é 李")) as copy:
        assert copy.people() == recognizer.people()
        assert copy.identify(load_portrait("eileen")).faces[0].name == "Eileen"


@pytest.mark.parametrize(
    "assignment", ["pack = 'another'", "vector = x'00'", "vector = zeroblob(1536)"]
)
def test_stale_or_corrupt_embeddings_are_recomputed(
    recognizer, data_directory, database_path, assignment
):
    image = load_portrait("eileen")
    recognizer.enroll("Eileen", image)
    expected = recognizer.identify(image).faces[0].candidates[0].score
    execute_sql(database_path, f"UPDATE embeddings SET {assignment}")
    with Recognizer(data_directory) as restarted:
        score = restarted.identify(image).faces[0].candidates[0].score
    assert score == pytest.approx(expected, abs=1e-3)


def test_read_does_not_create_data_directory(store, data_directory):
    assert store.list_people() == []
    assert not data_directory.exists()


@pytest.mark.skipif(os.name == "nt", reason="Windows has no permission bits")
def test_first_write_creates_file_with_owner_only_permissions(store, data_directory):
    add_person(store, "Ada")
    paths = (data_directory, *data_directory.iterdir())
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600]


def test_undo_reverts_several_edits_across_restarts(store, data_directory):
    add_person(store, "Ada")
    store.rename_person("Ada", "Lovelace")
    add_person(store, "Ada")
    store.set_details("Ada", Details(height=150))
    steps = []
    for _ in range(4):
        with contextlib.closing(Store(data_directory)) as restarted:
            steps.append((restarted.undo(), list_names(store)))
    assert steps == [
        ("change of details of Ada", ["Lovelace", "Ada"]),
        ("enrollment of Ada", ["Lovelace"]),
        ("renaming of Lovelace", ["Ada"]),
        ("enrollment of Ada", []),
    ]
    with pytest.raises(InputError, match="nothing to undo"):
        store.undo()


def test_pruned_edits_stay_applied_and_lose_replaced_rows(store, database_path, monkeypatch):
    monkeypatch.setattr("recognition.gallery.undo.MAX_UNDO_STEPS", 2)
    add_person(store, "Maiden name")
    store.rename_person("Maiden name", "Ada")
    for name in "BC":
        add_person(store, name)
    store.undo()
    store.undo()
    assert list_names(store) == ["Ada"]
    assert store.get_undo_label() is None
    assert b"Maiden" not in database_path.read_bytes()


def test_delete_leaves_no_bytes_of_person_on_disk(recognizer, data_directory):
    store = recognizer.store
    recognizer.enroll("Bo", make_session_faces(make_unit_vector(2), 2))
    recognizer.enroll("First Name", load_portrait("grace"))
    recognizer.confirm(recognizer.identify(load_portrait("grace")[10:]).faces[0])
    recognizer.confirm(recognizer.judge([make_face(make_unit_vector(2))])[0])
    recognizer.rename("First Name", "Second Name")
    grace = recognizer.people()[1]
    model_pack_id = recognizer.get_gallery().model_pack.id
    patterns = [b"First Name", b"Second Name", grace.id.encode()]
    for sample in grace.samples:
        embedding, _ = store.read_embeddings([sample.id], model_pack_id)[sample.id]
        patterns += [blob[400:430] for blob in (*store.read_crop(sample.id), embedding)]

    def find_patterns():
        contents = [path.read_bytes() for path in data_directory.rglob("*")]
        return [pattern for pattern in patterns if any(pattern in data for data in contents)]

    assert len(find_patterns()) > len(patterns) - 2  # one may span two database pages
    recognizer.delete("Second Name")
    assert find_patterns() == []
    assert list_names(store) == ["Bo"]


def test_undo_after_deletion_raises_and_reverts_nothing(store):
    add_person(store, "Ada")
    add_person(store, "Bo")
    store.delete_person(store.get_person("Bo").id)
    with pytest.raises(InputError, match=r"cannot be undone.*enrollment of Ada"):
        store.undo()
    assert list_names(store) == ["Ada"]


def test_enroll_matches_names_ignoring_case(recognizer):
    vector = make_unit_vector(1)
    recognizer.enroll("Chen Groß", make_session_faces(vector, 2))
    enrollment = recognizer.enroll("CHEN GROSS", make_session_faces(vector, 2, 2000), height=170)
    assert enrollment.name == "Chen Groß"
    assert not enrollment.is_new
    assert list_names(recognizer.store) == ["Chen Groß"]


def test_rename_matches_names_ignoring_case(store, run_cli):
    add_person(store, "Chen Groß")
    add_person(store, "Bo")
    assert "already called Chen Groß" in run_cli("people", "rename", "bo", "chen groß")[2]
    assert run_cli("people", "rename", "bo", "BO")[0] == 0
    assert list_names(store) == ["Chen Groß", "BO"]


def test_failed_edit_is_rolled_back(store):
    add_person(store, "Ada")
    with pytest.raises(InputError, match="already called"), store.edit("import") as edit:
        edit.add_person("Bo", Details())
        edit.add_person("Ada", Details())
    assert list_names(store) == ["Ada"]
    assert store.get_undo_label() == "enrollment of Ada"


def test_full_disk_raises_without_data_loss(recognizer):
    recognizer.enroll("Ada", make_face(make_unit_vector(1)))
    with recognizer.store.database.transaction() as connection:
        connection.execute("PRAGMA max_page_count = 1")
    with pytest.raises(StoreError, match="full"):
        recognizer.enroll("Bo", make_face(make_unit_vector(2)))
    assert list_names(recognizer.store) == ["Ada"]


def test_concurrent_writers_lose_no_edit(data_directory):
    def add_people(prefix):
        with contextlib.closing(Store(data_directory)) as store:
            for number in range(5):
                add_person(store, f"{prefix}{number}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_people, "abcd"))
    with contextlib.closing(Store(data_directory)) as store:
        assert len(set(list_names(store))) == 20


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda path: path.write_bytes(b"not a database" * 99), "damaged.*backup"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged.*backup"),
        (lambda path: execute_sql(path, "PRAGMA user_version = 99"), "newer.*upgrade"),
        (lambda path: execute_sql(path, "PRAGMA application_id = 1"), "another program"),
        (lambda path: execute_sql(path, "UPDATE details SET usual_slots = '['"), "damaged"),
    ],
)
def test_corrupt_or_newer_file_raises_and_is_not_modified(store, database_path, corrupt, message):
    add_person(store, "Ada")
    store.close()
    corrupt(database_path)
    content = database_path.read_bytes()
    with pytest.raises(StoreError, match=message):
        store.list_people()
    with pytest.raises(StoreError, match=message):
        store.rename_person("Ada", "Bo")
    assert database_path.read_bytes() == content


def test_failed_migration_is_rolled_back_and_can_be_retried(store, database_path, monkeypatch):
    add_person(store, "Ada")
    store.close()
    content = database_path.read_bytes()
    statement = "ALTER TABLE people ADD COLUMN extra"
    migrations = database.MIGRATIONS
    monkeypatch.setattr(database, "MIGRATIONS", [*migrations, [statement, "nonsense"]])
    with pytest.raises(StoreError):
        store.list_people()
    assert database_path.read_bytes() == content
    monkeypatch.setattr(database, "MIGRATIONS", [*migrations, [statement]])
    assert list_names(store) == ["Ada"]


def test_write_raises_after_open_file_is_replaced(recognizer, database_path):
    recognizer.configure(threshold=0.9)
    moved_path = database_path.rename(database_path.with_name("old"))
    database_path.write_bytes(moved_path.read_bytes())
    with pytest.raises(StoreError, match="moved or replaced"):
        recognizer.configure(threshold=0.8)
