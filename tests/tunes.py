"""Synthetic music: a melody on a random instrument, with or without chords, bass and drums."""

import numpy as np

from recognition.media.audio import SAMPLE_RATE, Sound

_SCALE_SEMITONES = np.array([0, 2, 4, 5, 7, 9, 11, 12, 14, 16])
_HARMONIC_NUMBERS = np.arange(1, 17)
_WAVETABLE_PHASES = np.arange(1024) / 1024


def make_tune(seed: int, seconds: float = 6.0) -> Sound:
    """`seed` selects the tempo, the key, the instruments and the notes."""
    rng = np.random.default_rng([seed, 2])
    sample_count = int(seconds * SAMPLE_RATE)
    beat_samples = int(rng.uniform(0.14, 0.5) * SAMPLE_RATE)
    root_hz = 110 * 2 ** rng.uniform(0, 2)
    samples = _synthesize_part(root_hz, beat_samples, sample_count, rng)
    for pitch_ratio, beat_count, probability in ((1, 4, 0.4), (1, 4, 0.4), (0.5, 2, 0.4)):
        if rng.random() < probability:
            part = _synthesize_part(
                root_hz * pitch_ratio, beat_samples * beat_count, sample_count, rng
            )
            samples += rng.uniform(0.2, 0.7) * part
    if rng.random() < 0.4:
        drum_envelope = np.exp(-(np.arange(sample_count) % (2 * beat_samples)) / 600)
        samples += rng.normal(0, 0.8, sample_count) * drum_envelope
    samples += rng.normal(0, 10 ** rng.uniform(-3.5, -2), sample_count)
    return Sound((0.5 * samples / np.abs(samples).max()).astype(np.float32), SAMPLE_RATE)


def _synthesize_part(root_hz, beat_samples, sample_count, rng):
    amplitudes = rng.uniform(0.2, 1, 16) / _HARMONIC_NUMBERS ** rng.uniform(0.3, 1.5)
    amplitudes[_HARMONIC_NUMBERS * root_hz > 3000] = 0
    wavetable = np.sin(2 * np.pi * np.outer(_WAVETABLE_PHASES, _HARMONIC_NUMBERS)) @ amplitudes
    decay_rate = rng.choice([0.5, 3, 8])
    vibrato_depth = rng.choice([0, 0.005, 0.015, 0.03])
    vibrato_hz = rng.uniform(4.5, 7)
    notes = []
    while sum(map(len, notes)) < sample_count:
        times = np.arange(beat_samples * rng.choice([1, 1, 2])) / SAMPLE_RATE
        pitch_hz = root_hz * 2 ** (rng.choice(_SCALE_SEMITONES) / 12)
        contour = pitch_hz * (1 + vibrato_depth * np.sin(2 * np.pi * vibrato_hz * times))
        phases = np.cumsum(contour) / SAMPLE_RATE
        envelope = np.exp(-decay_rate * times) * (np.minimum(times, times[::-1]) * 50).clip(max=1)
        notes.append(np.interp(phases, _WAVETABLE_PHASES, wavetable, period=1) * envelope)
    return np.concatenate(notes)[:sample_count]
