import pytest

from recognition.errors import InputError
from recognition.evaluation import voice
from recognition.evaluation.voice import evaluate_voice
from tests.recognition.evaluation.outputs import (
    compute_accept_rates,
    evaluate_json,
    evaluate_with_outputs,
)
from tests.voices import write_voice

SPEAKERS = (3, 7, 4, 6)  # in the directories 0 to 3
_utterances_by_input = {}


@pytest.fixture(autouse=True)
def cache_utterances(monkeypatch):
    """Simulate the rooms and codecs once for each distinct file, rather than in every test."""
    extract_all_conditions = voice._extract_all_conditions

    def extract_cached(model, path, room_seed):
        key = (hash(path.read_bytes()), room_seed)
        if key not in _utterances_by_input:
            _utterances_by_input[key] = extract_all_conditions(model, path, room_seed)
        return _utterances_by_input[key]

    monkeypatch.setattr(voice, "_extract_all_conditions", extract_cached)


@pytest.fixture
def corpus(tmp_path):
    for index, speaker in enumerate(SPEAKERS):
        for take in range(4):
            path = tmp_path / "speakers" / str(index) / f"{take}.wav"
            write_voice(path, speaker, take, seconds=3)
    return tmp_path / "speakers"


def test_distinct_speakers_have_no_errors(corpus):
    result = evaluate_voice(corpus)
    assert (result.metrics["speakers"], result.metrics["utterances"]) == (4, 16)
    assert result.tables["probes"]["as recorded"] == {
        "eer": 0,
        "one_enrolled_known_named": 1,
        "one_enrolled_strangers_named": 0,
        "half_enrolled_known_named": 1,
        "half_enrolled_strangers_named": 0,
    }
    telephone = result.tables["both_sides_through"]["telephone"]
    assert (telephone["eer"], telephone["one_enrolled_strangers_named"]) == (0, 0)


def test_unreadable_and_mislabeled_probes_count_as_errors(corpus):
    (corpus / "0" / "3.wav").write_bytes(b"")
    write_voice(corpus / "1" / "3.wav", SPEAKERS[2], take=9)
    result = evaluate_voice(corpus)
    row = result.tables["probes"]["as recorded"]
    assert result.metrics["unclear"] == 1
    assert row["one_enrolled_known_named"] == row["half_enrolled_known_named"] == 0.5
    assert row["one_enrolled_strangers_named"] == pytest.approx(1 / 12)
    assert row["half_enrolled_strangers_named"] == 0.25


def test_probe_rows_and_plots_match_metrics(run_cli, corpus, tmp_path):
    write_voice(corpus / "1" / "3.wav", SPEAKERS[2], take=9)
    metrics, rows, plots = evaluate_with_outputs(run_cli, tmp_path, "voice", corpus)
    for table in ("probes", "both_sides_through"):
        for method, row in metrics[table].items():
            for split in ("one_enrolled", "half_enrolled"):
                expected_rates = row[f"{split}_known_named"], row[f"{split}_strangers_named"]
                assert (
                    compute_accept_rates(rows, table=f"{table}, {split}", method=method)
                    == expected_rates
                )
    assert {"Table: probes", "ROC: probes, one enrolled", "Scores: as recorded"} <= {*plots}
    assert metrics["probes"]["as recorded"]["one_enrolled_known_named"] == 0.75


# At a threshold of 0, the minimum evidence from the voice cue itself still applies.
@pytest.mark.parametrize(("threshold", "voice_weight"), [(1, 0.5), (0, 0)])
def test_threshold_and_weight_options_change_decisions(run_cli, corpus, threshold, voice_weight):
    options = ("--threshold", threshold, "--weight", "voice", voice_weight)
    row = evaluate_json(run_cli, "voice", corpus, *options)["probes"]["as recorded"]
    assert row["one_enrolled_known_named"] == row["half_enrolled_known_named"] == 0


def test_single_speaker_is_rejected(corpus):
    with pytest.raises(InputError, match="at least two speakers"):
        evaluate_voice(corpus / "0")


def test_real_speakers_meet_accuracy_floors(research_data):
    result = evaluate_voice(research_data / "speech" / "speakers")
    assert result.metrics["eer"] <= 0.02
    assert result.tables["probes"]["as recorded"]["one_enrolled_known_named"] >= 0.4
    shared_rows = result.tables["both_sides_through"]
    assert {"8 kHz", "11 kHz", "telephone", "MP3 at 24 kb/s", "room 1"} <= shared_rows.keys()
    assert all(row["one_enrolled_known_named"] >= 0.15 for row in shared_rows.values())
    for row in [*result.tables["probes"].values(), *shared_rows.values()]:
        assert row["one_enrolled_strangers_named"] <= 0.002
        assert row["half_enrolled_strangers_named"] <= 0.005
