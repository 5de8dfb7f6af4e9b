"""Futures that PyTorch's C++ can read."""

import functools
from collections import deque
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


def for_cpp(done: Future[list[Tensor]], call: Call) -> Future[list[Tensor]]:
    """A future that ends as `done` does.

    To C++, what set_exception() stores is a result like any other, and what a callback raises is an
    error. And DDP's built-in float16 hook demands a future whose type is a list of tensors, which
    only TorchScript can make.
    """
    is_compressed = call.name == "all_reduce" and any(t.dtype == torch.half for t in call.result)
    if not is_compressed or (script := _compile()) is None:
        return done.then(lambda done: done.value())
    gate = done.then(lambda done: len(done.value()))
    _latest.append(gate)
    typed: Future[list[Tensor]] = script.typed(gate, call.result)
    return typed
