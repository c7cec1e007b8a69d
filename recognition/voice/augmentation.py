"""Simulated rooms, speed changes and transmission channels, for training and evaluation."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq
from scipy.signal import butter, sosfilt

from recognition.arrays import Floats
from recognition.media.audio import SAMPLE_RATE, Sound, resample_audio

_IMPULSE_RESPONSE_SECONDS = 0.5
_EQUALIZER_KNOTS_HZ = np.geomspace(60, SAMPLE_RATE / 2, 12)


def simulate_room(sound: Sound, seed: int) -> Sound:
    """Add the reverberation, noise and microphone response that `seed` determines."""
    rng = np.random.default_rng(seed)
    samples = resample_audio(sound.samples, sound.rate)
    impulse_response = _sample_impulse_response(rng)
    fft_size = next_fast_len(len(samples) + len(impulse_response), real=True)
    frequencies = rfftfreq(fft_size, 1 / SAMPLE_RATE).clip(1).astype(np.float32)
    speech = rfft(samples, fft_size) * rfft(impulse_response, fft_size)
    noise_gains = _sample_equalizer(frequencies, 5, rng) * frequencies.clip(80) ** -rng.uniform(
        0, 1
    )
    microphone_gains = _sample_equalizer(frequencies, 3.5, rng) * _sample_bandpass(frequencies, rng)
    noise_level = 10 ** (-rng.uniform(10, 35) / 20)
    noise = noise_gains * rng.standard_normal(2 * len(frequencies), np.float32).view(np.complex64)
    noise *= noise_level * np.linalg.norm(speech) / np.linalg.norm(noise)
    return Sound(irfft((speech + noise) * microphone_gains, fft_size)[: len(samples)], SAMPLE_RATE)


def change_speed(sound: Sound, speed: float) -> Sound:
    """Resample by the factor `speed`. Pitch and formants scale too, as for another speaker."""
    return Sound(resample_audio(sound.samples, sound.rate * speed), SAMPLE_RATE)


def _sample_impulse_response(rng: Generator) -> Floats:
    """Return the direct path, four early reflections and an exponentially decaying tail."""
    times = np.arange(int(_IMPULSE_RESPONSE_SECONDS * SAMPLE_RATE)) / SAMPLE_RATE
    decay = 10 ** (-3 * times / rng.uniform(0.15, 0.7))
    response = rng.standard_normal(len(times)) * decay * (times > 0.005)
    response *= 10 ** (-rng.uniform(-2, 15) / 20) / np.linalg.norm(response)
    response[rng.integers(8, SAMPLE_RATE // 60, 4)] += rng.uniform(-0.35, 0.35, 4)
    response[0] = 1
    return response.astype(np.float32)


def _sample_equalizer(frequencies: Floats, std_db: float, rng: Generator) -> Floats:
    gains = 10 ** (rng.normal(0, std_db, len(_EQUALIZER_KNOTS_HZ)) / 20)
    return np.interp(frequencies, _EQUALIZER_KNOTS_HZ, gains).astype(np.float32)


def _sample_bandpass(frequencies: Floats, rng: Generator) -> Floats:
    low_hz = rng.uniform(40, 300)
    high_hz = rng.uniform(3400, 9000)
    return 1 / np.sqrt((1 + (low_hz / frequencies) ** 4) * (1 + (frequencies / high_hz) ** 16))


_TELEPHONE_RATE = 8000
_TELEPHONE_BAND_HZ = (300, 3400)
# 8-bit mu-law companding, as in telephony.
_MU = 255
_MU_LAW_LEVELS = 127
_MP3_KBPS_RANGE = (8, 160)  # what libsndfile's compression level spans at 16 and 24 kHz
# Training samples its channels from ranges slightly wider than those of common channels.
_SAMPLE_RATE_RANGE = (6000, 14000)
_LOW_CUTOFF_RANGE_HZ = (50, 450)
_FILTER_ORDER_RANGE = (2, 8)
_MP3_KBPS_CHOICES = (16, 24, 32)
_MP3_PROBABILITY = 0.25


def downsample(sound: Sound, rate: int) -> Sound:
    """Resample `sound` to `rate` hertz, which removes all frequencies above `rate` / 2."""
    return Sound(resample_audio(sound.samples, sound.rate * SAMPLE_RATE / rate), rate)


def simulate_telephone(sound: Sound) -> Sound:
    """Filter `sound` to the telephone band, and quantize it with 8-bit mu-law."""
    filtered = _apply_bandpass(downsample(sound, _TELEPHONE_RATE), _TELEPHONE_BAND_HZ, order=4)
    samples = _normalize_peak(filtered.samples)
    levels = np.round(_MU_LAW_LEVELS * np.log1p(_MU * np.abs(samples)) / np.log1p(_MU))
    decoded = np.sign(samples) * np.expm1(levels / _MU_LAW_LEVELS * np.log1p(_MU)) / _MU
    return Sound(decoded.astype(np.float32), _TELEPHONE_RATE)


def simulate_mp3(sound: Sound, kbps: int) -> Sound:
    """Encode `sound` at a constant bit rate of `kbps`, and decode it."""
    import soundfile

    min_kbps, max_kbps = _MP3_KBPS_RANGE
    buffer = io.BytesIO()
    soundfile.write(
        buffer,
        _normalize_peak(resample_audio(sound.samples, sound.rate))
        / 2,  # headroom for codec overshoot
        SAMPLE_RATE,
        format="MP3",
        bitrate_mode="CONSTANT",
        compression_level=(max_kbps - kbps) / (max_kbps - min_kbps),
    )
    buffer.seek(0)
    return Sound(*soundfile.read(buffer, dtype="float32"))


def simulate_random_channel(sound: Sound, rng: Generator) -> Sound:
    """Apply a random codec or band-pass filter, so that training covers more than `CHANNELS`."""
    if rng.random() < _MP3_PROBABILITY:
        return simulate_mp3(sound, int(rng.choice(_MP3_KBPS_CHOICES)))
    rate = int(np.exp(rng.uniform(*np.log(_SAMPLE_RATE_RANGE))))
    low_hz = np.exp(rng.uniform(*np.log(_LOW_CUTOFF_RANGE_HZ)))
    high_hz = rate / 2 * rng.uniform(0.8, 0.99)
    order = int(rng.integers(*_FILTER_ORDER_RANGE))
    return _apply_bandpass(downsample(sound, rate), (low_hz, high_hz), order)


CHANNELS: dict[str, Callable[[Sound], Sound]] = {
    "8 kHz": partial(downsample, rate=8000),
    "11 kHz": partial(downsample, rate=11025),
    "telephone": simulate_telephone,
    "MP3 at 24 kb/s": partial(simulate_mp3, kbps=24),
    "MP3 at 16 kb/s": partial(simulate_mp3, kbps=16),
}


def _apply_bandpass(sound: Sound, band_hz: tuple[float, float], order: int) -> Sound:
    sections = butter(order, band_hz, "bandpass", fs=sound.rate, output="sos")
    return Sound(sosfilt(sections, sound.samples).astype(np.float32), sound.rate)


def _normalize_peak(samples: Floats) -> Floats:
    return samples / (np.abs(samples).max(initial=0) or 1)
