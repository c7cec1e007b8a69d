"""The light and dark themes, and the color of each person."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QGuiApplication, QPalette
from PySide6.QtWidgets import QApplication

UNKNOWN = QColor("#8d939c")
VIDEO_BACKGROUND = QColor("#101317")  # the same in both themes
WHITE = QColor("#ffffff")
SUCCESS = QColor("#34d399")
CAUTION = QColor("#ffc45c")
ALARM = QColor("#b3261e")
POSITIVE = QColor("#2f8fd0")
NEGATIVE = QColor("#d55e00")
# Okabe and Ito's colorblind-safe set, with a yellow that also shows on white.
_PERSON_COLORS = ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#0072b2", "#d55e00", "#c9bb2a")

Role = QPalette.ColorRole
_PALETTE = {  # light, dark
    (Role.Window,): ("#eff1f4", "#1c2026"),
    (Role.Base, Role.ToolTipBase): ("#ffffff", "#262b33"),
    (Role.AlternateBase,): ("#f3f5f8", "#2f353f"),
    (Role.Button,): ("#f8f9fb", "#2b313a"),
    (Role.Mid,): ("#cfd4db", "#454d5a"),
    (Role.WindowText, Role.Text, Role.ButtonText, Role.ToolTipText): ("#1b1f24", "#e8ebef"),
    (Role.PlaceholderText,): ("#606874", "#a0a8b4"),
    (Role.Highlight, Role.Accent): ("#0b6bb5", "#2a7fc4"),
    (Role.Link,): ("#0b6bb5", "#7cc0f5"),
    (Role.HighlightedText,): ("#ffffff", "#ffffff"),
}
_DISABLED_TEXT = ("#a2a9b3", "#7f8896")


class Theme(StrEnum):
    """The values are stored in `window.json`."""

    SYSTEM = "system"
    LIGHT = "light"
    DARK = "dark"


def apply_theme(theme: Theme) -> None:
    """Set the application's palette to `theme`."""
    system_is_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
    is_dark = system_is_dark if theme == Theme.SYSTEM else theme == Theme.DARK
    palette = QPalette(
        QColor(_PALETTE[Role.Button,][is_dark]), QColor(_PALETTE[Role.Window,][is_dark])
    )
    for roles, colors in _PALETTE.items():
        for role in roles:
            palette.setColor(role, QColor(colors[is_dark]))
    for role in (Role.WindowText, Role.Text, Role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor(_DISABLED_TEXT[is_dark]))
    # Otherwise a button with a style sheet would not inherit its parent's font and palette.
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_UseStyleSheetPropagationInWidgetStyles)
    QApplication.setPalette(palette)


def create_button_style_sheet(palette: QPalette) -> str:
    """Return the style sheet that gives a `QPushButton` flat colors from `palette`."""

    def format_fill_rules(selector: str, fill: QColor, border: QColor, text: QColor) -> str:
        return (
            f"{selector} {{ background: {fill.name()}; "
            f"border-color: {border.name()}; color: {text.name()}; }}"
            f"{selector}:hover {{ background: {blend(fill, text, 0.08).name()}; }}"
            f"{selector}:pressed {{ background: {blend(fill, text, 0.18).name()}; }}"
            f"{selector}:focus {{ border: 2px solid {palette.text().color().name()}; }}"
        )

    window = palette.window().color()
    accent = palette.accent().color()
    border = palette.mid().color()
    text = palette.buttonText().color()
    accent_text = palette.highlightedText().color()
    disabled_text = palette.color(QPalette.ColorGroup.Disabled, Role.ButtonText)
    enabled = "QPushButton:enabled"
    rules = [
        "QPushButton { border: 1px solid transparent; border-radius: 7px; outline: none; }",
        "QPushButton::menu-indicator { subcontrol-position: right center; right: 4px; }",
        f"QPushButton:disabled {{ color: {disabled_text.name()}; }}",
        f"QPushButton:disabled:!flat {{ border-color: {blend(window, border, 0.6).name()}; }}",
        format_fill_rules(f"{enabled}:!flat", palette.button().color(), border, text),
        format_fill_rules(f"{enabled}:flat", window, window, text),
        format_fill_rules(
            f"{enabled}:checked", blend(window, accent, 0.18), blend(window, accent, 0.6), text
        ),
        format_fill_rules(f"{enabled}:default", accent, accent, accent_text),
        format_fill_rules(f"{enabled}[primary=true]", accent, accent, accent_text),
    ]
    return "".join(rules)


def get_contrast_color(background: QColor) -> QColor:
    """Return the text color, near-black or white, that is legible on `background`."""
    luma = 0.3 * background.red() + 0.59 * background.green() + 0.11 * background.blue()
    return QColor("#0c0e11" if luma > 105 else "#ffffff")


def with_opacity(color: QColor, opacity: float) -> QColor:
    """Return `color` with an `opacity` from 0 to 1."""
    return QColor(color.red(), color.green(), color.blue(), round(255 * opacity))


def blend(start: QColor, end: QColor, fraction: float) -> QColor:
    """Interpolate in RGB from `start` (at `fraction` 0) to `end` (at 1)."""
    pairs = ((start.red(), end.red()), (start.green(), end.green()), (start.blue(), end.blue()))
    red, green, blue = (round(a + fraction * (b - a)) for a, b in pairs)
    return QColor(red, green, blue)


class PersonColors:
    """Assigns each person a color that is stable across views and gallery changes."""

    def __init__(self) -> None:
        self._color_by_person: dict[str, str] = {}

    def __call__(self, person_id: str | None) -> QColor:
        """Return the color of `person_id`, or `UNKNOWN` for None."""
        if person_id is None:
            return UNKNOWN
        if person_id not in self._color_by_person:
            self._color_by_person[person_id] = min(
                _PERSON_COLORS, key=Counter(self._color_by_person.values()).__getitem__
            )
        return QColor(self._color_by_person[person_id])

    def resolve_collisions(self, person_ids: Sequence[str]) -> None:
        """Where two of `person_ids` share a color, give the later one a free color, if any."""
        used_colors = [self(person_id).name() for person_id in person_ids]
        free_colors = [color for color in _PERSON_COLORS if color not in used_colors]
        for index, person_id in enumerate(person_ids):
            if free_colors and used_colors[index] in used_colors[:index]:
                self._color_by_person[person_id] = free_colors.pop(0)

    def retain(self, person_ids: Iterable[str]) -> None:
        """Assign colors to `person_ids`, and release all others."""
        person_ids = list(person_ids)
        self._color_by_person = {
            person_id: self._color_by_person[person_id]
            for person_id in person_ids
            if person_id in self._color_by_person
        }
        for person_id in person_ids:
            self(person_id)
