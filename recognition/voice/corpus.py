"""Directory layouts of speech corpora, for training and evaluation."""

import re
from collections import defaultdict
from pathlib import Path

from recognition.errors import InputError
from recognition.media.files import AUDIO_SUFFIXES, list_media_files

_LIBRISPEECH_STEM = re.compile(r"(\d{1,5})-\d{2,6}-\d{4}")  # speaker, chapter, utterance


def list_audio_by_speaker(directory: Path) -> dict[str, list[Path]]:
    """Group the audio files under `directory` by speaker. Raises `InputError` if there are none.

    The layouts are LibriSpeech's file names at any depth, a subdirectory per speaker, and a file
    per speaker.
    """
    try:
        paths = list_media_files(directory, AUDIO_SUFFIXES)
    except InputError:
        raise InputError(f"{directory} is not a folder of WAV, FLAC, Ogg or MP3 files.") from None
    is_librispeech = all(_LIBRISPEECH_STEM.fullmatch(path.stem) for path in paths)
    paths_by_speaker = defaultdict(list)
    for path in paths:
        first_component = (*path.relative_to(directory).parts, path.name)[0]
        speaker = path.stem.split("-")[0] if is_librispeech else first_component
        paths_by_speaker[speaker].append(path)
    return dict(paths_by_speaker)
