"""Push buttons with the theme's style and icons."""

from PySide6.QtCore import QEvent, QRectF, QSize, Qt, QTimer
from PySide6.QtGui import QAction, QIcon, QKeySequence, QPainter, QPalette, QPixmap, QShowEvent
from PySide6.QtWidgets import QPushButton, QSizePolicy

from widgets.icons import draw_icon
from widgets.theme import create_button_style_sheet

# Lengths in line heights, so that a button scales with its font.
_HEIGHT = 1.9
_ICON_SIDE = 1.1
_AVATAR_SIDE = 1.5
_ICON_GAP = 0.2
_PADDING = 0.6


class Button(QPushButton):
    """A `QPushButton` whose icon follows the palette, and whose size follows the font."""

    def __init__(self, text: str = "", icon_name: str = "") -> None:
        """`icon_name` is the name of a Lucide icon, or empty for a button with text only."""
        super().__init__(text, autoDefault=False)
        self.is_compact = False
        self._label = text
        self._icon_name = icon_name
        self._avatar: QIcon | None = None
        self._restyle_timer = QTimer(self, singleShot=True, interval=0)
        self._restyle_timer.timeout.connect(self._update_style)
        self.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._update_style()

    @property
    def is_primary(self) -> bool:
        """Whether the button is highlighted as the next action."""
        return bool(self.property("primary"))

    def set_primary(self, is_primary: bool) -> None:
        """Highlight the button as the next action, like a dialog's default button."""
        if is_primary != self.is_primary:
            self.setProperty("primary", is_primary)
            self.style().polish(self)  # style sheets do not track dynamic properties
            self._update_icon()

    def set_compact(self, is_compact: bool) -> None:
        """Show the icon only, or the icon and the label."""
        if is_compact != self.is_compact:
            self.is_compact = is_compact
            self.setAccessibleName(self.accessibleName() or self._label)
            self.set_label(self._label)

    def set_label(self, label: str) -> None:
        """Set the text that is shown while the button is not compact. The shortcut is preserved."""
        self._label = label
        shortcut = self.shortcut()
        self.setText("" if self.is_compact else label)
        self.setShortcut(shortcut)
        self._update_icon()

    def set_avatar(self, avatar: QIcon | None) -> None:
        """Show `avatar` instead of the named icon, or restore that icon with None."""
        self._avatar = avatar
        self._update_icon()

    def sizeHint(self) -> QSize:
        line_height = self.fontMetrics().height()
        height = round(_HEIGHT * line_height)
        if self.is_compact:
            return QSize(height, height)
        return QSize(super().sizeHint().width() + round(2 * _PADDING * line_height), height)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def showEvent(self, event: QShowEvent) -> None:
        self._update_style()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.FontChange:
            self._update_icon()
        elif event.type() == QEvent.Type.PaletteChange:
            self._restyle_timer.start()  # deferred, because a style sheet changes the palette too

    def _get_theme_palette(self) -> QPalette:
        """Return the inherited palette, without the style sheet's overrides."""
        parent = self.parentWidget()
        return parent.window().palette() if parent else QPalette()

    def _update_style(self) -> None:
        style_sheet = create_button_style_sheet(self._get_theme_palette())
        if style_sheet != self.styleSheet():
            self.setStyleSheet(style_sheet)
            self._update_icon()

    def _update_icon(self) -> None:
        line_height = self.fontMetrics().height()
        side = round(line_height * (_AVATAR_SIDE if self._avatar else _ICON_SIDE))
        gap = round(line_height * _ICON_GAP) if self.text() else 0
        gap *= 2 if self._avatar else 1  # an avatar is centered, so only half the gap follows it
        self.setIconSize(QSize(side + gap, side))
        self.setIcon(self._avatar or self._render_icon())

    def _render_icon(self) -> QIcon:
        icon = QIcon()
        if not self._icon_name:
            return icon
        palette = self._get_theme_palette()
        role = (
            QPalette.ColorRole.HighlightedText if self.is_primary else QPalette.ColorRole.ButtonText
        )
        colors = {
            QIcon.Mode.Normal: palette.color(QPalette.ColorGroup.Active, role),
            QIcon.Mode.Disabled: palette.color(
                QPalette.ColorGroup.Disabled, QPalette.ColorRole.ButtonText
            ),
        }
        side = self.iconSize().height()
        for mode, color in colors.items():
            pixmap = QPixmap(self.iconSize() * self.devicePixelRatioF())
            pixmap.setDevicePixelRatio(self.devicePixelRatioF())
            pixmap.fill(Qt.GlobalColor.transparent)
            with QPainter(pixmap) as painter:
                draw_icon(painter, QRectF(0, 0, side, side), self._icon_name, color)
            icon.addPixmap(pixmap, mode)
        return icon


class ActionButton(Button):
    """A button that triggers a `QAction`, and mirrors its text and state."""

    def __init__(self, action: QAction, icon_name: str, checked_icon_name: str = "") -> None:
        """`checked_icon_name`, if given, replaces `icon_name` while `action` is checked."""
        super().__init__()
        self._action = action
        self._icon_names = {False: icon_name, True: checked_icon_name or icon_name}
        self.setCheckable(action.isCheckable())
        self.clicked.connect(self._trigger_action)
        action.changed.connect(self._sync_with_action)
        self._sync_with_action()

    def _trigger_action(self) -> None:
        self._action.trigger()
        self._sync_with_action()  # the checked action of an exclusive group stays checked

    def _sync_with_action(self) -> None:
        action = self._action
        label = action.iconText().removesuffix("…")
        shortcut = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        tooltip = action.whatsThis() or label
        self._icon_name = self._icon_names[action.isChecked()]
        self.set_label(label)
        self.setAccessibleName(label)
        self.setToolTip(f"{tooltip} ({shortcut})" if shortcut else tooltip)
        self.setEnabled(action.isEnabled())
        self.setChecked(action.isChecked())
