"""Voice activity detection: selects the frames of a recording that contain speech."""

from dataclasses import dataclass

import numpy as np

from recognition.arrays import Bools, Floats
from recognition.media.audio import SAMPLE_RATE, Sound, resample_audio
from recognition.voice.features import (
    CEPSTRUM_SIZE,
    FEATURE_COUNT,
    FRAME_SAMPLES,
    HOP_SAMPLES,
    LOG_PITCH_COLUMN,
    PERIODICITY_COLUMN,
    VOICING_THRESHOLD,
    compute_cepstra,
    compute_deltas,
    compute_mel_powers,
    compute_pitch_spectra,
    compute_power_spectra,
    estimate_pitch,
)
from recognition.voice.music import has_beat, has_notes, measure_music_features
from recognition.voice.utterance import SpeechIssue, Utterance

MIN_SPEECH_SECONDS = 0.8
_BLOCK_SECONDS = 20  # each block has its own noise floor, and memory use stays constant
_FRAME_STRIDE = 3  # frames this far apart do not overlap, and retain nearly all the information
_SILENCE_AMPLITUDE = 1e-4  # about three quantization steps of 16-bit audio
_SPEECH_BANDS = slice(3, 38)  # 200 Hz to 4.3 kHz
_MIN_ABOVE_FLOOR_DB = 5
_MAX_BELOW_PEAK_DB = 33
_MIN_VOICED_FRACTION = 0.15  # of the frames; noise is unvoiced, however it is modulated
_MIN_BROADBAND_FRACTION = 0.05  # of the power, outside the strongest bins; tones have none
_MIN_CEPSTRAL_DEVIATION = 3.8  # among voiced frames; a buzzer's timbre is constant
# Of the voiced frames, those that repeat the previous pitch. Musical notes are sustained.
_MAX_CONSTANT_PITCH_FRACTION = 0.55
_MAX_MUSIC_RATIO = 3  # music blocks per speech block; above it, the latter are likely errors


@dataclass(frozen=True, slots=True, eq=False)
class _Block:
    active_frames: Floats  # (F, FEATURE_COUNT) the frames above the block's noise floor
    is_speech: bool
    is_music: bool = False


def detect_speech(sound: Sound) -> Utterance:
    """Extract the speech frames of `sound`.

    If there is no speech, the utterance has a `quality_issue` and holds the frames above the
    noise floor, so that it can still be scored.
    """
    blocks = []
    for chunk in np.array_split(sound.samples, max(1, round(sound.seconds / _BLOCK_SECONDS))):
        samples = resample_audio(chunk, sound.rate)
        if len(samples) and np.ptp(samples) > 2 * _SILENCE_AMPLITUDE:
            blocks.append(_analyze_block(samples))
    speech_blocks = [block for block in blocks if block.is_speech]
    if sum(block.is_music for block in blocks) > _MAX_MUSIC_RATIO * len(speech_blocks):
        speech_blocks = []
    no_frames = np.empty((0, FEATURE_COUNT), np.float32)
    frames = np.vstack([no_frames, *(block.active_frames for block in speech_blocks or blocks)])
    if not speech_blocks:
        issue = SpeechIssue.NO_SPEECH if blocks else SpeechIssue.SILENT
        return Utterance.from_frames(frames, seconds=0.0, quality_issue=issue)
    seconds = len(frames) * _FRAME_STRIDE * HOP_SAMPLES / SAMPLE_RATE
    is_too_short = seconds < MIN_SPEECH_SECONDS
    return Utterance.from_frames(frames, seconds, SpeechIssue.TOO_SHORT if is_too_short else None)


def _analyze_block(samples: Floats) -> _Block:
    samples = np.pad(samples / np.abs(samples).max(), (0, max(FRAME_SAMPLES - len(samples), 0)))
    spectra = compute_power_spectra(samples)
    mel_powers = compute_mel_powers(spectra)
    indices = np.flatnonzero(_detect_active_frames(mel_powers))[::_FRAME_STRIDE]
    cepstra = compute_cepstra(mel_powers)
    pitch_spectra = compute_pitch_spectra(samples, indices)
    pitch = estimate_pitch(pitch_spectra)
    frames = np.hstack(
        [cepstra[indices], compute_deltas(cepstra)[indices], pitch], dtype=np.float32
    )
    if not _is_speech(frames, spectra[indices]):
        return _Block(frames, is_speech=False)
    features = measure_music_features(indices, pitch_spectra, mel_powers[indices], pitch)
    is_music = has_notes(features) or has_beat(mel_powers)
    return _Block(frames, is_speech=not is_music, is_music=is_music)


def _detect_active_frames(mel_powers: Floats) -> Bools:
    """Mask the frames above the noise floor. Stationary noise and hum have no such frames."""
    power = mel_powers[:, _SPEECH_BANDS].sum(axis=1)
    levels_db = 10 * np.log10(power + 1e-20)
    # Muted frames are excluded: they do not measure the noise floor of the others.
    is_audible = levels_db >= levels_db.max() - 90
    floor_db, peak_db = np.percentile(levels_db[is_audible], [5, 97])
    return levels_db > max(floor_db + _MIN_ABOVE_FLOOR_DB, peak_db - _MAX_BELOW_PEAK_DB)


def _is_speech(frames: Floats, spectra: Floats) -> bool:
    is_voiced = frames[:, PERIODICITY_COLUMN] > VOICING_THRESHOLD
    if is_voiced.sum() < max(3, _MIN_VOICED_FRACTION * len(frames)):
        return False
    sorted_bins = np.sort(spectra[is_voiced], axis=1)
    broadband_fraction = np.median(sorted_bins[:, :-12].sum(axis=1) / sorted_bins.sum(axis=1))
    cepstral_deviation = np.linalg.norm(frames[is_voiced, 1 : CEPSTRUM_SIZE // 4].std(axis=0))
    constant_pitch_fraction = np.mean(np.diff(frames[is_voiced, LOG_PITCH_COLUMN]) == 0)
    return bool(
        broadband_fraction > _MIN_BROADBAND_FRACTION
        and cepstral_deviation > _MIN_CEPSTRAL_DEVIATION
        and constant_pitch_fraction < _MAX_CONSTANT_PITCH_FRACTION
    )
