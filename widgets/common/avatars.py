"""People's round face thumbnails, shared by all views."""

from collections.abc import Iterable, Mapping

from PySide6.QtCore import QObject, QRectF, Qt, Signal
from PySide6.QtGui import QIcon, QImage, QPainter, QPen

from recognition import Image, Person
from widgets.common.images import create_rounded_image, to_qicon
from widgets.common.painting import create_square
from widgets.icons import draw_icon
from widgets.theme import PersonColors, with_opacity

_ICON_SIDE = 96


class Avatars(QObject):
    """The enrolled people in name order, each with a face image and a color."""

    changed = Signal()

    def __init__(self, colors: PersonColors) -> None:
        super().__init__()
        self.colors = colors
        self.people: tuple[Person, ...] = ()
        self._images: dict[str, QImage] = {}

    def retain(self, people: Iterable[Person]) -> None:
        """Replace the list of people with `people`, and drop the images of everyone else."""
        self.people = tuple(sorted(people, key=lambda person: person.name.casefold()))
        self.add_images({})

    def add_images(self, images: Mapping[str, Image]) -> None:
        """Add or replace face crops. `images` maps a person id to a square uint8 RGB array."""
        all_images = self._images | {
            person_id: create_rounded_image(image) for person_id, image in images.items()
        }
        self._images = {
            person.id: all_images[person.id]
            for person in self.people
            if person.face_samples and person.id in all_images
        }
        self.changed.emit()

    def draw(self, painter: QPainter, rect: QRectF, person_id: str | None) -> None:
        """Draw the avatar of `person_id`, or a placeholder, into the square `rect`."""
        color = self.colors(person_id)
        border_width = max(rect.width() / 22, 1.5)
        disc = create_square(rect.center(), rect.width() - border_width)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        if image := self._images.get(person_id or ""):
            painter.drawImage(disc, image)
            painter.setBrush(Qt.BrushStyle.NoBrush)
        else:
            draw_icon(
                painter, create_square(rect.center(), 0.56 * rect.width()), "user-round", color
            )
            painter.setBrush(with_opacity(color, 0.15))
        painter.setPen(QPen(color, border_width))
        painter.drawEllipse(disc)

    def create_icon(self, person_id: str) -> QIcon:
        """Render the avatar of `person_id` as an icon for a button, a menu or a list."""
        image = QImage(_ICON_SIDE, _ICON_SIDE, QImage.Format.Format_ARGB32_Premultiplied)
        image.fill(Qt.GlobalColor.transparent)
        with QPainter(image) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self.draw(painter, QRectF(image.rect()), person_id)
        return to_qicon(image)
