"""Futures that PyTorch's C++ can read."""

import functools
from collections import deque
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.futures import Future

from ._queue import Call

_SCRIPT = """
def after(done: Future[int], tensors: List[Tensor]) -> List[Tensor]:
    wait(done)
    return tensors

def typed(done: Future[int], tensors: List[Tensor]) -> Future[List[Tensor]]:
    return fork(after, done, tensors)
"""

# If TorchScript's thread freed one of these while Python was exiting, the process would abort.
_latest: deque[object] = deque(maxlen=64)


@functools.cache
def _compile() -> Any:
    """None in a release without TorchScript, where only the hook that needs it then fails."""
    try:
        unit = torch._C.CompilationUnit()
        unit.define(_SCRIPT, {"fork": torch.jit._fork, "wait": torch.jit._wait}.get)  # type: ignore
    except (AttributeError, RuntimeError):
        return None
    return unit


def with_errors(done: Future[list[Tensor]]) -> Future[list[Tensor]]:
    """To C++, what set_exception() stores is just a result. What a callback raises is an error."""
    return done.then(lambda done: done.value())


def for_caller(future: Future[list[Tensor]], call: Call, caller: FrameType | None) -> Any:
    """What get_future() returns, given the innermost frame of Python above it.

    DDP's built-in float16 hook, in C++, demands a future whose type is a list of tensors. Only
    TorchScript can make one. Nobody else gets that, since its callbacks share a few threads, and so
    cannot wait for other futures.
    """
    is_compressed = call.name == "all_reduce" and any(t.dtype == torch.half for t in call.result)
    is_from_python = caller is not None and "get_future" in caller.f_code.co_names
    if is_from_python or not is_compressed or (script := _compile()) is None:
        return future
    gate = future.then(lambda done: len(done.value()))
    _latest.append(gate)
    return script.typed(gate, call.result)
