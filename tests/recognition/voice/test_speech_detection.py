import numpy as np
import pytest

from recognition.media.audio import SAMPLE_RATE, Sound, read_audio
from recognition.voice.augmentation import simulate_room
from recognition.voice.speech_detection import detect_speech
from recognition.voice.utterance import MAX_FRAME_COUNT
from tests.tunes import make_tune
from tests.voices import make_voice

TIMES = np.arange(4 * SAMPLE_RATE) / SAMPLE_RATE
WHITE_NOISE = np.random.default_rng(0).normal(0, 0.1, len(TIMES))
PINK_SPECTRUM = np.fft.rfft(WHITE_NOISE) / np.sqrt(np.arange(len(TIMES) // 2 + 1) + 1)
MELODY_PHASE = 2 * np.pi * np.cumsum(220 * 2 ** (np.floor(TIMES * 3) * 5 % 12 / 12)) / SAMPLE_RATE
MELODY_ENVELOPE = np.exp(-3 * (TIMES * 3 % 1))
NON_SPEECH_SIGNALS = {
    "white": WHITE_NOISE,
    "pink": 30 * np.fft.irfft(PINK_SPECTRUM),
    "hum": sum(np.sin(2 * np.pi * 60 * k * TIMES) / k for k in range(1, 20)),
    "tone": np.sin(2 * np.pi * 440 * TIMES),
    "buzzer": TIMES * 120 % 1 - 0.5,
    "sweep": np.sin(2 * np.pi * (100 * TIMES + 200 * TIMES**2)),
    "melody": sum(np.sin(k * MELODY_PHASE) / k for k in range(1, 12)) * MELODY_ENVELOPE,
    "clicks": (np.arange(len(TIMES)) % 4000 == 0) * 1.0,
}


@pytest.mark.parametrize("name", NON_SPEECH_SIGNALS)
def test_continuous_or_gated_non_speech_is_rejected(name):
    signal = NON_SPEECH_SIGNALS[name]
    gated = Sound(signal * (TIMES * 2 % 1 < 0.6) + WHITE_NOISE / 100, SAMPLE_RATE)
    for sound in (Sound(signal, SAMPLE_RATE), gated, simulate_room(gated, seed=1)):
        assert detect_speech(sound).quality_issue == "no speech"


@pytest.mark.parametrize(
    "samples", [[], [0.3], np.zeros(SAMPLE_RATE), np.full(SAMPLE_RATE, 0.5), WHITE_NOISE / 1e4]
)
def test_empty_constant_or_faint_signal_is_silent(samples):
    assert (
        detect_speech(Sound(np.array(samples, np.float32), SAMPLE_RATE)).quality_issue == "silent"
    )


@pytest.mark.parametrize("first_seed", [1000, 1020])
def test_synthetic_tunes_are_not_speech(first_seed):
    seeds = range(first_seed, first_seed + 20)
    tunes = {seed: make_tune(seed, seconds=4) for seed in seeds}
    assert [seed for seed, tune in tunes.items() if not detect_speech(tune).quality_issue] == []


def test_looped_vocal_sample_is_not_speech():
    loop = make_voice(0, seconds=1).samples
    assert detect_speech(Sound(np.tile(loop, 5), SAMPLE_RATE)).quality_issue == "no speech"


def test_speech_over_quiet_music_is_speech():
    for seed in range(5):
        speech = make_voice(seed).samples
        music = make_tune(seed, seconds=4).samples
        mixture = speech + music * speech.std() / music.std() / 8
        assert detect_speech(Sound(mixture, SAMPLE_RATE)).quality_issue is None


def test_real_speech_in_any_container_is_speech(research_data):
    paths = list((research_data / "cases" / "sounds").iterdir())
    assert [detect_speech(read_audio(path)).quality_issue for path in paths] == [None] * 5


def test_speech_below_minimum_duration_is_too_short():
    assert detect_speech(make_voice(0, seconds=0.7)).quality_issue == "too little speech"


def test_speech_duration_excludes_pauses():
    speech = make_voice(0).samples
    pause = np.tile(WHITE_NOISE / 300, 8)
    unpadded = detect_speech(Sound(speech, SAMPLE_RATE))
    padded = detect_speech(Sound(np.concatenate([pause, speech, pause]), SAMPLE_RATE))
    assert padded.quality_issue is None
    assert 2.5 < unpadded.seconds < 3.5
    assert padded.seconds == pytest.approx(unpadded.seconds, rel=0.15)


def test_long_utterance_is_subsampled_and_reports_full_duration():
    utterance = detect_speech(Sound(np.tile(make_voice(0).samples, 15), SAMPLE_RATE))
    assert utterance.seconds > 40
    assert len(utterance.frames) == MAX_FRAME_COUNT
    assert len(utterance.to_bytes()) < 140_000
