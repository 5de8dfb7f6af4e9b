"""Shows each call in torch.profiler, from when it is made until it ends."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch._C._autograd import _record_function_with_args_enter
from torch._C._distributed_c10d import Work
from torch.futures import Future


def record(name: str, inputs: Sequence[Tensor], submit: Callable[[], Work | None]) -> Work | None:
    event = _record_function_with_args_enter(f"coll:{name}", *inputs)
    ended: Future[None] = Future()
    torch.ops.profiler._call_end_callbacks_on_jit_fut(event, ended)
    work = None
    try:
        work = submit()
    finally:
        if work is None:
            ended.set_result(None)
        else:
            work.get_future_result().add_done_callback(lambda _: ended.set_result(None))
    return work
