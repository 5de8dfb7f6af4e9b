"""The commonest blocking call, an all-reduce of one plain CPU tensor, with no Request."""

from typing import Any

import torch
from torch import Tensor
from torch._C._distributed_c10d import AllreduceOptions
from torch.autograd import profiler

from . import _native
from ._caller import find_caller
from ._member import Member
from ._names import FLOATS, INTEGERS, OPERATORS
from ._signals import has_signal_handlers

_FORMS = {
    (getattr(torch, type), kind): _native.find_form("all_reduce", type, op, "")
    for type in (*FLOATS, *INTEGERS)
    for kind, op in OPERATORS.items()
}


def try_all_reduce(member: Member, tensors: Any, opts: Any) -> bool:
    """Returns whether it made the call. It leaves anything unusual, and any refusal, to Request."""
    if type(opts) is not AllreduceOptions or opts.asyncOp or type(tensors) is not list:
        return False
    if len(tensors) != 1 or member.host.staged or member.checks_lines or has_signal_handlers():
        return False
    tensor = tensors[0]
    if type(tensor) is not Tensor or profiler._is_profiler_enabled:
        return False
    if not tensor.is_cpu or tensor.layout is not torch.strided or tensor.is_nested:
        return False
    form = _FORMS.get((tensor.dtype, opts.reduceOp.op))  # type: ignore[union-attr]
    if form is None or not tensor.is_contiguous() or tensor.is_neg():
        return False
    data = (tensor.data_ptr(), tensor.numel(), ())
    timeout = opts.timeout.total_seconds()
    limit = timeout if timeout > 0 else member.timeout
    if data[0] == 0 or not member.communicator.try_run(form, data, data, 0, limit, find_caller()):
        return False
    member.collectives += 1
    return True
