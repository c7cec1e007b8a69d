"""The dialog that compares two clips."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from recognition import SAME_PERSON_THRESHOLD, Clip, Comparison, format_count, format_percent
from widgets.common.controls import (
    STRETCH,
    FileDropMixin,
    create_button,
    create_column,
    create_elided_label,
    create_label,
    create_paragraph,
    create_plain_tooltip,
    create_row,
    with_accessible_name,
)
from widgets.common.images import to_qimage
from widgets.common.tile_grid import Tile, TileGrid

_DROP_HINT = "Drop a video, a folder or a photo here"


class ClipPane(FileDropMixin, QWidget):
    """The name and the key frames of one clip, with buttons to choose it."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self.title = create_elided_label(title, bold=True)
        self.note = create_elided_label(secondary=True)
        self.file_button = with_accessible_name(create_button("File…"), f"{title}: choose a file")
        self.directory_button = with_accessible_name(
            create_button("Folder…"), f"{title}: choose a folder"
        )
        self.key_frame_grid = TileGrid(f"{title}: key frames", 3)
        self._placeholder = _DROP_HINT
        top = create_row(self.title, self.file_button, self.directory_button, grow=self.title)
        self.setLayout(create_column(top, self.key_frame_grid, self.note, grow=self.key_frame_grid))

    def show_path(self, path: Path) -> None:
        """Show the name of `path`, which has not been analyzed yet."""
        self.title.setText(path.name)
        self.title.setToolTip(create_plain_tooltip(str(path)))
        self._placeholder = "Its key frames will show here"
        self.clear()

    def show_clip(self, clip: Clip, best_index: int) -> None:
        """Show the key frames of `clip`, and mark the one at `best_index`."""
        images = [to_qimage(face.crop.image) for face in clip.key_frames]
        self.key_frame_grid.show_tiles(
            [Tile(image, is_marked=index == best_index) for index, image in enumerate(images)]
        )
        skipped_text = f" · {format_count(len(clip.skipped), 'file')} left out" * bool(clip.skipped)
        self.note.setText(format_count(len(images), "key frame") + skipped_text)
        reasons = "\n".join(map(str, clip.skipped[:8]))
        self.note.setToolTip(reasons and create_plain_tooltip(reasons))

    def clear(self) -> None:
        """Remove the key frames and the note."""
        self.key_frame_grid.show_tiles((), self._placeholder)
        self.note.setText("")
        self.note.setToolTip("")


class ComparisonDialog(FileDropMixin, QDialog):
    """Two clip panes above the result of their comparison."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Compare clips")
        self.setAcceptDrops(True)
        self.resize(860, 620)
        self.clip_panes = ClipPane("First clip"), ClipPane("Second clip")
        self.best_pair = TileGrid("Best pair", 2)
        self.best_pair.setFixedSize(270, 138)
        self.verdict = create_label(scale=1.9, bold=True)
        self.detail = create_paragraph()
        self.detail.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.compare_button = create_button("Compare again")
        self.compare_button.setEnabled(False)
        buttons = create_row(STRETCH, self.compare_button, create_button("Close", self.close))
        text_column = create_column(self.verdict, self.detail, buttons, grow=self.detail)
        clip_panes = create_row(*self.clip_panes)
        result_row = create_row(self.best_pair, text_column, grow=text_column)
        for row in (clip_panes, result_row):
            row.setSpacing(14)
        self.setLayout(create_column(clip_panes, result_row, margin=14, grow=clip_panes))
        self.show_message("Choose or drop two videos, folders or photos. Nothing is stored.")

    def show_message(self, text: str) -> None:
        """Show `text` instead of a comparison."""
        for pane in self.clip_panes:
            pane.clear()
        self.best_pair.show_tiles((), "The best pair")
        self.verdict.setText("The same person?")
        self.detail.setText(text)

    def show_comparison(self, result: Comparison) -> None:
        """Show the key frames, the best pair and the verdict of `result`."""
        clips = result.first, result.second
        for pane, clip, best_index in zip(self.clip_panes, clips, result.best_pair, strict=True):
            pane.show_clip(clip, best_index)
        self.best_pair.show_tiles(
            [
                tile
                for pane in self.clip_panes
                for tile in pane.key_frame_grid.tiles
                if tile.is_marked
            ]
        )
        self.verdict.setText(result.verdict)
        caveat = "" if result.same else "\nThis does not prove that they are two people."
        self.detail.setText(
            f"The probability of one person is {format_percent(result.probability)}; a match needs "
            f"{format_percent(SAME_PERSON_THRESHOLD)}.\n"
            f"The best pair, framed in blue, has a similarity of {result.score:.2f}.{caveat}"
        )
