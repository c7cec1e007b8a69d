import numpy as np
import pytest

from recognition.errors import InputError
from recognition.training import voice as training
from recognition.training.voice import (
    TrainingExample,
    fit_projection,
    fit_voice_model,
    fit_whitening,
)
from recognition.voice.augmentation import simulate_telephone
from recognition.voice.corpus import list_audio_by_speaker
from recognition.voice.model import load_builtin_voice_model, load_voice_model, save_voice_model
from recognition.voice.utterance import Utterance
from tests.voices import make_voice, write_voice


@pytest.mark.parametrize(
    ("file_names", "expected_counts"),
    [
        (
            ["set/19/198/19-198-0001.flac", "set/19/227/19-227-0000.flac", "26-495-0000.ogg"],
            {"19": 2, "26": 1},
        ),
        (["Ada/day/1.wav", "Ada/2.MP3", "Ada/notes.txt", "Bo/1.wav"], {"Ada": 2, "Bo": 1}),
        (["a.wav", "b.wav"], {"a.wav": 1, "b.wav": 1}),
    ],
    ids=["librispeech", "directory per speaker", "file per speaker"],
)
def test_corpus_files_are_grouped_by_speaker(tmp_path, file_names, expected_counts):
    for file_name in file_names:
        (tmp_path / file_name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file_name).touch()
    paths_by_speaker = list_audio_by_speaker(tmp_path)
    assert {speaker: len(paths) for speaker, paths in paths_by_speaker.items()} == expected_counts


def test_projection_suppresses_within_speaker_variation():
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(30), 40)
    points = np.column_stack([rng.normal(size=30)[labels], np.zeros(len(labels))])
    points += rng.normal(size=points.shape) * [0.1, 1]
    projection = fit_projection(points, labels, labels, standardize=True)
    speaker_gain, nuisance_gain = np.linalg.norm(projection.matrix, axis=1)
    assert speaker_gain > 10 * nuisance_gain


def test_whitening_amplifies_directions_rare_in_training():
    rng = np.random.default_rng(0)
    supervectors = rng.normal(size=(2000, 1))
    statistics = supervectors + rng.normal(0, 0.2, (2000, 1))
    whitening = fit_whitening(supervectors, statistics)
    squared_norms = (whitening(supervectors, statistics) ** 2).sum(axis=1)
    assert squared_norms.mean() == pytest.approx(1, abs=0.01)
    typical, outlier = (whitening(np.array([[1], [1]]), np.array([[1], [-1]])) ** 2).sum(axis=1)
    assert typical == pytest.approx(0.5, abs=0.1)
    assert outlier == pytest.approx(50, rel=0.15)


def test_trained_model_identifies_unseen_speakers_from_stored_utterances(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "SPEEDS", (1.0,))
    monkeypatch.setattr(training, "_RANDOM_CONDITIONS", [(True, True)])
    monkeypatch.setattr(training, "CHANNELS", {"telephone": simulate_telephone})
    corpus = tmp_path / "voices"
    for speaker in range(20, 32):
        write_voice(corpus / str(speaker) / "a.wav", speaker, seconds=6)
    (corpus / "20" / "broken.wav").write_bytes(b"RIFF")
    builtin_model = load_builtin_voice_model()

    trained_model = fit_voice_model(corpus)
    assert fit_voice_model(corpus).id == trained_model.id != builtin_model.id
    save_voice_model(trained_model, tmp_path / "voice.npz")
    model = load_voice_model(tmp_path / "voice.npz")
    assert model.id == trained_model.id

    speakers = range(4)
    blobs = [builtin_model.extract_utterance(make_voice(index)).to_bytes() for index in speakers]
    templates = [model.create_template([Utterance.from_bytes(blob)]) for blob in blobs]
    probes = [model.extract_utterance(make_voice(index, take=1)) for index in speakers]
    llrs = np.array([model.compute_llrs(probe, templates) for probe in probes])
    assert list(llrs.argmax(axis=1)) == [0, 1, 2, 3]
    impostor_llrs = llrs[~np.eye(4, dtype=bool)]
    assert np.median(llrs.diagonal()) > 0 > impostor_llrs.max()
    assert llrs.diagonal().min() > impostor_llrs.max() + 2


def test_calibration_uses_held_out_speakers_and_rooms(tmp_path, monkeypatch):
    examples = [
        TrainingExample(
            speaker_index=index,
            speed=1.0,
            segment_index=1,
            shared_condition=condition,
            utterance=None,
        )
        for index in range(12)
        for condition in (None, "telephone", "room 0")
    ]
    fitted_splits = []
    calibration_split = []

    def record_fit(split, progress):
        fitted_splits.append(split)
        return load_builtin_voice_model()

    monkeypatch.setattr(training, "create_examples", lambda *_: examples)
    monkeypatch.setattr(training, "fit_uncalibrated", record_fit)
    monkeypatch.setattr(
        training, "fit_calibration", lambda _, split: calibration_split.extend(split)
    )
    fit_voice_model(tmp_path)

    training_split, final_split = fitted_splits
    training_speakers = {example.speaker_index for example in training_split}
    assert not training_speakers & {example.speaker_index for example in calibration_split}
    training_conditions = {example.shared_condition for example in training_split}
    calibration_conditions = {example.shared_condition for example in calibration_split}
    assert calibration_conditions - training_conditions == {"room 0"}
    assert final_split == examples


def test_training_rejects_directory_without_audio(tmp_path):
    with pytest.raises(InputError, match="not a folder of WAV"):
        fit_voice_model(tmp_path)


def test_training_rejects_too_few_speakers(tmp_path):
    write_voice(tmp_path / "a.wav", speaker=0, seconds=6)
    with pytest.raises(InputError, match=r"needs 12 speakers.*has 1\b"):
        fit_voice_model(tmp_path)
