"""Checks for a display and for system libraries, with the commands that install them."""

import ctypes
import os
import re
import shutil
import sys
from collections.abc import Iterable

# Maps each library to its Debian and Arch packages. dnf and zypper accept the library's name.
_QT_LIBRARIES = {
    "libGL.so.1": ("libgl1", "libglvnd"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libgthread-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libxcb.so.1": ("libxcb1", "libxcb"),
    "libEGL.so.1": ("libegl1", "libglvnd"),
    "libX11.so.6": ("libx11-6", "libx11"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig"),
    "libfreetype.so.6": ("libfreetype6", "freetype2"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon"),
}
_QT_X11_LIBRARIES = _QT_LIBRARIES | {
    "libX11-xcb.so.1": ("libx11-xcb1", "libx11"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm"),
    "libxcb-image.so.0": ("libxcb-image0", "xcb-util-image"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms"),
    "libxcb-randr.so.0": ("libxcb-randr0", "libxcb"),
    "libxcb-render-util.so.0": ("libxcb-render-util0", "xcb-util-renderutil"),
    "libxcb-render.so.0": ("libxcb-render0", "libxcb"),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb"),
    "libxcb-shm.so.0": ("libxcb-shm0", "libxcb"),
    "libxcb-sync.so.1": ("libxcb-sync1", "libxcb"),
    "libxcb-util.so.1": ("libxcb-util1", "xcb-util"),
    "libxcb-xfixes.so.0": ("libxcb-xfixes0", "libxcb"),
    "libxcb-xkb.so.1": ("libxcb-xkb1", "libxcb"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11"),
}
PORTAUDIO = "libportaudio.so.2"
_PACKAGES = _QT_X11_LIBRARIES | {PORTAUDIO: ("libportaudio2", "portaudio")}
_MISSING_DLL_REMEDY = (
    "A system library is missing, most likely the Visual C++ runtime. Install it with "
    "`winget install Microsoft.VCRedist.2015+.x64`. An N edition of Windows also needs the "
    "Media Feature ModelPack, from Settings → Optional features."
)


def diagnose_display() -> str | None:
    """Return why no window can open, with the remedy, or None if one can.

    This does not use Qt, which would abort the process on failure.
    """
    platform = os.environ.get("QT_QPA_PLATFORM", "")
    if platform.startswith(("offscreen", "minimal")):
        return f"QT_QPA_PLATFORM is {platform}, so no window can be seen. Unset it."
    if sys.platform != "linux":
        return None
    is_x11 = platform == "xcb" or not (platform or os.environ.get("WAYLAND_DISPLAY"))
    if is_x11 and not os.environ.get("DISPLAY"):
        return "There is no display. Start from a desktop, or see `minuteface --help` for commands."
    if missing_libraries := [
        library
        for library in (_QT_X11_LIBRARIES if is_x11 else _QT_LIBRARIES)
        if not _can_load(library)
    ]:
        command = format_install_command(missing_libraries)
        return f"The window needs system libraries. Install them with `{command}`."
    return None


def diagnose_import_error(error: BaseException) -> str | None:
    """Return the remedy if `error` is an `ImportError` due to a missing system library."""
    if not isinstance(error, ImportError):
        return None
    if "DLL load failed" in str(error):
        return f"{error}\n{_MISSING_DLL_REMEDY}"
    match = re.search(r"(lib\S+): cannot open shared object file", str(error))
    if not match or match[1] not in _PACKAGES:
        return None
    # The loader reports only the first missing library.
    missing_libraries = [
        match[1],
        *(library for library in _QT_LIBRARIES if not _can_load(library)),
    ]
    command = format_install_command(missing_libraries)
    return f"The system lacks {match[1]}. Install it with `{command}`."


def format_install_command(libraries: Iterable[str]) -> str:
    """Return the shell command that installs `libraries` on this Linux system (default: apt)."""
    package_manager = next(filter(shutil.which, ("apt", "dnf", "zypper", "pacman")), "apt")
    if package_manager in ("dnf", "zypper"):
        packages = {f"'{library}()(64bit)'" for library in libraries}
    else:
        packages = {_PACKAGES[library][package_manager == "pacman"] for library in libraries}
    operation = "-S" if package_manager == "pacman" else "install"
    return f"sudo {package_manager} {operation} {' '.join(sorted(packages))}"


def _can_load(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
