"""`minuteface --demo` without a display."""

from itertools import islice

import click

from app.commands.enroll import capture_guided_faces
from recognition import format_count, format_percent

_FRAME_RATE = 5
_DURATION_SECONDS = 5


def run_console_demo(scene_name: str | None) -> None:
    """Play the scene `scene_name` on a temporary gallery, and print its results."""
    if scene_name == "twins":
        _run_twin_scene()
    else:
        _run_stranger_scene()


def _run_stranger_scene() -> None:
    """Enroll the demo scene's person in a temporary gallery; print the results once per second."""
    from app.sources.demo import DemoScene
    from recognition import Recognizer
    from recognition.sources import iter_valid_frames

    scene = DemoScene(_FRAME_RATE)
    (name,) = scene.person_names
    with Recognizer.temporary() as recognizer:
        click.echo(f"Enrolling {name} in a temporary gallery.")
        faces, cues = capture_guided_faces(recognizer, scene)
        enrollment = recognizer.enroll(name, faces, cues=cues)
        samples_text = format_count(enrollment.added, "sample")
        click.echo(f"Enrolled {name} with {samples_text}. A stranger joins her.")
        scene.invite_stranger()
        frames = islice(iter_valid_frames(scene), _FRAME_RATE * _DURATION_SECONDS)
        for index, frame in enumerate(frames):
            result = recognizer.process(frame.image, frame.seconds)
            if index % _FRAME_RATE == 0:
                sorted_faces = sorted(result.faces, key=lambda face: face.track)
                captions = ", ".join(f"face {face.track}: {face.caption}" for face in sorted_faces)
                click.echo(f"{frame.seconds:5.1f} s  {captions or 'no face'}")


def _run_twin_scene() -> None:
    """Print the answers and the two best probabilities for one frame of each shot."""
    from app.sources.twins import SHOT_SECONDS, SHOTS, TwinScene
    from recognition import Recognizer

    scene = TwinScene()
    with Recognizer.temporary() as recognizer:
        click.echo("Enrolling one photo as two people. Their heights and hours are simulated.")
        scene.prepare_gallery(recognizer)
        for index, shot in enumerate(SHOTS):
            seconds = (index + 0.5) * SHOT_SECONDS
            result = recognizer.identify(scene.render_frame(seconds), scene.get_cues(seconds))
            click.echo(f"{shot.caption}:")
            for face in sorted(result.faces, key=lambda face: face.box.left):
                probabilities = ", ".join(
                    f"{candidate.name} {format_percent(candidate.probability)}"
                    for candidate in face.candidates
                )
                click.echo(f"  {face.name or 'no name'} ({probabilities})")
