"""The state that all of `Recognizer`'s methods share, and its lifetime."""

import os
from collections.abc import Iterable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

from recognition.analysis import Face, FaceAnalyzer
from recognition.config import DEFAULT_CONFIG, PipelineConfig
from recognition.engines.model_pack import ModelPack
from recognition.errors import InputError
from recognition.faces.detection import FaceDetector
from recognition.gallery.engine_manager import (
    load_active_model_pack,
    load_engine_pack,
)
from recognition.gallery.gallery import Gallery, configure_pack
from recognition.gallery.settings import Settings
from recognition.gallery.store import Store
from recognition.media.files import get_default_data_directory
from recognition.parallel import PerThread
from recognition.progress import Progress, ignore_progress
from recognition.stream.inputs import (
    to_channel_order,
)
from recognition.stream.processor import StreamProcessor
from recognition.tunables import apply_tuning
from recognition.visits.monitor import VisitMonitor


class RecognizerBase:
    """Owns the store, and derives the gallery, the analyzer and the stream from it."""

    def __init__(
        self,
        data_directory: str | os.PathLike[str] | Store | None = None,
        *,
        engine: str | None = None,
        pack: ModelPack | None = None,
        config: PipelineConfig = DEFAULT_CONFIG,
        progress: Progress = ignore_progress,
        channel_order: str = "rgb",
        **overrides: Any,
    ) -> None:
        """Open `data_directory`, by default the user's.

        An installed `engine`, a model `pack`, `config` and `overrides` of fields of `Settings`
        apply to this instance only. `progress` is called while the embeddings of stored faces are
        recomputed, as after an upgrade. `channel_order`, "rgb" or "bgr", is that of the arrays that
        are passed in and that `draw` returns.
        """
        self._channel_order = to_channel_order(channel_order)
        if isinstance(data_directory, Store):
            self.store = data_directory
        else:
            self.store = Store(Path(data_directory or get_default_data_directory()))
        self._fixed_pack = load_engine_pack(self.store, engine, progress) if engine else pack
        self._progress = progress
        self._overrides = {key: value for key, value in overrides.items() if value is not None}
        self.config = config
        self._configure_pack = lru_cache(1)(configure_pack)
        self._get_detectors = lru_cache(1)(lambda name: PerThread(partial(FaceDetector, name)))
        self._gallery: Gallery | None = None
        self._gallery_version: object = None
        self._stream: StreamProcessor | None = None
        self._visits = VisitMonitor(self.store, config.visits)
        self.settings.get_parameters()  # raises for an invalid setting now, not at the first face

    @classmethod
    def temporary(cls, **options: Any) -> Self:
        """Create a recognizer with an in-memory gallery, which is discarded when it closes."""
        return cls(Store(None), **options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the open visits, and close the gallery file."""
        try:
            self._visits.end_all_streams()
        finally:
            self.store.close()

    @property
    def settings(self) -> Settings:
        """The stored settings, with this instance's overrides applied."""
        return self.store.read_settings().with_changes(**self._overrides)

    @property
    def pack(self) -> ModelPack:
        """The active model pack: the engine, and the models that were fitted for it."""
        model_pack = self._fixed_pack or load_active_model_pack(self.store)
        return self._configure_pack(model_pack, self._get_tuned_config().similarity)

    def get_gallery(self, progress: Progress | None = None) -> Gallery:
        """Return the in-memory gallery, reloading it if the store has changed."""
        version = self.store.get_version()
        if self._gallery is None or version != self._gallery_version:
            self._gallery = Gallery.load(
                self.store,
                self.pack,
                self.settings,
                self._get_tuned_config(),
                self._gallery,
                progress or self._progress,
                save_embeddings=self._fixed_pack is None,
            )
            self._gallery_version = version
            self._visits.set_gallery(self._gallery)
        return self._gallery

    def get_analyzer(self) -> FaceAnalyzer:
        """Return the face analyzer for the active engine and settings."""
        return self._create_analyzer(self.get_gallery())

    def get_stream(self) -> StreamProcessor:
        """Return the stream processor that `process` uses."""
        self._stream = self._ensure_stream(self._stream, self.get_gallery())
        return self._stream

    def new_stream(self) -> None:
        """Reset the tracks and recent faces of `process`, and end its visits, for a new source."""
        stream = self._stream
        self._stream = None
        self._visits.end_stream(stream)

    def _get_tuned_config(self) -> PipelineConfig:
        return apply_tuning(self.config, self.settings.tuning, is_network=False)

    def _create_analyzer(self, gallery: Gallery) -> FaceAnalyzer:
        settings = gallery.settings
        return FaceAnalyzer(
            gallery.model_pack,
            self._get_detectors(settings.detector),
            settings.estimate_traits,
            gallery.config.quality,
        )

    def _ensure_stream(self, stream: StreamProcessor | None, gallery: Gallery) -> StreamProcessor:
        """Return `stream`, or a new one if it is None or `gallery` needs another analyzer."""
        analyzer = self._create_analyzer(gallery)
        if stream and stream.tracks.analyzer == analyzer:
            return stream
        self._visits.end_stream(stream)
        return StreamProcessor(analyzer, self.config.tracker)

    def _get_compatible_gallery(self, faces: Iterable[Face]) -> Gallery:
        """Return the gallery. Raises `InputError` if another engine embedded any of `faces`."""
        gallery = self.get_gallery()
        if any(face.pack_id != gallery.model_pack.id for face in faces):
            raise InputError("The engine has changed since this face was seen. Look again.")
        return gallery
