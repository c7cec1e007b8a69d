"""Blocking file dialogs."""

from collections.abc import Iterable
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget


def format_file_filter(title: str, suffixes: Iterable[str]) -> str:
    """Return a Qt name filter called `title` for `suffixes`, such as `Videos (*.avi *.mp4)`."""
    return f"{title} ({' '.join(f'*{suffix}' for suffix in sorted(suffixes))})"


def choose_file(parent: QWidget, title: str, file_filter: str) -> Path | None:
    """Ask for an existing file that matches `file_filter`. Return None if canceled."""
    path = QFileDialog.getOpenFileName(parent, title, "", f"{file_filter};;All files (*)")[0]
    return Path(path) if path else None


def choose_directory(parent: QWidget, title: str) -> Path | None:
    """Ask for an existing directory. Return None if canceled."""
    path = QFileDialog.getExistingDirectory(parent, title)
    return Path(path) if path else None


def choose_save_path(parent: QWidget, title: str, default_name: str) -> Path | None:
    """Ask for an output path, proposing `default_name`. Return None if canceled."""
    file_filter = f"*{Path(default_name).suffix}"
    path = QFileDialog.getSaveFileName(parent, title, default_name, file_filter)[0]
    return Path(path) if path else None
