import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recognition.media.audio import SAMPLE_RATE
from recognition.voice.features import (
    VOICING_THRESHOLD,
    compute_cepstra,
    compute_deltas,
    compute_mel_powers,
    compute_pitch_spectra,
    compute_power_spectra,
    estimate_pitch,
)

TIMES = np.arange(2000) / SAMPLE_RATE
WHITE_NOISE = np.random.default_rng(0).normal(0, 0.1, len(TIMES))


@given(st.floats(75, 400))
def test_pitch_of_sawtooth_is_its_fundamental(frequency_hz):
    samples = sum(np.sin(2 * np.pi * frequency_hz * k * TIMES) / k for k in range(1, 16))
    log_pitch, periodicity = estimate_pitch(compute_pitch_spectra(samples, np.arange(5))).T
    assert np.exp(log_pitch) == pytest.approx(frequency_hz, rel=0.02)
    assert (periodicity > VOICING_THRESHOLD).all()


@given(st.floats(-5, 5))
def test_deltas_of_ramp_equal_its_slope(slope):
    assert compute_deltas(slope * np.arange(9.0)[:, None])[2:-2] == pytest.approx(slope)


@given(st.floats(1e-3, 1e3))
def test_cepstra_are_invariant_to_gain(gain):
    mel_powers = compute_mel_powers(compute_power_spectra(WHITE_NOISE))
    expected = compute_cepstra(mel_powers)
    assert compute_cepstra(gain * mel_powers) == pytest.approx(expected, abs=1e-4)
