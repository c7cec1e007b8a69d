import json
from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np
import pytest
import soundfile

from recognition.errors import EnrollmentError, InputError, ModelWarning
from recognition.faces.geometry import Mesh
from recognition.faces.lip_activity import is_speaking
from recognition.fusion.evidence import Evidence
from recognition.gallery.identification import identify_frame
from recognition.media.audio import Sound
from recognition.recognizer import Recognizer
from recognition.voice.model import BUILTIN_MODEL_PATH
from tests.faces import get_analyzed_face, load_portrait, render_scene, save_image
from tests.tunes import make_tune
from tests.voices import make_voice, write_voice

SILENCE = Sound(np.zeros(48000, np.float32), 16000)
DISAGREEMENT = "the voice fits Eileen, but the face does not"


def make_takes(speaker, count=3):
    return [make_voice(speaker, take) for take in range(count)]


def make_turns(speakers):
    return [make_voice(speaker, take) for take, speaker in enumerate(speakers)]


def list_skipped_sources(enrollment):
    return [skipped.source for skipped in enrollment.skipped]


@pytest.fixture
def enrolled_recognizer(recognizer):
    """Eileen is enrolled with her face and the voice of speaker 1."""
    recognizer.enroll("Eileen", [render_scene(("eileen", 320)), *make_takes(1)])
    return recognizer


def test_person_can_be_enrolled_by_voice_alone(recognizer, data_directory):
    assert recognizer.enroll("Ada", make_takes(1)).added == 3
    with Recognizer(data_directory) as restarted:
        sounds = (make_voice(1, 9), make_voice(2, 9), SILENCE)
        decisions = [restarted.identify_voice(sound) for sound in sounds]
        assert [(decision.status, decision.name) for decision in decisions] == [
            ("known", "Ada"),
            ("unknown", None),
            ("unclear", None),
        ]
        assert restarted.identify(load_portrait("grace")).faces[0].candidates == ()
    assert recognizer.undo() == "enrollment of Ada"
    assert recognizer.people() == []


def test_enrolling_silence_raises(recognizer):
    with pytest.raises(EnrollmentError, match="silent"):
        recognizer.enroll("Ada", SILENCE)


def test_tune_is_neither_enrolled_nor_named(enrolled_recognizer):
    enrollment = enrolled_recognizer.enroll("Grace", [load_portrait("grace"), make_tune(1000)])
    assert (enrollment.face_count, enrollment.utterance_count) == (1, 0)
    assert enrollment.skipped[0].reason.startswith("no speech")
    assert enrolled_recognizer.identify_voice(make_tune(1001)).reason == "no speech"


@pytest.mark.parametrize("sound", [SILENCE.samples, (SILENCE.samples, 16000), None])
def test_samples_without_rate_are_refused(recognizer, sound):
    with pytest.raises(InputError, match=r"Sound\(samples, rate\)"):
        recognizer.identify_voice(sound)


def test_enrolling_samples_without_rate_is_refused(recognizer):
    with pytest.raises(InputError, match=r"Sound\(samples, rate\)"):
        recognizer.enroll("Ada", SILENCE.samples)


def test_real_speech_scores_the_same_with_inverted_channel(recognizer, research_data):
    directory = research_data / "cases" / "inverted-stereo"
    recognizer.enroll("Bo", directory / "enroll")
    channels, rate = soundfile.read(directory / "inverted.flac")
    (expected,) = recognizer.identify_voice(Sound(channels[:, 0], rate)).candidates
    (candidate,) = recognizer.identify_voice(directory / "inverted.flac").candidates
    assert candidate.score == pytest.approx(expected.score, abs=0.01)
    assert candidate.probability > 0.8


def test_enrollment_skips_outlier_voice(recognizer):
    enrollment = recognizer.enroll("Ada", [*make_takes(1, count=4), make_voice(2)])
    assert list_skipped_sources(enrollment) == ["recording 5"]


def test_enrollment_keeps_only_majority_speaker(recognizer):
    enrollment = recognizer.enroll("Ada", make_turns([1, 2, 1, 2, 1]))
    assert sorted(list_skipped_sources(enrollment)) == ["recording 2", "recording 4"]
    assert not recognizer.enroll("Ada", make_voice(1, 8)).doubtful
    assert recognizer.enroll("Ada", make_voice(2, 8)).doubtful


def test_tie_between_speakers_raises_and_lists_choices(recognizer):
    with pytest.raises(EnrollmentError, match=r"1: recording 1, recording 3; 2: rec.*Choose one"):
        recognizer.enroll("Ada", make_turns([1, 2, 1, 2]))
    assert recognizer.people() == []


def test_stored_voice_takes_precedence_over_majority_speaker(enrolled_recognizer):
    enrollment = enrolled_recognizer.enroll("Eileen", [make_voice(1, 5), *make_takes(2)])
    assert list_skipped_sources(enrollment) == ["recording 2", "recording 3", "recording 4"]
    assert enrollment.utterance_count == 1
    assert enrollment.doubtful is False


def test_adding_voice_of_other_enrolled_person_raises(enrolled_recognizer):
    enrolled_recognizer.enroll("Grace", load_portrait("grace"))
    with pytest.raises(EnrollmentError, match="sounds like Eileen"):
        enrolled_recognizer.enroll("Grace", make_voice(1, 9))


@pytest.mark.parametrize("is_enrolled", [False, True])
def test_audio_paired_with_skipped_photo_is_skipped(recognizer, tmp_path, is_enrolled):
    if is_enrolled:
        recognizer.enroll("Eileen", load_portrait("eileen"))
        recognizer.enroll("Grace", load_portrait("grace"))
    for index, person in enumerate(["eileen"] * 3 + ["grace"]):
        save_image(render_scene((person, 320, 1.2, 5 * index)), tmp_path / "in" / f"{index}.png")
    write_voice(tmp_path / "in" / "3.wav", 2)
    enrollment = recognizer.enroll("Eileen", tmp_path / "in")
    assert enrollment.utterance_count == 0
    assert [source[-5:] for source in list_skipped_sources(enrollment)] == ["3.png", "3.wav"]


def test_enrollment_separates_similar_real_speakers(recognizer, research_data):
    first_paths = sorted((research_data / "speech/speakers/1688").iterdir())
    second_paths = sorted((research_data / "speech/speakers/1998").iterdir())
    with pytest.raises(EnrollmentError, match="several voices"):
        recognizer.enroll("Ada", first_paths[:3] + second_paths[:3])
    enrollment = recognizer.enroll("Ada", first_paths[:5] + second_paths[:1])
    assert enrollment.utterance_count == 5
    assert list_skipped_sources(enrollment) == [str(second_paths[0])]


def test_format_1_voice_model_falls_back_to_built_in_model(enrolled_recognizer, data_directory):
    with np.load(BUILTIN_MODEL_PATH) as archive:
        arrays = {name: archive[name] for name in archive if not name.startswith("trace")}
    np.savez(data_directory / "voice.npz", **arrays | {"format": 1, "calibration": [1.0, -99.0]})
    with Recognizer(data_directory) as restarted:
        with pytest.warns(ModelWarning, match=r"voice.npz has format 1.*train --speech"):
            assert restarted.identify_voice(make_voice(1, 9)).name == "Eileen"
        assert restarted.identify_voice(make_voice(2, 9)).name is None


def test_deletion_erases_voice_features_from_gallery_file(enrolled_recognizer, data_directory):
    voice_id = enrolled_recognizer.people()[0].voices[0].id
    features = enrolled_recognizer.store.read_voice(voice_id)[40:80]
    assert features in (data_directory / "gallery.sqlite").read_bytes()
    enrolled_recognizer.delete("Eileen")
    assert features not in (data_directory / "gallery.sqlite").read_bytes()


def test_photo_and_audio_with_same_stem_are_fused(enrolled_recognizer, run_cli, tmp_path):
    image = render_scene(("eileen", 300))
    save_image(image, tmp_path / "in" / "a.png")
    write_voice(tmp_path / "in" / "a.flac", 1, 7, rate=44100)
    write_voice(tmp_path / "in" / "b.wav", 2)
    exit_code, stdout, _ = run_cli("identify", "--json", tmp_path / "in")
    paired, unpaired = map(json.loads, stdout.splitlines())
    assert exit_code == 0
    assert "faces" not in unpaired
    assert unpaired["voice"]["status"] == "unknown"

    face_score = paired["faces"][0]["candidates"][0]["score"]
    voice_score = paired["voice"]["candidates"][0]["score"]
    fused_score = paired["fused"]["candidates"][0]["score"]
    log_prior = np.log(1 / 2)  # included in each score
    assert paired["fused"]["name"] == "Eileen"
    assert fused_score == pytest.approx(face_score + voice_score - log_prior)
    face = enrolled_recognizer.identify(image).faces[0]
    assert face.candidates[0].score == pytest.approx(face_score)


def test_voice_names_unclear_face_only_if_it_is_speaking(enrolled_recognizer):
    blurred_image = cv2.GaussianBlur(render_scene(("eileen", 320)), (0, 0), 5)
    (face,) = enrolled_recognizer.identify(blurred_image).faces
    assert face.status == "unclear"
    assert enrolled_recognizer.fuse(face, make_voice(1, 9)).status == "unclear"
    speaking_face = replace(face, is_speaking=True)
    fused = enrolled_recognizer.fuse(speaking_face, make_voice(1, 9))
    assert fused.name == "Eileen"
    assert "face" not in fused.candidates[0].contributions
    assert enrolled_recognizer.fuse(speaking_face, SILENCE).status == "unclear"


@pytest.mark.parametrize("case", ["dark", "upside down", "no face", "enrolled by voice alone"])
def test_paired_audio_alone_gives_no_fused_name(recognizer, run_cli, tmp_path, case):
    portraits = [] if case == "enrolled by voice alone" else [load_portrait("eileen")]
    recognizer.enroll("Eileen", [*portraits, *make_takes(1)])
    image = render_scene(("grace", 300))
    image_by_case = {"dark": image // 16, "upside down": image[::-1], "no face": image * 0}
    save_image(image_by_case.get(case, image), tmp_path / "in" / "a.png")
    write_voice(tmp_path / "in" / "a.wav", 1, 7)
    result = json.loads(run_cli("identify", "--json", tmp_path / "in")[1])
    assert result["voice"]["name"] == "Eileen"
    assert result["fused"]["name"] is None


def test_two_speakers_in_one_sound_are_not_identified_as_third(recognizer):
    for speaker in range(4):
        recognizer.enroll(f"Speaker {speaker}", make_takes(speaker))
    for pair in combinations(range(4), 2):
        samples = np.concatenate([make_voice(speaker, 9).samples for speaker in pair])
        allowed_names = (None, *(f"Speaker {speaker}" for speaker in pair))
        assert recognizer.identify_voice(Sound(samples, 16000)).name in allowed_names


def make_open_mouth_face(person, opening):
    face = get_analyzed_face(person)
    points = face.mesh.points.copy()
    points[14, 1] += opening * face.mesh.size
    return replace(face, mesh=Mesh(points))


def simulate_conversation(recognizer, opening_by_person, seconds):
    """Stream faces whose mouth openings are functions of time, with Eileen's voice at 2 s.

    Return the results for the last frame.
    """
    stream = recognizer.get_stream()
    for frame_index in range(round(10 * seconds)):
        faces = []
        for track, (person, compute_opening) in enumerate(opening_by_person.items()):
            recent_faces = [
                make_open_mouth_face(person, compute_opening(index / 10))
                for index in range(max(frame_index - 20, 0), frame_index + 1)
            ]
            openings = [face.mesh.mouth_opening for face in recent_faces]
            faces.append(replace(recent_faces[-1], track=track, is_speaking=is_speaking(openings)))
        if frame_index == 20:
            recognizer.listen(make_voice(1, 9))
        results = stream.identify_faces(faces, frame_index / 10, recognizer.get_gallery())
    return results


def simulate_speech(seconds):
    return 0.03 + 0.03 * np.sin(15 * seconds)


def simulate_smile(seconds):
    return 0.03 * seconds


@pytest.mark.parametrize(
    ("opening_by_person", "seconds", "expected"),
    [
        ({"eileen": simulate_speech, "grace": simulate_smile}, 2.5, [True, False]),
        ({"eileen": simulate_speech, "grace": simulate_speech}, 2.5, [False, False]),
        ({"eileen": simulate_smile}, 2.5, [False]),
        ({"eileen": simulate_speech}, 4.5, [False]),
    ],
)
def test_recent_voice_is_attributed_to_only_speaking_face(
    enrolled_recognizer, opening_by_person, seconds, expected
):
    faces = simulate_conversation(enrolled_recognizer, opening_by_person, seconds)
    assert ["voice" in face.candidates[0].contributions for face in faces] == expected


def test_off_camera_voice_does_not_name_speaking_impostor(enrolled_recognizer):
    (face,) = simulate_conversation(enrolled_recognizer, {"grace": simulate_speech}, 2.5)
    assert face.candidates[0].contributions["voice"] > 2
    assert face.name is None
    assert face.disagreement == DISAGREEMENT


def test_impostor_photo_paired_with_enrolled_voice_is_unknown(
    enrolled_recognizer, run_cli, tmp_path
):
    save_image(render_scene(("grace", 300)), tmp_path / "in" / "a.png")
    write_voice(tmp_path / "in" / "a.wav", 1, 7)
    enrolled_recognizer.configure(weights={"voice": 2.0, "face": 0.5})
    result = json.loads(run_cli("identify", "--json", tmp_path / "in")[1])
    assert result["voice"]["name"] == "Eileen"
    assert "disagreement" not in result["voice"]
    assert result["fused"]["candidates"][0]["probability"] > 0.95  # the score alone would name her
    assert result["fused"]["status"] == "unknown"
    assert result["fused"]["name"] is None
    assert result["fused"]["disagreement"] == DISAGREEMENT
    assert f"fused unknown ({DISAGREEMENT})" in run_cli("identify", tmp_path / "in")[1]


@pytest.mark.parametrize(
    ("face_score", "voice_score", "expected_name", "expects_disagreement"),
    [(-0.5, 30, None, True), (0.5, 4, "Eileen", False), (-5, -5, None, False)],
)
def test_voice_supports_only_matching_face(
    enrolled_recognizer, face_score, voice_score, expected_name, expects_disagreement
):
    (person,) = enrolled_recognizer.people()
    evidence = Evidence({person.id: face_score}, voice_scores={person.id: voice_score})
    gallery = enrolled_recognizer.get_gallery()
    (result,) = identify_frame([get_analyzed_face("eileen")], [evidence], gallery)
    assert result.name == expected_name
    assert bool(result.disagreement) == expects_disagreement


def test_speaking_impostor_is_not_identified_as_person_enrolled_by_voice_alone(recognizer):
    recognizer.enroll("Ada", make_takes(1))
    (face,) = simulate_conversation(recognizer, {"grace": simulate_speech}, 2.5)
    assert face.status == "unknown"


def test_speaking_is_detected_only_in_real_talking_videos(research_data, recognizer):
    def is_speaking_at_end(video_path):
        return [result.faces[0].is_speaking for result in recognizer.watch(video_path)][-1]

    talking_paths = sorted((research_data / "video" / "talking").glob("*.mp4"))[:3]
    assert all(map(is_speaking_at_end, talking_paths))
    assert not is_speaking_at_end(research_data / "video" / "head-pose-face-detection-male.mp4")
