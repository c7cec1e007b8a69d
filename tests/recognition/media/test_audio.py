import struct

import numpy as np
import pytest
import soundfile
from scipy.signal import correlate

from recognition.errors import InputError
from recognition.media.audio import SAMPLE_RATE, Sound, read_audio, read_soundtrack
from tests.media import write_media
from tests.voices import make_voice, write_voice

SUFFIXES = [".wav", ".flac", ".ogg", ".mp3"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (16000, 1), (44100, 2)])
def test_tone_is_preserved_at_any_rate_and_channel_count(tmp_path, suffix, rate, channels):
    samples = np.zeros((rate, channels))
    samples[:, -1] = 0.2 * channels * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)
    path = tmp_path / f"é 李{suffix.upper()}"
    soundfile.write(path, samples, rate)
    sound = read_audio(path)
    assert sound.rate == SAMPLE_RATE
    assert sound.samples.dtype == np.float32
    assert sound.seconds == pytest.approx(1, abs=0.03)
    assert np.abs(np.fft.rfft(sound.samples, SAMPLE_RATE)).argmax() == 440
    assert sound.samples.std() == pytest.approx(0.2 / 2**0.5, rel=0.05)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_truncated_file_raises(tmp_path, suffix):
    path = write_voice(tmp_path / f"half{suffix}", 0)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=r"half.*(cut short|damaged)"):
        read_audio(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), (b"some text" * 99, "no sound file"), (None, "cannot be read")],
)
def test_error_names_invalid_file_and_cause(tmp_path, content, message):
    if content is not None:
        (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.wav.*{message}"):
        read_audio(tmp_path / "bad.wav")


def test_mp3_without_length_tag_is_read_completely(tmp_path):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, SAMPLE_RATE)
    tone = 0.1 * np.sin(np.arange(9 * SAMPLE_RATE) / 9)
    soundfile.write(
        tmp_path / "a.mp3",
        np.r_[noise, tone],
        SAMPLE_RATE,
        bitrate_mode="VARIABLE",
        compression_level=0.3,
    )
    content = (tmp_path / "a.mp3").read_bytes()
    (tmp_path / "a.mp3").write_bytes(content[content.index(content[:2], 4) :])  # without its tag
    assert read_audio(tmp_path / "a.mp3").seconds == pytest.approx(10, abs=0.15)


@pytest.mark.parametrize("name", ["a.m4a", "a.mp4", "a.webm", "a.aac", "a.aiff"])
def test_phone_and_browser_formats_are_read(tmp_path, name):
    codec = {"a.webm": "libopus", "a.aiff": "pcm_s16be"}.get(name, "aac")
    speech = make_voice(0)
    sound = read_audio(write_media(tmp_path / name, sound=speech, sound_codec=codec))
    assert sound.seconds == pytest.approx(4, abs=0.05)
    correlation = correlate(sound.samples, speech.samples).max() / (speech.samples**2).sum()
    assert correlation == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.webm", "libopus")])
def test_truncated_m4a_or_webm_raises(tmp_path, name, codec):
    path = write_media(tmp_path / name, sound=make_voice(0), sound_codec=codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="cut short"):
        read_audio(path)


def clear_flac_length(path):
    content = bytearray(path.read_bytes())
    content[21] &= 0xF0
    content[22:26] = bytes(4)
    path.write_bytes(content)
    return path


def test_flac_without_declared_length_is_read_completely(tmp_path):
    assert read_audio(clear_flac_length(write_voice(tmp_path / "a.flac", 0))).seconds == 4


def test_overlong_audio_without_declared_length_raises_before_decoding(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "long.flac", np.zeros(7300 * 100), 100)
    monkeypatch.delattr("recognition.media.audio.decode_frames")
    with pytest.raises(InputError, match="longer than 2 hours"):
        read_audio(clear_flac_length(tmp_path / "long.flac"))


def test_concatenated_files_with_different_rates_are_read_completely(tmp_path):
    parts = [write_voice(tmp_path / f"{rate}.mp3", 0, rate=rate) for rate in (16_000, 44_100)]
    (tmp_path / "a.mp3").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert read_audio(tmp_path / "a.mp3").seconds == pytest.approx(8, abs=0.3)


@pytest.mark.parametrize("delay_seconds", [0, 1])
def test_soundtrack_is_aligned_to_first_frame(tmp_path, delay_seconds):
    frames = [np.zeros((32, 32, 3), np.uint8)] * 50
    speech = make_voice(0)
    video = write_media(tmp_path / "a.mkv", frames, speech, sound_delay_seconds=delay_seconds)
    lag = correlate(read_soundtrack(video).samples, speech.samples).argmax() - 4 * SAMPLE_RATE
    assert lag / SAMPLE_RATE == pytest.approx(delay_seconds, abs=0.03)


def test_video_without_audio_has_no_soundtrack(tmp_path):
    frames = [np.zeros((32, 32, 3), np.uint8)] * 50
    assert read_soundtrack(write_media(tmp_path / "mute.mkv", frames)) is None


def test_real_recordings_are_read_completely(research_data):
    durations = [
        read_audio(path).seconds for path in (research_data / "cases" / "sounds").iterdir()
    ]
    assert durations == pytest.approx([12.63] * 5, abs=0.05)


def test_header_without_samples_raises(tmp_path):
    soundfile.write(tmp_path / "none.wav", np.zeros(0), SAMPLE_RATE)
    with pytest.raises(InputError, match="holds no sound"):
        read_audio(tmp_path / "none.wav")


def test_format_is_detected_from_content(tmp_path):
    assert read_audio(write_voice(tmp_path / "a.flac", 0).rename(tmp_path / "a.mp3")).seconds == 4


def test_wav_without_declared_length_is_read_completely(tmp_path):
    content = bytearray(write_voice(tmp_path / "a.wav", 0).read_bytes())
    for offset in (4, content.index(b"data") + 4):
        struct.pack_into("<I", content, offset, 0xFFFFFFFF)
    (tmp_path / "a.wav").write_bytes(content)
    assert read_audio(tmp_path / "a.wav").seconds == 4


def test_overlong_audio_raises(tmp_path):
    soundfile.write(tmp_path / "long.wav", np.zeros(72_010), 10)
    with pytest.raises(InputError, match="longer than 2 hours"):
        read_audio(tmp_path / "long.wav")


def test_non_finite_samples_become_zero(tmp_path):
    soundfile.write(tmp_path / "a.wav", [0.5, np.nan, np.inf, -0.25], SAMPLE_RATE, "FLOAT")
    assert read_audio(tmp_path / "a.wav").samples == pytest.approx([0.5, 0, 0, -0.25])


@pytest.mark.parametrize("gains", [(1, 1), (1, -1), (1, -1, 1, -1)])
def test_channels_of_either_polarity_mix_to_same_signal(tmp_path, gains):
    expected = make_voice(1, seconds=1).samples
    channels = np.outer(expected, gains)
    soundfile.write(tmp_path / "a.wav", channels, SAMPLE_RATE, "FLOAT")
    sounds = [
        read_audio(tmp_path / "a.wav"),
        Sound(channels, SAMPLE_RATE),
        Sound(channels.T, np.int64(SAMPLE_RATE)),
        Sound(channels.tolist(), float(SAMPLE_RATE)),
    ]
    for sound in sounds:
        assert sound.seconds == 1
        np.testing.assert_allclose(sound.samples, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("samples", "rate", "expected_message"),
    [
        (np.zeros((480, 640)), 16000, r"shape .* not \(480, 640\)"),
        (np.zeros((9, 2, 2)), 16000, "shape"),
        ([[0.1], [0.1, 0.2]], 16000, "shape"),
        ("a.wav", 16000, "numbers"),
        ([0.1], 16, "rate .* not 16"),
        ([0.1], float("nan"), "rate"),
        (16000, [0.1], "rate"),
    ],
)
def test_invalid_sound_is_refused_with_cause(samples, rate, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Sound(samples, rate)
