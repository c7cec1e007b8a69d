"""The menu bar, and functions that add actions to a menu."""

from collections.abc import Callable, Mapping

from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QMenu, QMenuBar


class Menus:
    """The top-level menus of `menu_bar`."""

    def __init__(self, menu_bar: QMenuBar) -> None:
        self.file = menu_bar.addMenu("&File")
        self.people = menu_bar.addMenu("&People")
        self.recognition = menu_bar.addMenu("&Recognition")
        self.tools = menu_bar.addMenu("&Tools")
        self.view = menu_bar.addMenu("&View")
        self.help = menu_bar.addMenu("&Help")
        self.all = (self.file, self.people, self.recognition, self.tools, self.view, self.help)


def add_action(
    menu: QMenu, text: str, on_trigger: Callable[[], object], shortcut: str = ""
) -> QAction:
    """Append an action to `menu` that calls `on_trigger` without arguments."""
    action = menu.addAction(text)
    action.setShortcut(shortcut)
    action.triggered.connect(lambda: on_trigger())
    return action


def add_toggle(
    menu: QMenu, text: str, on_toggle: Callable[[bool], object], shortcut: str = ""
) -> QAction:
    """Append a checkable action. `on_toggle` receives the user's changes, not `setChecked`."""
    action: QAction = add_action(menu, text, lambda: on_toggle(action.isChecked()), shortcut)
    action.setCheckable(True)
    return action


def add_choices[Key](
    menu: QMenu, text_by_key: Mapping[Key, str], on_select: Callable[[Key], object]
) -> dict[Key, QAction]:
    """Append mutually exclusive actions, and return them by key. `on_select` receives the key."""
    group = QActionGroup(menu)
    actions = {}
    for key, text in text_by_key.items():
        action = group.addAction(menu.addAction(text))
        action.setCheckable(True)
        action.triggered.connect(lambda _=False, key=key: on_select(key))
        actions[key] = action
    return actions
