"""Run `minuteface evaluate fusion` on chimeric identities.

Each identity pairs one LibriSpeech speaker's voice with one long-term user's photos, resized to
80 × 80. Each is the target once, and the printed metrics are the means over those runs.
"""

import argparse
import itertools
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
from peer import DATASET_DIRECTORY
from PIL import Image

from recognition.engines.model_pack import get_built_in_pack
from recognition.evaluation.datasets import DatasetReader, list_images_by_person
from recognition.evaluation.fusion import evaluate_fusion
from recognition.media.audio import Sound, read_audio
from recognition.media.cache import FeatureCache
from recognition.progress import ignore_progress
from recognition.voice.augmentation import simulate_room
from recognition.voice.corpus import list_audio_by_speaker

UTTERANCE_SECONDS = 3  # as short as those of the SUR course
METRICS = ("accuracy", "cdet", "min_cdet", "eer")


def write_identities(dataset_directory: Path, output_directory: Path) -> list[list[Path]]:
    """Write a WAV and a PNG file per sample, and return each identity's paths without suffix.

    Every utterance gets its own simulated room; otherwise the voice cue would make no errors.
    """
    speakers = list_audio_by_speaker(dataset_directory / "speech" / "speakers").values()
    users = list_images_by_person(dataset_directory / "mmltur").values()
    room_seeds = itertools.count(10**6)
    identities = []
    for number, (audio_paths, image_paths) in enumerate(zip(speakers, users, strict=False)):
        stems = [
            output_directory / f"p{number}_{index // 2:02}_{index}"
            for index in range(len(audio_paths))
        ]
        for stem, audio_path, image_path in zip(stems, audio_paths, image_paths, strict=False):
            sound = read_audio(audio_path)
            truncated = Sound(sound.samples[: UTTERANCE_SECONDS * sound.rate], sound.rate)
            samples = simulate_room(truncated, next(room_seeds)).samples
            samples = samples / max(abs(samples).max(), 1)
            soundfile.write(stem.with_suffix(".wav"), samples, sound.rate)
            Image.open(image_path).convert("RGB").resize((80, 80)).save(stem.with_suffix(".png"))
        identities.append(stems)
    return identities


def create_splits(identities: list[list[Path]], target_index: int, directory: Path) -> Path:
    """Hard-link the samples into the four splits of the fusion protocol under `directory`."""
    target = identities[target_index]
    non_targets = identities[target_index + 1 :] + identities[:target_index]
    splits = {
        "target_train": target[:6],
        "target_dev": target[6:],
        "non_target_train": [stem for identity in non_targets[:4] for stem in identity],
        "non_target_dev": [stem for identity in non_targets[4:] for stem in identity],
    }
    for split, stems in splits.items():
        (directory / split).mkdir(parents=True)
        for path in (stem.with_suffix(suffix) for stem in stems for suffix in (".wav", ".png")):
            (directory / split / path.name).hardlink_to(path)
    return directory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATASET_DIRECTORY)
    arguments = parser.parse_args()
    reader = DatasetReader(get_built_in_pack(), "mediapipe", FeatureCache(), ignore_progress)
    rows_by_rule = defaultdict(list)
    with tempfile.TemporaryDirectory() as temporary_directory:
        identities = write_identities(arguments.data, Path(temporary_directory))
        for index in range(len(identities)):
            directory = create_splits(identities, index, Path(temporary_directory, str(index)))
            for rule, row in evaluate_fusion(directory, reader).tables["systems"].items():
                rows_by_rule[rule].append([row[metric] for metric in METRICS])
    print(f"{'':18}accuracy    Cdet minCdet     EER")
    for rule, rows in rows_by_rule.items():
        print(f"{rule:18}" + "".join(f"{value:8.1%}" for value in np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
