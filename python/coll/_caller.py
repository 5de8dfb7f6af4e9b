"""Where in the user's program a call was made."""

import os
import sys
from types import FrameType

import torch

_LIBRARIES = tuple(os.path.dirname(file) + os.sep for file in (torch.__file__, __file__))


def find_caller() -> tuple[str, int]:
    """The innermost file and line outside PyTorch and coll, or failing that the outermost."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return frame.f_code.co_filename.encode(errors="replace").decode(), frame.f_lineno or 0
