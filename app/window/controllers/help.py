"""The Help menu: the user guide, the shortcuts, and About with the models' terms."""

from enum import StrEnum
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices, QKeySequence
from PySide6.QtWidgets import QWidget

from app.window.menus import Menus, add_action
from recognition.media import ASSETS_DIRECTORY
from widgets.dialogs.help import HelpDialog


class _Topic(StrEnum):
    GUIDE = "guide"  # the stem of `guide.md`, so that a link to that file checks this topic
    SHORTCUTS = "shortcuts"
    ABOUT = "about"


# A wheel has the docs among its assets, and a checkout has them at the top level.
DOCS_DIRECTORY = (
    ASSETS_DIRECTORY / "docs"
    if (ASSETS_DIRECTORY / "docs").is_dir()
    else ASSETS_DIRECTORY.parent / "docs"
)
_TOPIC_TITLES = {
    _Topic.GUIDE: "User guide",
    _Topic.SHORTCUTS: "Keyboard shortcuts",
    _Topic.ABOUT: "About Minuteface",
}
_TOPIC_SHORTCUTS = {_Topic.GUIDE: "F1", _Topic.SHORTCUTS: "Ctrl+/"}
_ABOUT_TEMPLATE = """# Minuteface {version}

Enroll at your webcam, be recognized live, and see why. Nothing leaves this computer.

The program is under the MIT licence. Its icons are Lucide's, under the ISC licence. SFace, which is
a download, is under Apache-2.0.

{purpose}

{terms}

The [model card](MODEL_CARD.md) has the training data and the known weaknesses.
"""


class HelpController:
    """Shows the bundled documents, without network access."""

    def __init__(self, *, window: QWidget, menus: Menus) -> None:
        self._window = window
        self._menus = menus
        for topic, title in _TOPIC_TITLES.items():
            shortcut = _TOPIC_SHORTCUTS.get(topic, "")
            add_action(menus.help, f"&{title}", partial(self._show_topic, topic), shortcut)

    @cached_property
    def dialog(self) -> HelpDialog:
        """The help dialog, which is created on first use."""
        dialog = HelpDialog(
            self._window, {topic.value: title for topic, title in _TOPIC_TITLES.items()}
        )
        dialog.topic_selected.connect(lambda key: self._show_topic(_Topic(key)))
        dialog.page.anchorClicked.connect(self._open_link)
        return dialog

    def _show_topic(self, topic: _Topic) -> None:
        markdown = (DOCS_DIRECTORY / "guide.md").read_text("utf-8")
        if topic is _Topic.SHORTCUTS:
            markdown = _extract_section(markdown, "Keyboard") + self._format_menu_shortcuts()
        elif topic is _Topic.ABOUT:
            model_card = (ASSETS_DIRECTORY / "MODEL_CARD.md").read_text("utf-8")
            markdown = _ABOUT_TEMPLATE.format(
                version=version("minuteface"),
                purpose=model_card.split("\n\n")[1],
                terms=_extract_section(model_card, "Data and terms"),
            )
        self.dialog.show_page(topic, markdown, DOCS_DIRECTORY)

    def _format_menu_shortcuts(self) -> str:
        native_format = QKeySequence.SequenceFormat.NativeText
        rows = [
            f"| `{action.shortcut().toString(native_format)}` "
            f"| {menu.menuAction().iconText()} → {action.iconText()} |"
            for menu in self._menus.all
            for action in menu.actions()
            if not action.shortcut().isEmpty()
        ]
        header = "\n## The menus' keys on this system\n\n| Keys | Item |\n|---|---|"
        return "\n".join([header, *rows])

    def _open_link(self, url: QUrl) -> None:
        if url.scheme() in ("http", "https"):
            QDesktopServices.openUrl(url)
            return
        file_name = Path(url.path()).name or "guide.md"
        for path in (DOCS_DIRECTORY / file_name, ASSETS_DIRECTORY / file_name):
            if path.is_file():
                markdown = path.read_text("utf-8")
                self.dialog.show_page(path.stem, markdown, DOCS_DIRECTORY, heading=url.fragment())
                return


def _extract_section(markdown: str, heading: str) -> str:
    heading_line = f"## {heading}\n"
    return heading_line + markdown.partition(heading_line)[2].partition("\n## ")[0]
