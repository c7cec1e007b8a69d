"""Frame-level acoustic features: mel cepstra, their deltas, pitch and periodicity."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from recognition.arrays import Floats, Ints
from recognition.media.audio import SAMPLE_RATE

HOP_SAMPLES = SAMPLE_RATE // 100
FRAME_SAMPLES = 640  # the pitch needs the whole frame; the spectrum uses its center
MEL_BAND_COUNT = 48
CEPSTRUM_SIZE = 32
# A feature vector holds the cepstrum, its deltas, and then these two columns.
LOG_PITCH_COLUMN = 2 * CEPSTRUM_SIZE
PERIODICITY_COLUMN = 2 * CEPSTRUM_SIZE + 1
FEATURE_COUNT = 2 * CEPSTRUM_SIZE + 2
VOICING_THRESHOLD = 0.4  # a frame with a higher periodicity has a pitch

_WINDOW_SAMPLES = 400
_SPECTRUM_FFT_SIZE = 512
_PITCH_FFT_SIZE = 1024
_MIN_PERIOD_SAMPLES = SAMPLE_RATE // 450
_MAX_PERIOD_SAMPLES = SAMPLE_RATE // 60
# Relative to the mean band power. Lower powers depend on codecs and filters.
_POWER_FLOOR = 1e-5


def split_frames(samples: Floats) -> Floats:
    """Return (T, FRAME_SAMPLES) overlapping views of `samples`, 10 ms apart."""
    return sliding_window_view(samples, FRAME_SAMPLES)[::HOP_SAMPLES]


def compute_power_spectra(samples: Floats) -> Floats:
    """Return the (T, 257) power spectra of the frames of `samples`, after pre-emphasis."""
    emphasized = np.append(np.float32(0), samples[1:] - np.float32(0.97) * samples[:-1])
    margin = (FRAME_SAMPLES - _WINDOW_SAMPLES) // 2
    windowed = split_frames(emphasized)[:, margin:-margin] * _get_hann_window(_WINDOW_SAMPLES)
    return _compute_fft_power(windowed, _SPECTRUM_FFT_SIZE)


def compute_mel_powers(spectra: Floats) -> Floats:
    """Return the (T, MEL_BAND_COUNT) mel band powers of (T, 257) power `spectra`."""
    return spectra @ _get_mel_filterbank()


def compute_cepstra(mel_powers: Floats) -> Floats:
    """Return the (T, CEPSTRUM_SIZE) cepstra of `mel_powers`, invariant to the recording's gain."""
    return np.log(mel_powers / (mel_powers.mean() + 1e-20) + _POWER_FLOOR) @ _get_dct_matrix()


def compute_deltas(features: Floats) -> Floats:
    """Return the least-squares slope over five frames of each column of (T, D) `features`."""
    padded = np.pad(features, ((2, 2), (0, 0)), "edge")
    return (padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10


def compute_pitch_spectra(samples: Floats, frame_indices: Ints) -> Floats:
    """Return the (N, 513) power spectra of the N frames at `frame_indices`, with the harmonics."""
    frames = split_frames(samples)[frame_indices]
    windowed = (frames - frames.mean(axis=1, keepdims=True)) * _get_hann_window(FRAME_SAMPLES)
    return _compute_fft_power(windowed, _PITCH_FFT_SIZE)


def estimate_pitch(spectra: Floats) -> Floats:
    """Estimate the pitch in N `spectra` of `compute_pitch_spectra`, after Boersma (1993).

    Returns (N, 2): the logarithm of the pitch in hertz, and the periodicity from 0 to 1.
    """
    window = _get_hann_window(FRAME_SAMPLES)
    frequencies = np.fft.rfftfreq(_PITCH_FFT_SIZE, 1 / SAMPLE_RATE)
    # Flattening the spectrum keeps a strong formant from being detected as the pitch.
    flattened = spectra**0.6 * ((frequencies > 60) & (frequencies < 2000))
    lags = np.arange(_MIN_PERIOD_SAMPLES, _MAX_PERIOD_SAMPLES)
    autocorrelation = np.fft.irfft(flattened)
    taper = np.fft.irfft(_compute_fft_power(window, _PITCH_FFT_SIZE) ** 0.6)
    strengths = autocorrelation[:, lags] / (autocorrelation[:, :1] + 1e-20)
    periods = lags[strengths.argmax(axis=1)]
    period_tapers = np.maximum(taper[periods], taper[0] / 2)
    periodicity = strengths.max(axis=1) * taper[0] / period_tapers
    return np.column_stack([np.log(SAMPLE_RATE / periods), periodicity.clip(0, 1)])


def _compute_fft_power(frames: Floats, fft_size: int) -> Floats:
    # NumPy transforms in single precision and with SIMD, four times as fast, only if it has a
    # scale to apply and no padding to add.
    padded = np.zeros((*frames.shape[:-1], fft_size), np.float32)
    padded[..., : frames.shape[-1]] = frames
    spectra = np.fft.rfft(padded, norm="ortho")
    return fft_size * (spectra.real**2 + spectra.imag**2)


@cache
def _get_hann_window(length: int) -> Floats:
    return np.hanning(length).astype(np.float32)


@cache
def _get_mel_filterbank() -> Floats:
    edges = np.linspace(np.log1p(60 / 700), np.log1p(7600 / 700), MEL_BAND_COUNT + 2)
    mels = np.log1p(np.fft.rfftfreq(_SPECTRUM_FFT_SIZE, 1 / SAMPLE_RATE) / 700)
    distances = np.abs(mels[:, None] - edges[1:-1]) / (edges[1] - edges[0])
    return np.maximum(1 - distances, 0).astype(np.float32)


@cache
def _get_dct_matrix() -> Floats:
    band_centers = np.arange(MEL_BAND_COUNT) + 0.5
    angles = np.outer(band_centers, np.arange(CEPSTRUM_SIZE)) * np.pi / MEL_BAND_COUNT
    return (np.cos(angles) * np.sqrt(2 / MEL_BAND_COUNT)).astype(np.float32)
