import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recognition.voice.features import FEATURE_COUNT
from recognition.voice.speech_detection import detect_speech
from recognition.voice.utterance import Utterance
from tests.voices import make_voice


@pytest.fixture(scope="module")
def serialized():
    return detect_speech(make_voice(0)).to_bytes()


@given(st.integers(0, 1000))
def test_serialization_is_independent_of_frame_order(seed):
    rng = np.random.default_rng(seed)
    frames = rng.normal(size=(50, FEATURE_COUNT))
    ordered = Utterance.from_frames(frames, seconds=1.5, quality_issue=None)
    shuffled = Utterance.from_frames(rng.permutation(frames), seconds=1.5, quality_issue=None)
    assert ordered.to_bytes() == shuffled.to_bytes()


def test_from_bytes_rejects_corrupt_data(serialized):
    bit_flipped = serialized[:99] + bytes([serialized[99] ^ 1]) + serialized[100:]
    for corrupt in (b"", serialized[:5], serialized[:-132], bit_flipped):
        with pytest.raises(ValueError, match="damaged"):
            Utterance.from_bytes(corrupt)


def test_from_bytes_rejects_newer_format(serialized):
    payload = b"\x02" + serialized[1:-4]
    with pytest.raises(ValueError, match="newer"):
        Utterance.from_bytes(payload + zlib.crc32(payload).to_bytes(4, "little"))
