"""The methods of `Recognizer` that identify photos and voices, and compare clips."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from recognition.analysis import Face
from recognition.arrays import Image
from recognition.comparison import Clip, Comparison, compare_clips
from recognition.gallery.identification import (
    CueSource,
    add_voice_scores,
    create_evidence,
    identify_batch,
    identify_faces,
    identify_frame,
    identify_speaker,
)
from recognition.gallery.speakers import AudioSource
from recognition.parallel import limit_blas_threads
from recognition.people import (
    NO_CUES,
    Cues,
)
from recognition.progress import Progress, ignore_progress, track_progress
from recognition.recognizer.base import RecognizerBase
from recognition.results import Decision, FaceResult, FileResult, FrameResult
from recognition.sketch.search import SketchSearch
from recognition.stream.inputs import (
    FaceSource,
    ImageSource,
    analyze_photos,
    list_image_sources,
    list_visual_sources,
    load_image,
)
from recognition.voice.utterance import Utterance


class IdentificationMixin(RecognizerBase):
    """Identification that stores nothing."""

    def identify(self, picture: ImageSource, cues: CueSource = NO_CUES) -> FrameResult:
        """Identify the faces in the image `picture`. Measured `cues` override the estimates."""
        image = load_image(picture, self._channel_order)
        faces = self.judge(self._analyze_image(image), cues)
        return FrameResult(image, faces, seconds=0.0, generation=self.get_gallery().generation)

    def identify_together(
        self,
        pictures: ImageSource | Iterable[ImageSource],
        cues: CueSource = NO_CUES,
        progress: Progress = ignore_progress,
    ) -> list[FileResult]:
        """Identify the faces in `pictures` (images or directories) jointly, on one graph.

        Nothing is stored. To save memory, the returned faces have no image.
        """
        sources = list_image_sources(pictures, self._channel_order)
        analyzed = analyze_photos(
            track_progress(sources, "Describing faces", progress), self.get_analyzer(), len(sources)
        )
        file_results = []
        faces_by_photo = []
        for file_result, faces in analyzed:
            file_results.append(file_result)
            faces_by_photo.append([face.without_image() for face in faces])
        results_by_photo = self.judge_together(faces_by_photo, cues, progress)
        return [
            replace(file_result, faces=face_results)
            for file_result, face_results in zip(file_results, results_by_photo, strict=True)
        ]

    def look(self, picture: ImageSource) -> list[Face]:
        """Detect and embed the faces in `picture`, largest first, without identifying them."""
        return self._analyze_image(load_image(picture, self._channel_order))

    @limit_blas_threads()
    def judge(self, faces: Sequence[Face], cues: CueSource = NO_CUES) -> tuple[FaceResult, ...]:
        """Identify the `faces` that `look` returned for one photo."""
        return identify_faces(faces, cues, self._get_compatible_gallery(faces))

    def judge_together(
        self,
        photos: Sequence[Sequence[Face]],
        cues: CueSource = NO_CUES,
        progress: Progress = ignore_progress,
    ) -> list[tuple[FaceResult, ...]]:
        """Identify the faces that `look` returned for each of `photos` jointly, on one graph.

        Labels propagate from confident matches to harder faces.
        """
        gallery = self._get_compatible_gallery(face for faces in photos for face in faces)
        return identify_batch(photos, cues, gallery, progress)

    @limit_blas_threads()
    def hear(self, sound: AudioSource) -> Utterance:
        """Extract the speech from `sound`, without identifying the speaker."""
        return self.get_gallery().speakers.extract_utterance(sound)

    @limit_blas_threads()
    def identify_voice(self, sound: AudioSource, cues: Cues = NO_CUES) -> Decision:
        """Identify the speaker in `sound`."""
        return identify_speaker(self.hear(sound), cues, self.get_gallery())

    @limit_blas_threads()
    def fuse(self, face: FaceResult, sound: AudioSource) -> FaceResult:
        """Identify `face` again, with the voice in `sound` as further evidence.

        The voice alone never names the face, so an unclear face stays unclear, unless a stream has
        detected that it is speaking.
        """
        utterance = self.hear(sound)
        gallery = self._get_compatible_gallery([face])
        evidence = create_evidence(face, gallery.score_faces([face.node])[0], face.cues)
        voice_scores = {} if utterance.quality_issue else gallery.speakers.score_speakers(utterance)
        # The speaker may be off camera, so a voice needs a comparable face or visible speech.
        if not evidence.quality_issue:
            voice_scores = {
                person_id: score
                for person_id, score in voice_scores.items()
                if gallery.members[person_id].person.face_samples
            }
        elif not face.is_speaking:
            voice_scores = {}
        evidence = add_voice_scores(evidence, face, voice_scores, gallery)
        return identify_frame([face], [evidence], gallery)[0]

    def listen(self, sound: AudioSource) -> Utterance:
        """Give `process` the last few seconds of `sound`, as a cue for the speaking face."""
        utterance = self.hear(sound)
        self.get_stream().listen(utterance)
        return utterance

    def compare(
        self,
        a: FaceSource | Iterable[FaceSource],
        b: FaceSource | Iterable[FaceSource],
        progress: Progress = ignore_progress,
    ) -> Comparison:
        """Test whether `a` and `b` (videos, directories or images) show the same person.

        Nothing is stored. Raises `InputError` if either has no single, usable subject.
        """
        self.get_gallery(progress)
        analyzer = self.get_analyzer()
        first_sources = list_visual_sources(a, self._channel_order)
        second_sources = list_visual_sources(b, self._channel_order)
        self._get_compatible_gallery(
            source for source in (*first_sources, *second_sources) if isinstance(source, Face)
        )
        first = Clip.read(first_sources, analyzer, progress, self.config.tracker)
        second = Clip.read(second_sources, analyzer, progress, self.config.tracker)
        return compare_clips(first, second, analyzer.model_pack.space)

    def sketch_search(self) -> SketchSearch:
        """Create a search that ranks a photo directory, or the enrolled people, by a sketch."""
        return SketchSearch(self.store, self.settings.detector)

    @limit_blas_threads()
    def _analyze_image(self, image: Image) -> list[Face]:
        return self.get_analyzer().analyze_image(image)
