"""Progress reporting for long-running tasks."""

from collections.abc import Callable, Iterable, Iterator, Sequence

# Called with the task's description, the completed step count and the total (0 if unknown).
# It may raise to cancel the task.
type Progress = Callable[[str, int, int], None]


def ignore_progress(task: str, completed: int, total: int) -> None:
    """Do nothing. This is the default `Progress` callback."""


def track_progress[Item](items: Sequence[Item], task: str, progress: Progress) -> Iterator[Item]:
    """Yield `items`, calling `progress` before each item and after the last."""
    for index, item in enumerate(items):
        progress(task, index, len(items))
        yield item
    progress(task, len(items), len(items))


def track_unsized_progress[Item](
    items: Iterable[Item], task: str, progress: Progress
) -> Iterator[Item]:
    """Yield `items` of unknown length, calling `progress` with a total of 0 before each item."""
    for index, item in enumerate(items):
        progress(task, index, 0)
        yield item
