"""What the native `Shortcut` needs to know of PyTorch. It reads these names."""

import torch
from torch import Tensor, strided
from torch._C._distributed_c10d import AllreduceOptions
from torch.autograd import profiler

from . import _native
from ._caller import find_caller, own_files
from ._names import FLOATS, INTEGERS, OPERATORS

__all__ = [
    "FORMS",
    "NO_TIMEOUT",
    "AllreduceOptions",
    "Tensor",
    "find_caller",
    "own_files",
    "profiler",
    "strided",
]

NO_TIMEOUT = AllreduceOptions().timeout


def _forms_by_type(op: str) -> list[tuple[torch.dtype, _native.Form]]:
    forms = {type: _native.find_form("all_reduce", type, op, "") for type in (*FLOATS, *INTEGERS)}
    return [(getattr(torch, type), form) for type, form in forms.items() if form is not None]


# A list, since comparing an operator takes less time than finding its kind. The sum is first.
FORMS = [(kind, _forms_by_type(op)) for kind, op in OPERATORS.items()]
