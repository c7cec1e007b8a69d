"""Measure the speed of voice scoring: `python benchmarks/voice.py [SPEECH_DIRECTORY]`."""

import statistics
import sys
import tempfile
import time
import timeit
import tracemalloc
from pathlib import Path

import numpy as np
import soundfile

from recognition.media.audio import SAMPLE_RATE, Sound, read_audio
from recognition.media.files import AUDIO_SUFFIXES, list_media_files
from recognition.voice.model import VoiceModel, load_builtin_voice_model

DEFAULT_DIRECTORY = Path(__file__).parents[2] / "shared" / "data" / "speech" / "speakers"


def measure_scoring(model: VoiceModel, sound: Sound, speaker_count: int) -> None:
    templates = [
        model.create_template([model.extract_utterance(sound)])
        for _ in range(min(speaker_count, 10))
    ]
    templates *= speaker_count // len(templates)
    durations = timeit.repeat(
        lambda: model.compute_llrs(model.extract_utterance(sound), templates), number=1, repeat=50
    )
    print(f"10 s against {speaker_count:,} enrolled: {1000 * statistics.median(durations):.1f} ms")


def measure_one_hour_file(model: VoiceModel, sound: Sound) -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "hour.wav")
        with soundfile.SoundFile(path, "w", samplerate=SAMPLE_RATE, channels=1) as file:
            for _ in range(round(3600 / sound.seconds)):
                file.write(sound.samples)
        tracemalloc.start()
        start_time = time.perf_counter()
        utterance = model.extract_utterance(read_audio(path))
        elapsed_seconds = time.perf_counter() - start_time
        _, peak_bytes = tracemalloc.get_traced_memory()
    print(
        f"One hour, read and analyzed: {elapsed_seconds:.1f} s, {peak_bytes / 1e6:.0f} MB peak, "
        f"{len(utterance.to_bytes()) / 1e3:.0f} kB stored"
    )


def main(directory: Path) -> None:
    paths = list_media_files(directory, AUDIO_SUFFIXES)[:5]
    samples = np.concatenate([read_audio(path).samples for path in paths])
    sound = Sound(np.resize(samples, 10 * SAMPLE_RATE), SAMPLE_RATE)
    model = load_builtin_voice_model()
    for speaker_count in (1, 1000):
        measure_scoring(model, sound, speaker_count)
    measure_one_hour_file(model, sound)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_DIRECTORY)
