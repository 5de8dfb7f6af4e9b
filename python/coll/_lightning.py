"""Where a Lightning metric was logged.

Lightning reduces an epoch's metrics after the hook that logged them has returned, so no frame shows
that line. This reads Lightning's private names, and gives up if they have changed.
"""

import dis
import functools
import inspect
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from ._queue import Place


def is_metric_code(file: str) -> bool:
    return file.endswith("/trainer/connectors/logger_connector/result.py")


@functools.lru_cache(maxsize=1024)
def _line_of(text: str, code: CodeType) -> int | None:
    """The first line that has that string as a literal."""
    lines = dict(dis.findlinestarts(code))
    line = None
    for instruction in dis.get_instructions(code):
        line = lines.get(instruction.offset, line)
        if instruction.opname == "LOAD_CONST" and instruction.argval == text:
            return line
    return None


def _hooks(frame: FrameType | None, name: str) -> Iterator[CodeType]:
    """That hook's code in the trainer's module, and then in each of its callbacks."""
    while frame is not None and not hasattr(frame.f_locals.get("self"), "trainer"):
        frame = frame.f_back
    trainer: Any = frame and frame.f_locals["self"].trainer
    for owner in (trainer.lightning_module, *trainer.callbacks):
        if hasattr(owner, name):
            yield inspect.unwrap(getattr(owner, name)).__code__


def find_log_call(frame: FrameType) -> Place | None:
    """If `frame` reduces a metric: the line with the metric's name, or else its hook's first."""
    if frame.f_code.co_name != "compute":
        return None
    try:
        logged = frame.f_locals["self"].meta
        hooks = list(_hooks(frame, logged.fx))
        for code in hooks:
            if line := _line_of(logged.name, code):
                return code.co_filename, line
    except (AttributeError, KeyError):
        return None
    written = [code for code in hooks if "/site-packages/" not in code.co_filename]
    return (written[0].co_filename, written[0].co_firstlineno) if written else None
