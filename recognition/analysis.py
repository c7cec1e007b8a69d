"""Face analysis: detection, quality, embedding and attributes. It does not use the gallery."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

from recognition.arrays import Floats, Image
from recognition.engines.base import EngineOutput
from recognition.engines.model_pack import ModelPack, get_built_in_engine
from recognition.engines.similarity import Nodes
from recognition.faces.alignment import FaceCrop
from recognition.faces.defects import MAX_OFF_AXIS_DEGREES
from recognition.faces.detection import FaceDetector
from recognition.faces.geometry import Box, Mesh
from recognition.faces.quality import (
    DEFAULT_QUALITY_CONFIG,
    Quality,
    QualityConfig,
    measure_quality,
)
from recognition.parallel import PerThread
from recognition.people import NO_CUES, Cues

type Detection = tuple[tuple[int, ...], Mesh, FaceCrop]  # image shape, mesh and crop of a face


@dataclass(frozen=True, eq=False)
class Face:
    """One analyzed face in one image. `FaceResult` adds the identification."""

    mesh: Mesh  # in image pixels
    image_shape: tuple[int, ...]
    crop: FaceCrop
    quality: Quality
    node: Nodes  # a single node: the embedding and its relation to the negatives
    pack_id: str  # of the model pack that computed the embedding
    attributes: Cues  # estimated gender and age, averaged over a track; empty if disabled
    _: KW_ONLY
    track: int = 0  # constant across the frames of a stream; in a photo, the rank by size
    track_samples: tuple[Face, ...] = ()  # earlier distinct views of enrollment quality
    is_speaking: bool = False

    @property
    def box(self) -> Box:
        """Left, top, right and bottom in pixels, clipped to the image."""
        limits = zip(self.mesh.box, self.image_shape[1::-1] * 2, strict=True)
        return Box(*(min(max(edge, 0), limit) for edge, limit in limits))

    @property
    def embedding(self) -> Floats:
        """(D,) a copy of the unit vector. It is comparable only with those of the same engine."""
        return self.node.vectors[0].copy()

    @property
    def relative_box(self) -> tuple[float, ...]:
        """The `box` as fractions of the image's width and height."""
        sides = self.image_shape[1::-1] * 2
        return tuple(edge / side for edge, side in zip(self.box, sides, strict=True))

    def without_image(self) -> Self:
        """Drop the pixels, for a fifteenth of the memory. The result cannot be enrolled."""
        return replace(self, crop=FaceCrop(self.crop.image[:0].copy(), self.mesh), track_samples=())

    def with_position(self, mesh: Mesh, crop: FaceCrop, max_size_change: float) -> Self | None:
        """Return this face at a later frame's `mesh` and `crop`, or None if it has changed.

        `max_size_change` is the fraction by which it may have grown or shrunk.
        """
        if (
            not crop.is_near_duplicate(self.crop)
            or abs(mesh.size / self.mesh.size - 1) > max_size_change
        ):
            return None
        return replace(self, mesh=mesh, crop=crop)

    def with_defect_of(self, previous: Face) -> Self:
        """Copy the defect of `previous` into a profile view, in which none can be detected."""
        if self.quality.off_axis_angle <= MAX_OFF_AXIS_DEGREES:
            return self
        quality = replace(self.quality, likely_defect=previous.quality.likely_defect)
        return replace(self, quality=quality)


@dataclass(frozen=True, slots=True)
class FaceAnalyzer:
    """Detects and analyzes faces with one model pack and one kind of detector. Thread-safe."""

    model_pack: ModelPack
    detectors: PerThread[FaceDetector]
    with_attributes: bool
    quality_config: QualityConfig = DEFAULT_QUALITY_CONFIG

    def analyze_image(self, image: Image) -> list[Face]:
        """Return every face in an RGB `image`, largest first."""
        return self.analyze_images([image])[0]

    def analyze_images(self, images: Sequence[Image]) -> list[list[Face]]:
        """As `analyze_image`. Each model runs on all `images` in turn, to stay in the CPU cache."""
        meshes_by_image = self.detectors.get().detect_faces_in_batch(images)
        detections = [
            (image.shape, mesh, FaceCrop.from_image(image, mesh))
            for image, meshes in zip(images, meshes_by_image, strict=True)
            for mesh in meshes
        ]
        faces = iter(self.analyze_detections(detections))
        return [[next(faces) for _ in meshes] for meshes in meshes_by_image]

    def analyze_detections(
        self, detections: Sequence[Detection], default_attributes: Cues = NO_CUES
    ) -> list[Face]:
        """Return a face for each detection. `default_attributes` replace missing estimates."""
        if not detections:
            return []
        crops = [crop for _, _, crop in detections]
        outputs = compute_embeddings(self.model_pack, crops, self.with_attributes)
        # Measured before `outputs` is read, while the engine still runs on a spare core.
        qualities = [measure_quality(*detection, self.quality_config) for detection in detections]
        faces = []
        for detection, quality, output in zip(detections, qualities, outputs, strict=True):
            embedding, estimates = output
            attributes = estimates.merge_with_defaults(default_attributes)
            faces.append(create_face(self.model_pack, detection, quality, embedding, attributes))
        return faces


def compute_embeddings(
    model_pack: ModelPack, crops: Sequence[FaceCrop], with_attributes: bool
) -> Iterator[tuple[Floats, Cues]]:
    """Start embedding `crops`, and return an iterator over their embeddings and attributes.

    The attributes are empty unless `with_attributes` is set. If the pack's engine estimates none,
    they come from the built-in engine.
    """
    outputs = model_pack.engine.embed_crops(crops)
    if not with_attributes:
        return ((output.embedding, Cues()) for output in outputs)
    return (
        (output.embedding, _estimate_attributes(output, crop))
        for output, crop in zip(outputs, crops, strict=True)
    )


def _estimate_attributes(output: EngineOutput, crop: FaceCrop) -> Cues:
    return output.attributes or get_built_in_engine().estimate_attributes(crop) or Cues()


def create_face(
    model_pack: ModelPack,
    detection: Detection,
    quality: Quality,
    embedding: Floats,
    attributes: Cues,
) -> Face:
    """Build a `Face` from a result of `compute_embeddings`. A child's node gets a margin."""
    image_shape, mesh, crop = detection
    space = model_pack.space
    node = space.create_nodes(embedding[None])
    margin_llr = space.config.compute_child_margin(attributes.age)
    return Face(
        mesh=mesh,
        image_shape=image_shape,
        crop=crop,
        quality=quality,
        node=replace(node, to_unknown=node.to_unknown * math.exp(margin_llr)),
        pack_id=model_pack.id,
        attributes=attributes,
    )


def collect_nodes(faces: Iterable[Face]) -> Nodes:
    """Return the nodes of `faces`, concatenated in order."""
    return Nodes.join([face.node for face in faces])
