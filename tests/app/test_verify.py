from click.testing import CliRunner

from app.cli import cli
from app.sources.demo import DemoScene
from tests.faces import render_scene, save_video


def run_verify(*arguments):
    return CliRunner().invoke(cli, ["verify", *map(str, arguments)])


def write_jittered_still(person, path):
    frames = [render_scene((person, 320 + index % 3, 1.2, index % 4)) for index in range(14)]
    return save_video(frames, path)


def test_verify_rejects_jittered_still_and_writes_no_snapshot_by_default(recognizer, tmp_path):
    recognizer.enroll("Ada", render_scene(("eileen", 320)))
    result = run_verify("Ada", "--source", write_jittered_still("eileen", tmp_path / "clip.avi"))
    assert result.exit_code == 1
    assert "like a photo" in result.stdout
    assert not list(tmp_path.rglob("*.jpg"))


def test_verify_rejects_impostor_and_writes_requested_snapshot(recognizer, tmp_path):
    recognizer.enroll("Ada", render_scene(("eileen", 320)))
    video_path = write_jittered_still("grace", tmp_path / "clip.avi")
    snapshot_path = tmp_path / "snapshot.jpg"
    result = run_verify("Ada", "--source", video_path, "--snapshot", snapshot_path)
    assert result.exit_code == 1
    assert "not recognized as Ada" in result.stdout
    assert snapshot_path.exists()


def test_verify_accepts_turning_head_without_snapshot(recognizer, research_data, tmp_path):
    video_path = research_data / "video" / "head-pose-face-detection-female.mp4"
    snapshot_path = tmp_path / "snapshot.png"
    recognizer.enroll("Ada", video_path)
    result = run_verify("Ada", "--source", video_path, "--snapshot", snapshot_path)
    assert result.exit_code == 0
    assert result.stdout.startswith("Verified: Ada was recognized")
    assert not snapshot_path.exists()


def test_enroll_without_paths_runs_guide(recognizer, monkeypatch):
    monkeypatch.setattr("app.sources.capture.create_source", lambda *_: DemoScene(rate=2))
    result = CliRunner().invoke(cli, ["enroll", "Ada"])
    assert result.exit_code == 0
    assert result.stderr.splitlines()[:2] == [
        "Look straight at the camera",
        "Turn a little to your left",
    ]
    assert recognizer.identify(render_scene(("eileen", 320))).faces[0].name == "Ada"
