"""Synthetic speech: a glottal pulse train, filtered by each speaker's vowel formants."""

from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import lfilter

from recognition.media.audio import SAMPLE_RATE, Sound, resample_audio

# The first three formants of six vowels.
_VOWEL_FORMANTS_HZ = np.array(
    [
        [270, 2290, 3010],
        [530, 1840, 2480],
        [660, 1720, 2410],
        [730, 1090, 2440],
        [570, 840, 2410],
        [300, 870, 2240],
    ]
)
_UPPER_FORMANTS_HZ = np.tile([3400, 4400, 5400, 6400], (len(_VOWEL_FORMANTS_HZ), 1))
_INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2  # spreads the pitches of consecutive speakers far apart


def make_voice(speaker: int, take: int = 0, seconds: float = 4.0, rate: int = SAMPLE_RATE) -> Sound:
    """`speaker` seeds the pitch and the formants, and `take` the sequence of syllables."""
    speaker_rng = np.random.default_rng(speaker)
    take_rng = np.random.default_rng([speaker, take, 1])
    pitch_hz = 90 * 2.8 ** (speaker * _INVERSE_GOLDEN_RATIO % 1)
    upper_formants = _UPPER_FORMANTS_HZ * speaker_rng.uniform(0.92, 1.08, 4)
    lower_formants = _VOWEL_FORMANTS_HZ * speaker_rng.uniform(0.85, 1.15, _VOWEL_FORMANTS_HZ.shape)
    vowels = np.hstack([lower_formants, upper_formants]) * speaker_rng.uniform(0.9, 1.12)
    bandwidths_hz = speaker_rng.uniform(50, 160, vowels.shape[1])
    segments: list[np.ndarray] = []
    while sum(map(len, segments)) < seconds * SAMPLE_RATE:
        for formants_hz in take_rng.permutation(vowels):
            segments.append(_synthesize_syllable(pitch_hz, formants_hz, bandwidths_hz, take_rng))
            segments.append(np.zeros(take_rng.integers(SAMPLE_RATE // 25, SAMPLE_RATE // 10)))
    samples = np.concatenate(segments)[: int(seconds * SAMPLE_RATE)]
    samples += take_rng.normal(0, 3e-4, len(samples))
    return Sound(resample_audio(samples, SAMPLE_RATE * SAMPLE_RATE / rate), rate)


def write_voice(
    path: Path, speaker: int, take: int = 0, seconds: float = 4.0, rate: int = SAMPLE_RATE
) -> Path:
    """Write the result of `make_voice` to `path`, whose suffix selects the format."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, make_voice(speaker, take, seconds, rate).samples, rate)
    return path


def _synthesize_syllable(pitch_hz, formants_hz, bandwidths_hz, rng):
    length = rng.integers(SAMPLE_RATE // 6, SAMPLE_RATE // 4)
    pitch_contour = pitch_hz * rng.uniform(0.95, 1.05) * np.linspace(1.08, 0.92, length)
    pulses = np.diff(np.floor(np.cumsum(pitch_contour / SAMPLE_RATE)), prepend=0)
    samples = lfilter([1], [1, -0.9], pulses - pulses.mean() + rng.normal(0, 0.005, length))
    jittered_hz = formants_hz * rng.normal(1, 0.015, len(formants_hz))
    for frequency, bandwidth in zip(jittered_hz, bandwidths_hz, strict=True):
        pole = np.exp((2j * frequency - bandwidth) * np.pi / SAMPLE_RATE)
        samples = lfilter([1], [1, -2 * pole.real, abs(pole) ** 2], samples)
    samples *= np.hanning(length) ** 0.5
    return samples * rng.uniform(0.2, 0.4) / np.abs(samples).max()
