"""Reading a stream of the long-term user recognition dataset (Irfan et al., 2021)."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from pathlib import Path

from recognition.errors import InputError
from recognition.evaluation.datasets import find_image_directory, read_table
from recognition.people import Cues, Details, compute_birth_year

REFERENCE_MONDAY = datetime(2024, 1, 1)  # the dataset gives weekdays only, and constant ages
_FIRST_GROUP_USER_COUNT = 100
_LEARNING_FRACTION = 0.8  # of each group's encounters; the rest are identified with learning off


class Phase(StrEnum):
    """The consecutive parts of a stream. Only `TRAINING` may be used for tuning."""

    TRAINING = "training"
    CLOSED_SET = "closed-set"
    OPEN_SET = "open-set"
    CLOSED_SET_AFTER_OPEN = "closed-set, open"


@dataclass(frozen=True, slots=True)
class StreamEncounter:
    """One row of a stream's info.csv, joined with its user's row of db.csv."""

    user: str
    is_first: bool  # the user's first encounter
    image_path: Path
    details: Details
    cues: Cues  # height and time
    phase: Phase = Phase.TRAINING

    @property
    def is_learning(self) -> bool:
        """Whether the user is enrolled or confirmed after identification."""
        return self.phase in (Phase.TRAINING, Phase.OPEN_SET)


def read_encounters(directory: Path) -> list[StreamEncounter]:
    """Return the encounters of the stream in `directory`, in order.

    Raises `InputError` if a table is missing, empty or malformed, or an image is missing.
    """
    user_columns = ["id", "gender", "age", "height"]
    users = dict(_parse_table(directory / "db.csv", user_columns, _parse_user))
    image_directory = find_image_directory(directory)

    def parse_encounter(row: dict[str, str]) -> StreamEncounter:
        if row["id"] not in users:
            raise InputError("db.csv has no such id")
        height, confidence = map(float, re.findall(r"[\d.]+", row["height"]))
        hour, minute, _, day = map(int, re.findall(r"\d+", row["time"]))
        time = REFERENCE_MONDAY + timedelta(days=day - 1, hours=hour, minutes=minute)
        return StreamEncounter(
            user=row["id"],
            is_first=bool(int(row["R"])),
            image_path=image_directory / Path(row["image"]).name,
            details=users[row["id"]],
            cues=Cues(height=height, height_confidence=confidence, time=time),
        )

    info_path = directory / "info.csv"
    encounters = _parse_table(info_path, ["id", "image", "height", "time", "R"], parse_encounter)
    if not encounters:
        raise InputError(f"{info_path} lists no encounters.")
    for encounter in encounters:
        if not encounter.image_path.is_file():
            raise InputError(
                f"{encounter.image_path} does not exist. "
                f"Put `images` inside {directory} or beside it."
            )
    return _assign_phases(encounters)


def _assign_phases(encounters: Sequence[StreamEncounter]) -> list[StreamEncounter]:
    """Split before the 101st user's first encounter, and split each group into two phases."""
    first_indices = [index for index, encounter in enumerate(encounters) if encounter.is_first]
    has_second_group = len(first_indices) > _FIRST_GROUP_USER_COUNT
    split_index = first_indices[_FIRST_GROUP_USER_COUNT] if has_second_group else len(encounters)
    assigned = []
    for group, learning_phase, test_phase in (
        (encounters[:split_index], Phase.TRAINING, Phase.CLOSED_SET),
        (encounters[split_index:], Phase.OPEN_SET, Phase.CLOSED_SET_AFTER_OPEN),
    ):
        learning_count = round(_LEARNING_FRACTION * len(group))
        assigned += [
            replace(encounter, phase=learning_phase if index < learning_count else test_phase)
            for index, encounter in enumerate(group)
        ]
    return assigned


def read_naoqi_predictions(
    directory: Path, encounters: Sequence[StreamEncounter]
) -> list[str | None]:
    """Return the user id that the robot's NAOqi recognizer predicted per encounter, or None.

    Raises `InputError` if the table in `directory` is malformed or does not match `encounters`.
    """
    path = directory / "simplifiedData.csv"
    user_ids = _parse_table(path, ["I", "F"], lambda row: int(row["F"]))
    # A first encounter has a second row, recorded after the enrollment.
    if len(user_ids) != len(encounters) + sum(encounter.is_first for encounter in encounters):
        raise InputError(
            f"{path} does not have the rows that info.csv implies. Download both again."
        )
    predictions = []
    row_index = 0
    for encounter in encounters:
        predictions.append(str(user_ids[row_index]) if user_ids[row_index] else None)
        row_index += 1 + encounter.is_first
    return predictions


def _parse_user(row: dict[str, str]) -> tuple[str, Details]:
    gender = {"female": "female", "male": "male"}[row["gender"].lower()]
    birth_year = compute_birth_year(float(row["age"]), REFERENCE_MONDAY)
    return row["id"], Details(gender, birth_year, float(row["height"]))  # type: ignore[arg-type]


def _parse_table[T](
    path: Path, columns: list[str], parse_row: Callable[[dict[str, str]], T]
) -> list[T]:
    records = []
    for row_number, row in enumerate(read_table(path, columns), 1):
        try:
            records.append(parse_row(row))
        except (ValueError, KeyError, OverflowError, InputError) as error:
            values = ", ".join(f"{column}={row[column][:40]}" for column in columns)
            cause = f": {str(error).rstrip('.')}" if isinstance(error, InputError) else ""
            raise InputError(
                f"Row {row_number} of {path} cannot be parsed ({values}){cause}."
            ) from None
    return records
