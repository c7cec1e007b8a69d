"""Kill a process at random times during gallery edits, and check that each edit is atomic.

Usage: python -m tests.killed_edits DIRECTORY KILL_COUNT. It prints outcome counts as JSON.
Each edit is also killed once at its commit, which a random time may miss.
It runs as a script, because forking is unsafe while the test runner's threads exist.
"""

import json
import math
import os
import random
import shutil
import signal
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from recognition.engines.model_pack import get_built_in_pack, save_pack
from recognition.gallery.engine_manager import load_active_model_pack
from recognition.recognizer import Recognizer
from tests.faces import make_session_faces, make_unit_vector


def load_state(data_directory):
    """Check and load the gallery, and return its people, engine name and undo label."""
    with Recognizer(data_directory) as recognizer:
        store = recognizer.store
        store.check_integrity()
        people = [
            (member.person.name, len(member.embeddings), len(member.person.encounters))
            for member in recognizer.get_gallery().members.values()
        ]
        return people, load_active_model_pack(store).name, store.get_undo_label()


def kill_at_first_commit(recognizer, journal_path):
    """Kill this process when `recognizer` is about to commit a write."""

    def on_statement(statement):
        if statement == "COMMIT" and journal_path.exists():
            os.kill(os.getpid(), signal.SIGKILL)

    with recognizer.store.database.transaction() as connection:
        connection.set_trace_callback(on_statement)


def main(directory, kill_count):
    initial_directory = directory / "initial"
    data_directory = directory / "data"
    journal_path = data_directory / "gallery.sqlite-journal"
    export_path = directory / "guests.zip"
    pack_path = directory / "other.npz"
    with Recognizer.temporary() as exporter:
        for number in (3, 4):
            exporter.enroll(f"Guest {number}", make_session_faces(make_unit_vector(number), 1))
        exporter.export_people(export_path)
    with Recognizer(initial_directory) as recognizer:
        recognizer.enroll("Ada", make_session_faces(make_unit_vector(1), 2))
        ada_face = recognizer.judge(make_session_faces(make_unit_vector(1), 1, seed=2000))[0]
    bo_faces = make_session_faces(make_unit_vector(2), 3)
    model_pack = get_built_in_pack()
    small_space = replace(model_pack.space, negatives=model_pack.space.negatives[:200])
    save_pack(replace(model_pack, name="Other", id="other", space=small_space), pack_path)
    edits = [
        lambda recognizer: recognizer.enroll("Bo", bo_faces),
        lambda recognizer: recognizer.confirm(ada_face, "Ada"),
        lambda recognizer: recognizer.delete("Ada"),
        lambda recognizer: recognizer.import_people(export_path),
        lambda recognizer: recognizer.use_engine(str(pack_path)),
    ]

    def run_edit(edit, kill_after_seconds=None, should_kill_at_commit=False):
        """Run `edit` in a child process; return (seconds, whether a journal remains, state)."""
        shutil.rmtree(data_directory, ignore_errors=True)
        shutil.copytree(initial_directory, data_directory)
        read_fd, write_fd = os.pipe()
        child_pid = os.fork()
        if child_pid == 0:
            recognizer = Recognizer(data_directory)
            recognizer.get_gallery()
            if should_kill_at_commit:
                kill_at_first_commit(recognizer, journal_path)
            os.write(write_fd, b".")
            edit(recognizer)
            os._exit(0)
        os.close(write_fd)
        assert os.read(read_fd, 1)  # blocks until the child has loaded the gallery, or has failed
        start = time.perf_counter()
        if kill_after_seconds is not None:
            time.sleep(kill_after_seconds)
            os.kill(child_pid, signal.SIGKILL)
        os.waitpid(child_pid, 0)
        os.close(read_fd)
        seconds = time.perf_counter() - start
        return seconds, journal_path.exists(), load_state(data_directory)

    initial_state = load_state(initial_directory)
    counts = Counter()
    rng = random.Random(0)
    for edit in edits:
        seconds, _, final_state = run_edit(edit)
        assert final_state != initial_state
        delays = [rng.uniform(0, 1.1 * seconds) for _ in range(math.ceil(kill_count / len(edits)))]
        outcomes = [run_edit(edit, delay) for delay in delays]
        outcomes.append(run_edit(edit, should_kill_at_commit=True))
        for _, has_journal, state in outcomes:
            if state == initial_state:
                counts["absent"] += 1
            elif state == final_state:
                counts["whole"] += 1
            else:
                counts["broken"] += 1
            counts["in a transaction"] += has_journal
    print(json.dumps(counts))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
