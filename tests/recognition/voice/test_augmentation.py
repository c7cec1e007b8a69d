import numpy as np
import pytest
from scipy.signal import welch

from recognition.media.audio import SAMPLE_RATE, Sound, resample_audio
from recognition.voice.augmentation import CHANNELS, simulate_mp3, simulate_random_channel

NOISE = Sound(
    np.random.default_rng(0).normal(0, 0.1, 2 * SAMPLE_RATE).astype(np.float32), SAMPLE_RATE
)


def measure_gain_db(sound, frequency_hz):
    """Return the level at `frequency_hz`, relative to that at 1 kHz."""
    _, power = welch(resample_audio(sound.samples, sound.rate), SAMPLE_RATE, nperseg=320)
    return 10 * np.log10(power[frequency_hz // 50] / power[20])


@pytest.mark.parametrize(
    ("channel", "passband_hz", "stopband_hz"),
    [("8 kHz", 3500, 4300), ("11 kHz", 5000, 5800), ("telephone", 3000, 100)],
)
def test_channel_attenuates_only_its_stopband(channel, passband_hz, stopband_hz):
    sound = CHANNELS[channel](NOISE)
    assert sound.seconds == pytest.approx(2)
    assert abs(measure_gain_db(sound, passband_hz)) < 2
    assert measure_gain_db(sound, stopband_hz) < -25


def test_mp3_fidelity_increases_with_bit_rate():
    def measure_correlation(kbps):
        decoded = simulate_mp3(NOISE, kbps).samples
        return np.correlate(decoded[:4000], NOISE.samples[:2000]).max() / decoded.std()

    assert measure_correlation(16) < measure_correlation(24) < measure_correlation(64)


def test_channels_preserve_silence():
    silence = Sound(np.zeros(SAMPLE_RATE, np.float32), SAMPLE_RATE)
    rng = np.random.default_rng(0)
    sounds = [apply_channel(silence) for apply_channel in CHANNELS.values()]
    sounds += [simulate_random_channel(silence, rng) for _ in range(8)]
    assert all(np.abs(sound.samples).max() < 1e-6 for sound in sounds)
