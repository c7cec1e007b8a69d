import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from recognition.errors import InputError, ModelPackError
from recognition.media.audio import SAMPLE_RATE, Sound, read_audio
from recognition.voice.augmentation import CHANNELS, simulate_room
from recognition.voice.model import (
    BUILTIN_MODEL_PATH,
    load_builtin_voice_model,
    load_voice_model,
    save_voice_model,
)
from recognition.voice.utterance import Utterance
from tests.voices import make_voice

ACCEPT_LLR = np.log(0.95 / 0.05) + np.log(2)  # with one person enrolled
SPEAKERS = range(6)


def create_template(model, *sounds):
    return model.create_template([model.extract_utterance(sound) for sound in sounds])


def score_sound(model, sound, templates):
    return model.compute_llrs(model.extract_utterance(sound), templates)


def create_three_take_templates(model, apply_channel=lambda sound: sound):
    return [
        create_template(model, *(apply_channel(make_voice(speaker, take)) for take in range(3)))
        for speaker in SPEAKERS
    ]


@pytest.fixture(scope="module")
def model():
    return load_builtin_voice_model()


@pytest.fixture(scope="module")
def templates(model):
    return [create_template(model, make_voice(speaker)) for speaker in SPEAKERS]


@pytest.fixture(scope="module")
def three_take_templates(model):
    return create_three_take_templates(model)


@pytest.mark.parametrize("speaker", SPEAKERS)
def test_only_genuine_speaker_is_accepted(model, three_take_templates, speaker):
    llrs = score_sound(model, make_voice(speaker, take=9), three_take_templates)
    assert llrs[speaker] > ACCEPT_LLR
    assert np.delete(llrs, speaker).max() < 0


@pytest.mark.parametrize("channel", CHANNELS)
def test_only_genuine_speaker_is_accepted_in_shared_channel(model, channel):
    apply_channel = CHANNELS[channel]
    templates = create_three_take_templates(model, apply_channel)
    probes = [apply_channel(make_voice(speaker, take=9)) for speaker in SPEAKERS]
    llrs = np.array([score_sound(model, probe, templates) for probe in probes])
    assert ((llrs > 0) == np.eye(len(SPEAKERS))).all()
    assert (llrs >= ACCEPT_LLR).sum() >= len(SPEAKERS) - 1


def test_llrs_are_invariant_to_sample_rate_and_gain(model, templates):
    expected = score_sound(model, make_voice(1, take=1), templates)
    quiet = Sound(make_voice(1, take=1, rate=44100).samples / 50, 44100)
    assert score_sound(model, quiet, templates) == pytest.approx(expected, abs=0.7)


def test_genuine_speaker_ranks_first_in_unseen_room(model, templates):
    for speaker in SPEAKERS:
        probe = simulate_room(make_voice(speaker, take=1), seed=5000 + speaker)
        assert score_sound(model, probe, templates).argmax() == speaker


def test_quality_issue_makes_llrs_negative_and_preserves_ranking(model, templates):
    empty = Sound(np.zeros(0), SAMPLE_RATE)
    noise = Sound(np.random.default_rng(0).normal(0, 0.1, SAMPLE_RATE), SAMPLE_RATE)
    too_short = make_voice(2, seconds=0.75)
    for sound in (empty, noise, too_short):
        llrs = score_sound(model, sound, templates)
        assert np.isfinite(llrs).all()
        assert llrs.max() < 0
        assert len(set(llrs)) == len(templates)
    assert score_sound(model, too_short, templates).argmax() == 2


@pytest.mark.parametrize(("llr", "expected"), [(-4, -4), (0, 0), (2, 1), (5.14, 3.64), (12, 10.5)])
def test_margin_lowers_only_positive_llrs(model, templates, llr, expected):
    constant_model = replace(model, calibration=lambda scores: np.full_like(scores, llr))
    assert score_sound(constant_model, make_voice(0), templates) == pytest.approx(expected)


def test_no_templates_give_no_llrs(model):
    assert score_sound(model, make_voice(0), []).shape == (0,)


def test_repeating_speech_does_not_increase_llr(model):
    def score_repeated(repeat_count):
        reference, probe = (
            Sound(np.tile(make_voice(0, take).samples, repeat_count), SAMPLE_RATE)
            for take in (0, 1)
        )
        return score_sound(model, probe, [create_template(model, reference)])[0]

    assert ACCEPT_LLR < score_repeated(5) < score_repeated(1)


@pytest.mark.parametrize("seconds", [0, 0.5, 4])
def test_utterance_round_trip_preserves_llrs(model, templates, seconds):
    samples = make_voice(0, take=1).samples[: int(seconds * SAMPLE_RATE)]
    original = model.extract_utterance(Sound(samples, SAMPLE_RATE))
    restored = Utterance.from_bytes(original.to_bytes())
    assert restored.quality_issue == original.quality_issue
    assert restored.seconds == original.seconds
    np.testing.assert_array_equal(
        model.compute_llrs(restored, templates), model.compute_llrs(original, templates)
    )


def test_model_round_trip_preserves_id(model, tmp_path):
    save_voice_model(model, tmp_path / "new" / "voice.npz")
    assert load_voice_model(tmp_path / "new" / "voice.npz").id == model.id


def test_save_rejects_unwritable_path(model, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be written"):
        save_voice_model(model, tmp_path / "file" / "voice.npz")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"format": 3}, "newer"),
        ({"cohort": np.ones((3, 3))}, "could not be loaded"),
        ({"calibration": [np.nan, 0]}, "could not be loaded"),
    ],
)
def test_load_rejects_invalid_arrays(tmp_path, overrides, message):
    with np.load(BUILTIN_MODEL_PATH) as archive:
        np.savez(tmp_path / "voice.npz", **{**archive, **overrides})
    with pytest.raises(ModelPackError, match=message):
        load_voice_model(tmp_path / "voice.npz")


def test_load_rejects_missing_file(tmp_path):
    with pytest.raises(ModelPackError, match="missing"):
        load_voice_model(tmp_path / "voice.npz")


def test_load_rejects_truncated_file(tmp_path):
    (tmp_path / "voice.npz").write_bytes(BUILTIN_MODEL_PATH.read_bytes()[:100_000])
    with pytest.raises(ModelPackError, match="damaged"):
        load_voice_model(tmp_path / "voice.npz")


@pytest.fixture(scope="module")
def format_1_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("format_1") / "voice.npz"
    with np.load(BUILTIN_MODEL_PATH) as archive:
        arrays = {key: archive[key] for key in archive if not key.startswith("trace")}
    np.savez(path, **{**arrays, "format": 1})
    return load_voice_model(path)


def test_format_1_model_accepts_only_genuine_speaker(format_1_model):
    templates = [create_template(format_1_model, make_voice(speaker)) for speaker in SPEAKERS]
    llrs = score_sound(format_1_model, make_voice(2, take=1), templates)
    assert list(np.flatnonzero(llrs >= ACCEPT_LLR)) == [2]


def test_format_1_model_round_trip_preserves_id(format_1_model, tmp_path):
    save_voice_model(format_1_model, tmp_path / "voice.npz")
    assert load_voice_model(tmp_path / "voice.npz").id == format_1_model.id


def test_model_module_imports_no_heavy_library():
    code = "import sys, recognition.voice.model; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "sklearn", "cv2", "soundfile", "sounddevice"} & set(modules)


def test_real_impostors_at_same_microphone_are_rejected(model, research_data):
    paths = (research_data / "video" / "talking").glob("*.wav")
    utterances = [model.extract_utterance(read_audio(path)) for path in paths]
    assert [utterance.quality_issue for utterance in utterances] == [None] * 10
    templates = [model.create_template([utterance]) for utterance in utterances]
    llrs = np.array([model.compute_llrs(utterance, templates) for utterance in utterances])
    assert ((llrs >= ACCEPT_LLR) == np.eye(10)).all()


def test_real_impostor_at_8_khz_is_rejected(research_data, recognizer):
    directory = research_data / "cases" / "narrowband-voice"
    assert recognizer.enroll("Ada", directory / "ada").added == 3
    assert recognizer.identify_voice(directory / "stranger.wav").status == "unknown"
