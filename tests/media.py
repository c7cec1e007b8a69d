"""Writes test videos and audio with features that OpenCV's writer lacks."""

from fractions import Fraction

import av

_MILLISECOND = Fraction(1, 1000)


def write_media(
    path,
    frames=(),
    sound=None,
    *,
    rate=10,
    times=None,
    pixel_aspect_ratio=None,
    rotation=None,
    codec="mpeg4",
    sound_codec="aac",
    sound_delay_seconds=0,
):
    """Write RGB `frames` and `sound` in the format of the suffix of `path`, and return `path`.

    `times` holds each frame's timestamp in seconds. `rotation` is a pair of the counterclockwise
    angle in degrees and whether to mirror.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"movflags": "faststart"} if path.suffix in (".mp4", ".m4a") else {}
    with av.open(str(path), "w", options=options) as container:
        if frames:
            video_stream = container.add_stream(codec, rate)
            encoder = video_stream.codec_context
            encoder.height, encoder.width = frames[0].shape[:2]
            encoder.qmax = 3 if codec == "mpeg4" else 40
            if times:
                encoder.time_base = _MILLISECOND
            if pixel_aspect_ratio:
                encoder.sample_aspect_ratio = pixel_aspect_ratio
            if rotation:
                video_stream.set_display_rotation(*rotation)
        if sound:
            audio_stream = container.add_stream(sound_codec, 48_000, layout="mono")
        for index, image in enumerate(frames):
            video_frame = av.VideoFrame.from_ndarray(image)
            if times:
                video_frame.pts = round(times[index] * 1000)
                video_frame.time_base = _MILLISECOND
            container.mux(video_stream.encode(video_frame))
        if frames:
            container.mux(video_stream.encode())
        if sound:
            samples = sound.samples[None].astype("f4")
            audio_frame = av.AudioFrame.from_ndarray(samples, "flt", "mono")
            audio_frame.rate = sound.rate
            audio_frame.time_base = Fraction(1, sound.rate)
            audio_frame.pts = sound_delay_seconds * sound.rate
            container.mux([*audio_stream.encode(audio_frame), *audio_stream.encode()])
    return path
