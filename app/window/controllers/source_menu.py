"""Choosing a camera, a network stream, a video, a directory of frames or the demo."""

from functools import partial

from PySide6.QtWidgets import QMenu

from app.live.messages import FrameUpdate
from app.live.worker import RecognitionWorker
from app.sources.demo import DemoScene
from app.sources.file_sources import FileSource
from app.sources.twins import TwinScene
from app.window.controllers.guest_mode import GuestModeController
from app.window.controllers.playback import PlaybackController
from app.window.frame import MainWindow
from app.window.menus import Menus, add_action, add_toggle
from recognition import InputError
from recognition.media import VIDEO_SUFFIXES
from recognition.sources import Camera, NetworkStream, Source, list_devices_with_timeout
from widgets.common.controls import create_button, truncate_label, with_accessible_name
from widgets.dialogs.files import choose_directory, choose_file, format_file_filter
from widgets.dialogs.message import show_message
from widgets.dialogs.stream import open_stream_dialog
from widgets.live.video_pane import VideoPane

_DEVICE_LIST_TIMEOUT_SECONDS = 1.5


class SourceMenuController:
    """Owns the status bar's source button, the File menu's open actions and camera mirroring."""

    def __init__(
        self,
        *,
        window: MainWindow,
        menus: Menus,
        worker: RecognitionWorker,
        video_pane: VideoPane,
        playback: PlaybackController,
        guest_mode: GuestModeController,
    ) -> None:
        self._window = window
        self._video = video_pane.video
        self._playback = playback
        self._guest_mode = guest_mode
        self._file_actions = [
            add_action(menus.file, "Open &video…", self._open_video, "Ctrl+O"),
            add_action(menus.file, "Open &folder of frames…", self._open_directory),
            add_action(menus.file, "Open &network stream…", self._open_stream),
            add_action(menus.file, "Play the &demo", self._play_demo),
            add_action(menus.file, "Play the t&wins demo", lambda: self._play(TwinScene())),
        ]
        self._mirror_action = add_toggle(menus.view, "&Mirror the camera", self._set_mirrored)
        self._mirror_action.setChecked(window.preferences.get("mirror", True))
        self.button = with_accessible_name(create_button("", icon="video"), "Source")
        self.menu = QMenu(window)
        self.menu.aboutToShow.connect(self._populate_menu)
        self.button.setMenu(self.menu)
        video_pane.open_video_button.clicked.connect(self._open_video)
        video_pane.play_demo_button.clicked.connect(self._play_demo)
        playback.source_started.connect(self._show_source)
        worker.frame_ready.connect(self._on_frame_ready)

    def _populate_menu(self) -> None:
        self.menu.clear()
        source = self._playback.source
        current_key = source.requested_device if isinstance(source, Camera) else None
        cameras = list_devices_with_timeout(_DEVICE_LIST_TIMEOUT_SECONDS)
        names = [camera.name for camera in cameras]
        for camera in cameras:
            text = camera.name.replace("&", "&&")
            if camera.seems_infrared:
                text += " (infrared)"
            if names.count(camera.name) > 1:
                text += f" (number {camera.number})"
            action = add_action(self.menu, text, partial(self._play_camera, camera.key))
            action.setCheckable(True)
            action.setChecked(camera.key == current_key)
        if not cameras:
            add_action(self.menu, "Camera (none found yet)", partial(self._play_camera, ""))
        self.menu.addSeparator()
        self.menu.addActions(self._file_actions)

    def _play(self, source: Source) -> None:
        self._guest_mode.confirm_source_change(source, partial(self._playback.play, source))

    def _play_camera(self, key: str) -> None:
        self._play(Camera(key))

    def _play_demo(self) -> None:
        self._play(DemoScene())

    def _open_video(self) -> None:
        file_filter = format_file_filter("Videos", VIDEO_SUFFIXES)
        if path := choose_file(self._window, "Open a video", file_filter):
            self._play(FileSource(path))

    def _open_directory(self) -> None:
        if path := choose_directory(self._window, "Open a folder of frames"):
            self._play(FileSource(path))

    def _open_stream(self) -> None:
        open_stream_dialog(self._window, self._play_stream)

    def _play_stream(self, url: str) -> None:
        try:
            self._play(NetworkStream(url))
        except InputError as error:
            show_message(self._window, "The stream cannot be opened", str(error))

    def _show_source(self, source: Source) -> None:
        self.button.set_label(f"Source: {truncate_label(source.name, max_length=26)}")
        self._video.mirrored = self._mirror_action.isChecked() and isinstance(source, Camera)

    def _on_frame_ready(self, update: FrameUpdate) -> None:
        """Show a camera's name, and store it as the default, once it delivers frames."""
        camera = self._playback.source
        preferences = self._window.preferences
        if isinstance(camera, Camera):
            self._show_source(camera)
            if update.position and camera.requested_device not in (
                "",
                preferences.get("camera", ""),
            ):
                preferences.set(camera=str(camera.requested_device))

    def _set_mirrored(self, is_mirrored: bool) -> None:
        self._window.preferences.set(mirror=is_mirrored)
        if source := self._playback.source:
            self._show_source(source)
