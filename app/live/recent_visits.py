"""The entries of the window's visit bar."""

from recognition import Recognizer, Visit
from widgets.live.visit_bar import MAX_VISIT_ENTRIES, VisitEntry


class RecentVisits:
    """Each recent person's latest visit, in a stable order, so that the buttons do not move."""

    def __init__(self) -> None:
        self._visits: dict[tuple[str | None, int | None], Visit] = {}  # by person id and visitor

    def update_entries(self, recognizer: Recognizer) -> tuple[VisitEntry, ...]:
        """Return the open visits of `recognizer`, and the latest that have ended."""
        open_visits = {(visit.person, visit.visitor): visit for visit in recognizer.list_visits()}
        open_ids = {visit.id for visit in open_visits.values()}
        members = recognizer.get_gallery().members
        entries = {}
        for key, visit in (self._visits | open_visits).items():
            is_open = key in open_visits
            crop = None
            if visit.visitor is None:
                member = members.get(visit.person or "")
                is_current = bool(member and member.person.name == visit.name)
            else:
                faces = recognizer.list_visitor_faces(visit.visitor)
                is_current = bool(faces)  # a visitor who was enrolled has none
                if faces:
                    crop = min(faces, key=lambda face: face.quality.off_axis_angle).crop.image
            if is_open or (is_current and visit.id not in open_ids):
                entries[key] = VisitEntry(visit, is_open, crop)
        ranking = sorted(entries, key=lambda key: (entries[key].is_open, entries[key].visit.id))
        for key in ranking[:-MAX_VISIT_ENTRIES]:
            del entries[key]
        self._visits = {key: entry.visit for key, entry in entries.items()}
        return tuple(entries.values())
