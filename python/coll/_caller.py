"""Where in the user's program a call was made."""

import os
import sys
import sysconfig
import threading
from collections.abc import Iterator
from types import FrameType

from . import _lightning
from ._queue import Place

# Packages that make collective calls on behalf of the user's code.
_FRAMEWORKS = {
    *("coll", "torch", "torchmetrics", "accelerate", "transformers"),
    *("lightning", "lightning_fabric", "lightning_utilities", "pytorch_lightning"),
}
_STANDARD_LIBRARY = os.path.dirname(threading.__file__) + os.sep
_SCRIPTS = sysconfig.get_path("scripts") + os.sep
_GENERATED = ("<frozen ", "<eval_with_key>")

# For each file that has been seen: its name if the user wrote it, and otherwise "" or _METRICS.
own_files: dict[str, object] = {}
_METRICS = object()  # The file in which Lightning reduces them.


def _printable(file: str) -> str:
    return file.encode(errors="replace").decode()


def _is_installed(file: str) -> bool:
    return "/site-packages/" in file or "/dist-packages/" in file or file.startswith(_SCRIPTS)


def _is_library(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return (
        str(frame.f_globals.get("__name__")).partition(".")[0] in _FRAMEWORKS
        or file.startswith(_GENERATED)
        or (file.startswith(_STANDARD_LIBRARY) and not _is_installed(file))
    )


def _classify(frame: FrameType) -> object:
    file = frame.f_code.co_filename
    if _lightning.is_metric_code(file):
        return _METRICS
    return "" if _is_library(frame) or _is_installed(file) else _printable(file)


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _own_place(frame: FrameType | None) -> Place | None:
    """The innermost line of a file that is neither a library's nor installed."""
    while frame is not None:
        file = frame.f_code.co_filename
        name = own_files.get(file)
        if name is None:
            name = own_files[file] = _classify(frame)
        if name:
            if isinstance(name, str):
                return name, frame.f_lineno or 0
            if place := _lightning.find_log_call(frame):
                return _printable(place[0]), place[1]
        frame = frame.f_back
    return None


def _place_of(frame: FrameType) -> Place:
    return _printable(frame.f_code.co_filename), frame.f_lineno or 0


def _installed_place(frame: FrameType | None) -> Place | None:
    """For a program that has been installed as a package."""
    return next((_place_of(each) for each in _outwards(frame) if not _is_library(each)), None)


def find_caller(may_guess: bool = True) -> Place:
    """The innermost line of the user's on this thread.

    A thread may have none, as autograd's do. The guess is then the line that the main thread has
    reached, and the last resort is this thread's outermost line.
    """
    here = sys._getframe(1)
    if place := _own_place(here) or _installed_place(here):
        return place
    main = sys._current_frames().get(threading.main_thread().ident or 0) if may_guess else None
    return _own_place(main) or _installed_place(main) or _place_of([*_outwards(here)][-1])
