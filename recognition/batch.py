"""Identification of many files. A file that fails gives a result with an error."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path

from recognition.errors import InputError
from recognition.faces.detection import find_dominant_face
from recognition.media.audio import read_soundtrack
from recognition.media.files import (
    MEDIA_SUFFIXES,
    get_stem_path,
    is_audio,
    is_video,
    list_media_files,
)
from recognition.media.images import is_animated
from recognition.media.video import IMAGE_SEQUENCE_FPS
from recognition.people import Cues
from recognition.progress import Progress, ignore_progress, track_progress, track_unsized_progress
from recognition.recognizer import Recognizer
from recognition.results import Decision, FileResult
from recognition.stream.inputs import analyze_photos
from recognition.voice.utterance import SpeechIssue


class PhotoMode(Enum):
    """How `identify_all` relates photos to each other."""

    SINGLE = auto()  # each independently
    SEQUENCE = auto()  # as the frames of one stream
    BATCH = auto()  # jointly, on one graph


class _InputKind(Enum):
    FAILED = auto()
    AUDIO = auto()
    VIDEO = auto()  # including animated images
    PHOTO = auto()


def identify_all(
    recognizer: Recognizer,
    paths: Iterable[Path],
    photo_mode: PhotoMode,
    cues: Cues,
    progress: Progress,
) -> Iterator[FileResult]:
    """Yield a result for each photo, video frame and audio file under `paths`, in order.

    Except in a sequence, a photo and the audio file with the same stem give one joint result.
    """
    inputs = _list_inputs(paths)
    is_sequence = photo_mode is PhotoMode.SEQUENCE
    files = [item for item in inputs if isinstance(item, Path)]
    audio_by_photo = {} if is_sequence else _pair_photos_with_audio(files)
    paired_audio = set(audio_by_photo.values())
    inputs = [item for item in inputs if not isinstance(item, Path) or item not in paired_audio]
    kinds = list(map(_classify_input, inputs))
    photos = [
        item
        for item, kind in zip(inputs, kinds, strict=True)
        if isinstance(item, Path) and kind is _InputKind.PHOTO
    ]
    photo_results: Iterator[FileResult]
    if photo_mode is PhotoMode.BATCH:
        photo_results = iter(recognizer.identify_together(photos, cues, progress))
        progress = ignore_progress
    else:
        photo_results = _identify_photos(recognizer, photos, cues)
    recognizer.new_stream()
    frame_indices = itertools.count()
    for item, kind in zip(track_progress(inputs, "Identifying", progress), kinds, strict=True):
        if isinstance(item, FileResult):
            yield item
        elif kind is _InputKind.AUDIO:
            yield _add_voice(recognizer, FileResult(item), item, cues)
        elif kind is _InputKind.VIDEO:
            yield from _identify_video(recognizer, item, cues, progress)
        elif is_sequence:
            yield _identify_sequence_frame(recognizer, item, next(frame_indices), cues)
        elif audio_path := audio_by_photo.get(item):
            yield _add_voice(recognizer, next(photo_results), audio_path, cues)
        else:
            yield next(photo_results)


def _list_inputs(paths: Iterable[Path]) -> list[Path | FileResult]:
    """List the media files under `paths`, with an error result for each invalid path."""
    inputs: list[Path | FileResult] = []
    for path in paths:
        try:
            inputs += list_media_files(path, MEDIA_SUFFIXES)
        except InputError as error:
            inputs.append(FileResult(path, error=str(error)))
    return inputs


def _pair_photos_with_audio(files: Sequence[Path]) -> dict[Path, Path]:
    """Map each photo to the first audio file with the same directory and stem, if any."""
    audio_by_stem: dict[Path, Path] = {}
    for file in filter(is_audio, files):
        audio_by_stem.setdefault(get_stem_path(file), file)
    if not audio_by_stem:
        return {}
    return {
        file: audio_by_stem[stem]
        for file in files
        if (stem := get_stem_path(file)) in audio_by_stem
        and _classify_input(file) is _InputKind.PHOTO
    }


def _classify_input(item: Path | FileResult) -> _InputKind:
    if isinstance(item, FileResult):
        return _InputKind.FAILED
    if is_audio(item):
        return _InputKind.AUDIO
    return _InputKind.VIDEO if is_video(item) or is_animated(item) else _InputKind.PHOTO


def _identify_photos(
    recognizer: Recognizer, photos: Sequence[Path], cues: Cues
) -> Iterator[FileResult]:
    for result, faces in analyze_photos(photos, recognizer.get_analyzer(), len(photos)):
        yield replace(result, faces=recognizer.judge(faces, cues))


def _add_voice(
    recognizer: Recognizer, result: FileResult, audio_path: Path, cues: Cues
) -> FileResult:
    """If a photo has no dominant face, the speaker is ambiguous, so `fused` is unclear."""
    try:
        utterance = recognizer.hear(audio_path)
    except InputError as error:
        return replace(result, error=" ".join(filter(None, [result.error, str(error)])))
    voice = recognizer.identify_voice(utterance, cues)
    if result.faces is None:
        return replace(result, voice=voice)
    face_by_mesh = {face.mesh: face for face in result.faces}
    if face_by_mesh and (
        mesh := find_dominant_face(list(face_by_mesh), result.faces[0].image_shape)
    ):
        return replace(result, voice=voice, fused=recognizer.fuse(face_by_mesh[mesh], utterance))
    unattributed = replace(utterance, quality_issue=SpeechIssue.NO_SUBJECT)
    return replace(result, voice=voice, fused=recognizer.identify_voice(unattributed, cues))


def _identify_sequence_frame(
    recognizer: Recognizer, path: Path, frame_index: int, cues: Cues
) -> FileResult:
    try:
        frame_result = recognizer.process(path, frame_index / IMAGE_SEQUENCE_FPS, cues)
    except InputError as error:
        return FileResult(path, frame_index, error=str(error))
    return FileResult.from_frame_result(frame_result, path, frame_index)


def _identify_video(
    recognizer: Recognizer, path: Path, cues: Cues, progress: Progress
) -> Iterator[FileResult]:
    """The soundtrack is identified separately from the faces, as the speaker may be off camera."""
    pending: FileResult | None = None  # delayed by one frame, so that the last gets the voice
    try:
        frame_results = track_unsized_progress(
            recognizer.watch(path, cues), f"Watching {path.name}", progress
        )
        for frame_index, frame_result in enumerate(frame_results):
            if pending:
                yield pending
            pending = FileResult.from_frame_result(frame_result, path, frame_index)
    except InputError as error:
        if pending:
            yield pending
        yield FileResult(path, pending.frame + 1 if pending else 0, error=str(error))
        return
    if pending:
        yield replace(pending, voice=_identify_soundtrack(recognizer, path, cues))


def _identify_soundtrack(recognizer: Recognizer, path: Path, cues: Cues) -> Decision | None:
    sound = read_soundtrack(path)
    if sound is None:
        return None
    utterance = recognizer.hear(sound)
    return None if utterance.quality_issue else recognizer.identify_voice(utterance, cues)
