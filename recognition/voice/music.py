"""Telling music from speech, among sounds that are voiced and vary in timbre and pitch."""

from functools import cache
from typing import NamedTuple

import numpy as np

from recognition.arrays import Floats, Ints, l2_normalize
from recognition.voice.features import VOICING_THRESHOLD

_PARTIAL_BINS = slice(5, 220)  # 80 Hz to 3.4 kHz, which a telephone mostly keeps
_TIMBRE_BANDS = slice(2, 40)
_ENVELOPE_BIN_COUNT = 9  # about the spacing of a low voice's harmonics
_PERSISTENCE_LAGS = (9, 24)  # in hops of 10 ms; a voice's pitch moves within a syllable
_SAME_PITCH_TOLERANCE = 0.02  # in log pitch: a third of a semitone
_MAX_LEVEL_DEVIATION = 1.5  # plucked notes exceed it as speech does
_BEAT_LAGS = (20, 250)  # in hops
_MIN_BEAT_CORRELATION = 0.55  # real speech stays under 0.35


class MusicFeatures(NamedTuple):
    """Properties in which notes differ from syllables. None suffices alone."""

    persistence: float  # correlation of the partials 90 to 240 ms apart
    tuning: float  # from 0 to 1, how closely the partials lie on one grid of semitones
    log_timbre_distance: float  # between frames of one pitch: one note, but different vowels
    level_deviation: float  # of the log power; syllables vary more than notes


# A logistic regression on `MusicFeatures`. docs/voice.md describes its data.
_WEIGHTS = MusicFeatures(
    persistence=10.3, tuning=8.9, log_timbre_distance=-3.4, level_deviation=-5.2
)
_BIAS = -5.6


def has_notes(features: MusicFeatures) -> bool:
    """Return whether `features` are likelier those of music than of speech."""
    return bool(np.dot(_WEIGHTS, features) + _BIAS > 0)


def has_beat(mel_powers: Floats) -> bool:
    """Return whether the spectral changes in all T frames of (T, bands) `mel_powers` recur."""
    loudness = np.sqrt(np.sqrt(mel_powers.T))
    changes = loudness[:, 3:] - loudness[:, :-3]
    frame_count = changes.shape[1]
    spectra = np.fft.rfft(changes, 2 ** (2 * frame_count).bit_length(), norm="ortho")
    autocorrelation = np.fft.irfft((spectra.real**2 + spectra.imag**2).sum(axis=0))
    peak = autocorrelation[_BEAT_LAGS[0] : min(_BEAT_LAGS[1], frame_count // 2)].max(initial=0)
    return bool(peak > _MIN_BEAT_CORRELATION * autocorrelation[0])


def measure_music_features(
    frame_indices: Ints, pitch_spectra: Floats, mel_powers: Floats, pitch: Floats
) -> MusicFeatures:
    """Measure N active frames. The other arrays have one row for each of `frame_indices`.

    They come from `compute_pitch_spectra`, `compute_mel_powers` and `estimate_pitch`.
    """
    powers = pitch_spectra[:, _PARTIAL_BINS] + np.float32(1e-20)
    levels = np.log(powers.sum(axis=1))
    lags = frame_indices - frame_indices[:, None]
    is_later = lags >= _PERSISTENCE_LAGS[0]

    partials = l2_normalize(_subtract_envelope(np.sqrt(np.sqrt(powers))))
    correlations = (partials @ partials.T)[is_later & (lags <= _PERSISTENCE_LAGS[1])]

    log_pitches, periodicities = pitch.T
    is_voiced = periodicities > VOICING_THRESHOLD
    is_same_pitch = np.abs(log_pitches - log_pitches[:, None]) < _SAME_PITCH_TOLERANCE
    timbres = l2_normalize(np.sqrt(mel_powers[:, _TIMBRE_BANDS]))
    distances = 1 - (timbres @ timbres.T)[is_later & is_same_pitch & np.outer(is_voiced, is_voiced)]

    return MusicFeatures(
        persistence=float(correlations.mean()) if len(correlations) else 0.0,
        # Music behind a voice dominates only its pauses, so they are left out.
        tuning=_measure_tuning(powers[levels >= np.median(levels)]),
        log_timbre_distance=float(np.log(np.median(distances) + 0.01)) if len(distances) else 0.0,
        level_deviation=min(float(levels.std()), _MAX_LEVEL_DEVIATION),
    )


def _subtract_envelope(spectra: Floats) -> Floats:
    return spectra - spectra @ _get_smoothing_matrix(spectra.shape[1])


@cache
def _get_smoothing_matrix(bin_count: int) -> Floats:
    bins = np.arange(bin_count)
    kernel = (np.abs(bins - bins[:, None]) <= _ENVELOPE_BIN_COUNT // 2).astype(np.float32)
    return kernel / kernel.sum(axis=0)


def _measure_tuning(powers: Floats) -> float:
    """Return the mean resultant length of the spectral peaks' frequencies modulo a semitone."""
    log_powers = np.log(powers)
    rises = log_powers[:, 1:-1] - log_powers[:, :-2]
    falls = log_powers[:, 1:-1] - log_powers[:, 2:]
    is_peak = (rises > 0) & (falls > 0)
    offsets = (rises - falls)[is_peak] / (2 * (rises + falls)[is_peak])  # parabolic interpolation
    frequencies = _PARTIAL_BINS.start + 1 + np.nonzero(is_peak)[1] + offsets  # in bins
    weights = l2_normalize(_subtract_envelope(np.sqrt(powers)).clip(0))[:, 1:-1][is_peak] ** 2
    angles = 2 * np.pi * 12 * np.log2(frequencies, dtype=np.float32)
    resultant = np.hypot(weights @ np.cos(angles), weights @ np.sin(angles))
    return float(resultant / (weights.sum() + 1e-9))
