"""Temporary changes to libraries' process-wide settings, which the host program shares."""

import contextlib
import threading
from collections.abc import Callable


class SharedOverride(contextlib.ContextDecorator):
    """A reference-counted context: the first user applies it, and the last restores the setting.

    Plain save-and-restore contexts that overlap on two threads would leave the override in place.
    """

    def __init__(self, create_context: Callable[[], contextlib.AbstractContextManager[object]]):
        self._create_context = create_context
        self._lock = threading.RLock()  # the garbage collector may close a generator inside it
        self._exit_stack = contextlib.ExitStack()
        self._user_count = 0

    @property
    def is_active(self) -> bool:
        return self._user_count > 0

    def __enter__(self) -> None:
        with self._lock:
            if not self.is_active:
                self._exit_stack.enter_context(self._create_context())
            self._user_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._user_count -= 1
            if not self.is_active:
                self._exit_stack.close()
