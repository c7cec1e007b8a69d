"""Hypothetical changes to a face's image: paint, dim light, blur and distance."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from recognition.analysis import compute_embeddings, create_face
from recognition.arrays import Image
from recognition.engines.model_pack import ModelPack
from recognition.faces.alignment import FaceCrop
from recognition.faces.quality import measure_quality
from recognition.inspection.what_if import WhatIf
from recognition.results import FaceResult

PAINT_COLOR = (96, 96, 96)


def degrade_faces(
    faces: Sequence[FaceResult], what_if: WhatIf, model_pack: ModelPack
) -> list[FaceResult]:
    """Return `faces` with their crops changed by `what_if`, embedded and measured again.

    The landmarks and the estimated gender and age stay those of the real faces.
    """
    detections = [
        (face.image_shape, face.mesh, FaceCrop(_degrade_image(face, what_if), face.crop.mesh))
        for face in faces
    ]
    crops = [crop for _, _, crop in detections]
    outputs = compute_embeddings(model_pack, crops, with_attributes=False)
    # Measured before `outputs` is read, while the engine still runs on the spare cores.
    qualities = [measure_quality(*detection) for detection in detections]
    degraded_faces = []
    rows = zip(faces, detections, qualities, outputs, strict=True)
    for face, detection, quality, (embedding, _) in rows:
        quality = replace(quality, size=face.mesh.size / what_if.values.get("shrink", 1))
        result = create_face(model_pack, detection, quality, embedding, face.cues)
        degraded_faces.append(
            replace(
                face, crop=result.crop, node=result.node, pack_id=model_pack.id, quality=quality
            )
        )
    return degraded_faces


def _degrade_image(face: FaceResult, what_if: WhatIf) -> Image:
    """The steps follow the light: the scene, the lens, the sensor's pixels, and their values."""
    image = face.crop.image.copy()
    side = len(image)
    for stroke in what_if.strokes:
        points = np.rint(side * np.array([stroke.points[0], *stroke.points])).astype(np.int32)
        thickness = max(round(side * stroke.width), 1)
        cv2.polylines(image, [points], False, PAINT_COLOR, thickness, cv2.LINE_AA)
    face_height = face.crop.mesh.size
    if blur_percent := what_if.values.get("blur"):
        image = cv2.GaussianBlur(image, (0, 0), face_height * blur_percent / 100)
    shrink = what_if.values.get("shrink", 1)
    # A large face has more pixels than its crop, and so loses nothing at first.
    sensor_side = max(round(side * face.mesh.size / face_height / shrink), 1)
    if shrink > 1 and sensor_side < side:
        small_image = cv2.resize(image, (sensor_side, sensor_side), interpolation=cv2.INTER_AREA)
        image = cv2.resize(small_image, (side, side))
    return cv2.convertScaleAbs(image, alpha=2 ** -what_if.values.get("dim", 0))
