import json

import numpy as np
import pytest

from recognition.evaluation.occluders import Occluder, draw_occluder
from tests.faces import get_analyzed_face, render_scene, save_image

LANDMARKS = {"forehead": 10, "eye": 159, "nose": 4, "lips": 13, "chin": 199}


@pytest.mark.parametrize(
    ("occluder", "expected"),
    [
        (Occluder.HEADSCARF, {"forehead"}),
        (Occluder.BEARD, {"chin"}),
        (Occluder.HAND, {"lips", "chin"}),
        (Occluder.THICK_FRAMES, set()),
        (Occluder.SUNGLASSES, {"eye"}),
        (Occluder.MASK, {"nose", "lips", "chin"}),
    ],
)
def test_occluder_covers_only_its_landmarks(occluder, expected):
    image = render_scene(("eileen", 320))
    mesh = get_analyzed_face().mesh
    is_changed = (draw_occluder(image, mesh, occluder) != image).any(axis=2)
    x, y = np.rint(mesh.points[:, :2].T).astype(int)
    assert is_changed.any()
    assert {name for name, index in LANDMARKS.items() if is_changed[y[index], x[index]]} == expected


def test_command_reports_owner_and_strangers_for_each_occluder(run_cli, tmp_path):
    for person in ("eileen", "grace"):
        for index in range(4):
            save_image(
                render_scene((person, 300 + 9 * index, 1.6, index)),
                tmp_path / "people" / person / f"{index}.jpg",
            )
    figures = json.loads(run_cli("evaluate", "occlusion", tmp_path / "people", "--json")[1])
    assert list(figures["occluders"]) == [occluder.value for occluder in Occluder]
    expected = {"strangers_named": 0, "owner_named": 1, "stranger_probes": 4}
    assert figures["occluders"]["headscarf"] == expected
    assert figures["occluders"]["mask"]["owner_named"] == 0
