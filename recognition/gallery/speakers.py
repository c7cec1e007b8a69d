"""The enrolled speakers in memory, and the voice model that scores them."""

import os
import warnings
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from recognition.config import SpeechConfig
from recognition.errors import InputError, ModelWarning, StoreError
from recognition.gallery.store import Store
from recognition.media.audio import Sound, read_audio
from recognition.media.model_io import load_cached
from recognition.people import Person
from recognition.voice.utterance import Utterance

if TYPE_CHECKING:
    from recognition.voice.model import VoiceModel
    from recognition.voice.scoring import SpeakerTemplate

type AudioSource = Sound | Utterance | str | os.PathLike[str]
VOICE_MODEL_FILENAME = "voice.npz"  # in the data directory; `train --speech` writes it


class SpeakerGallery:
    """The `people` who have voice samples. Templates are built on first use.

    The templates of unchanged people are reused from `previous`.
    """

    def __init__(
        self,
        people: list[Person],
        store: Store,
        config: SpeechConfig,
        previous: SpeakerGallery | None,
    ) -> None:
        self.config = config
        self._people = [person for person in people if person.voices]
        self._store = store
        revisions = {person.revision for person in self._people}
        # Copied, because another thread may be adding templates to `previous`.
        previous_templates = previous._templates.copy().items() if previous else ()
        self._templates: dict[tuple[str, str], SpeakerTemplate] = {
            (revision, model_id): template
            for (revision, model_id), template in previous_templates
            if revision in revisions
        }

    @cached_property
    def model(self) -> VoiceModel:
        """The data directory's voice model, loaded on first use."""
        return load_active_voice_model(self._store.data_directory)

    def extract_utterance(self, source: AudioSource) -> Utterance:
        """Return the speech in `source`. An `Utterance` is returned unchanged."""
        if isinstance(source, Utterance):
            return source
        if isinstance(source, str | os.PathLike):
            source = read_audio(Path(source))
        if not isinstance(source, Sound):
            raise InputError(
                f"A sound must be a path or Sound(samples, rate), not {type(source).__name__}. "
                "Samples need their rate in hertz."
            )
        return self.model.extract_utterance(source)

    def score_speakers(self, utterance: Utterance) -> dict[str, float]:
        """Return the `shortlist_size` highest log likelihood ratios of `utterance` by person id."""
        if not self._people:
            return {}
        templates = [self._get_template(person) for person in self._people]
        llrs = self.model.compute_llrs(utterance, templates)
        shortlist = np.argsort(-llrs)[: self.config.shortlist_size]
        return {self._people[index].id: float(llrs[index]) for index in shortlist}

    def score_speaker(self, utterance: Utterance, person_id: str) -> float:
        """Return the log likelihood ratio that `person_id` speaks `utterance`."""
        (speaker,) = (person for person in self._people if person.id == person_id)
        return float(self.model.compute_llrs(utterance, [self._get_template(speaker)])[0])

    def read_utterances(self, person: Person) -> list[Utterance]:
        """Return the stored utterances of `person`. Raises `StoreError` if one is corrupt."""
        try:
            return [
                Utterance.from_bytes(self._store.read_voice(voice.id)) for voice in person.voices
            ]
        except ValueError as error:
            raise StoreError(self._store.database.format_corruption_error(error)) from error

    def _get_template(self, person: Person) -> SpeakerTemplate:
        key = (person.revision, self.model.id)
        if key not in self._templates:
            self._templates[key] = self.model.create_template(self.read_utterances(person))
        return self._templates[key]


def load_active_voice_model(data_directory: Path | None) -> VoiceModel:
    """Return the voice model trained in `data_directory`, or else the built-in model.

    Issues a `ModelWarning` if the trained model is too old to be used.
    """
    from recognition.voice.model import load_builtin_voice_model, load_voice_model

    if data_directory and (path := data_directory / VOICE_MODEL_FILENAME).exists():
        model = load_cached(load_voice_model, path)
        if model.has_channel_compensation:
            return model
        message = (
            f"{path} has format 1, which names strangers on narrow-band sound, so the built-in "
            "voice model is used. Run `minuteface train --speech DIR` again, or delete the file. "
            "Enrolled voices work with either model."
        )
        warnings.warn(message, ModelWarning, stacklevel=1)
    return load_builtin_voice_model()
