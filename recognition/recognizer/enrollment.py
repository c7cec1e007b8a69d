"""The methods of `Recognizer` that add samples to the gallery."""

from collections.abc import Iterable
from datetime import datetime

from recognition.analysis import Face
from recognition.errors import InputError
from recognition.gallery.enrollment import Enrollment, create_subject_selector, enroll_person
from recognition.gallery.identification import (
    CueSource,
)
from recognition.gallery.speakers import AudioSource
from recognition.gallery.updates import (
    LabelMismatch,
    confirm_face,
    find_label_mismatch,
    reject_face,
)
from recognition.parallel import limit_blas_threads
from recognition.people import (
    NO_CUES,
    Cues,
    Details,
    Gender,
    compute_birth_year,
    compute_week_slot,
)
from recognition.progress import Progress, ignore_progress
from recognition.recognizer.base import RecognizerBase
from recognition.results import FaceResult
from recognition.stream.enrollment_guide import PAUSE_TIMEOUT_SECONDS, EnrollmentGuide
from recognition.stream.inputs import (
    FaceSource,
    collect_faces,
    split_sources,
)
from recognition.values import to_bool, to_datetime, to_int, to_tuple


class EnrollmentMixin(RecognizerBase):
    """Enrollment, and corrections of decisions."""

    @limit_blas_threads()
    def enroll(
        self,
        name: str,
        sources: FaceSource | AudioSource | Iterable[FaceSource | AudioSource],
        *,
        gender: Gender | None = None,
        age: float | None = None,
        height: float | None = None,
        usual_times: Iterable[datetime] = (),
        pick: int | None = None,
        voice: bool = False,
        cues: CueSource = NO_CUES,
        progress: Progress = ignore_progress,
    ) -> Enrollment:
        """Enroll `name` from `sources`: files, directories, arrays, faces or sounds.

        An enrolled `name` gains samples. `age` is in years, and `height` in centimeters.
        Raises `EnrollmentError` if nothing is usable, and `UnsureError` if `sources` show several
        people and none dominates. `pick` then selects one of its `choices`, counting from 1.
        `voice` states that the sound of the videos is this person's voice; otherwise it is unused.
        """
        name = self.store.get_canonical_name(name)
        today = cues.time if isinstance(cues, Cues) and cues.time else datetime.now()
        birth_year = None if age is None else compute_birth_year(age, today)
        usual_slots = tuple(
            map(compute_week_slot, to_tuple(usual_times, "usual_times", to_datetime))
        )
        details = Details(gender, birth_year, height, usual_slots)
        visual_sources, audio_sources = split_sources(
            sources, self._channel_order, to_bool(voice, "voice")
        )
        faces = [source for source in visual_sources if isinstance(source, Face)]
        gallery = self._get_compatible_gallery(faces)
        pick = None if pick is None else to_int(pick, "pick")
        selector = create_subject_selector(name, pick, self.store, gallery)
        collect_faces(visual_sources, self.get_analyzer(), selector, progress, self.config.tracker)
        face_cues = next((face.cues for face in faces if isinstance(face, FaceResult)), NO_CUES)
        return enroll_person(
            self.store,
            self.get_gallery(),
            name,
            details,
            selector,
            audio_sources,
            cues,
            face_cues,
            progress,
        )

    def list_visitor_faces(self, visitor: int) -> list[FaceResult]:
        """Return the faces in memory of the unknown person number `visitor`, oldest first."""
        self.get_gallery()
        return self._visits.list_visitor_faces(to_int(visitor, "visitor"))

    @limit_blas_threads()
    def enroll_visitor(
        self,
        visitor: int,
        name: str,
        *,
        gender: Gender | None = None,
        age: float | None = None,
        height: float | None = None,
        cues: CueSource = NO_CUES,
    ) -> Enrollment:
        """Enroll the unknown person number `visitor` as `name`, from the faces of all their visits.

        The keywords are as in `enroll`. Raises `InputError` if no face of `visitor` is in memory.
        """
        if not (faces := self.list_visitor_faces(visitor)):
            raise InputError(f"No clear face of Visitor {visitor} is in memory.")
        name = self.store.get_canonical_name(name)
        birth_year = None if age is None else compute_birth_year(age, datetime.now())
        gallery = self.get_gallery()
        selector = create_subject_selector(name, None, self.store, gallery)
        selector.add_faces(f"Visitor {visitor}", faces)
        details = Details(gender, birth_year, height)
        enrollment = enroll_person(
            self.store, gallery, name, details, selector, (), cues, faces[-1].cues, self._progress
        )
        self._visits.visitors.remove(visitor)
        return enrollment

    def guide(self, patience: float = PAUSE_TIMEOUT_SECONDS) -> EnrollmentGuide:
        """Create a guide through several head poses, to be fed with the results of `process`.

        It times out after a pause of `patience` seconds.
        """
        return EnrollmentGuide(self.get_gallery().model_pack.space, patience)

    def doubt(self, face: FaceResult, name: str) -> LabelMismatch | None:
        """Return the crops to show before `confirm` if `name` is under 1 % likely for `face`."""
        return find_label_mismatch(self.store, self._get_compatible_gallery([face]), face, name)

    @limit_blas_threads()
    def confirm(self, face: FaceResult, name: str | None = None, *, force: bool = False) -> None:
        """Store `face` and its cues under `name`, by default that of the identified person.

        Raises `LabelMismatchError` if `name` is under 1 % likely for `face`, unless `force` is set.
        """
        confirm_face(self.store, self._get_compatible_gallery([face]), face, name, force)

    def reject(self, face: FaceResult, name: str | None = None) -> None:
        """Store `face` as a negative sample of `name`, by default of the identified person."""
        reject_face(self.store, self._get_compatible_gallery([face]), face, name)
