"""Shows each call in torch.profiler, from when it is made until it ends."""

import threading
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch._C._autograd import _record_function_with_args_enter
from torch.futures import Future

from ._threads import Threads


def begin_event(name: str, inputs: Sequence[Tensor], threads: Threads) -> Callable[[], None]:
    """Returns what ends it.

    The profiler takes an event to be asynchronous, as Gloo's and NCCL's are, only if it ends on
    another thread. Otherwise it would count whatever the caller did meanwhile as part of the call.
    """
    event = _record_function_with_args_enter(f"coll:{name}", *inputs)
    # This takes the profiler's state, which is per thread, to the thread that ends the event.
    ending: Future[None] = Future()
    recorded = torch.ops.profiler._call_end_callbacks_on_jit_fut(event, ending)
    caller, once = threading.get_ident(), threading.Lock()

    def end() -> None:
        if not once.acquire(blocking=False):
            return
        if threading.get_ident() == caller:
            threads.run(lambda: ending.set_result(None))
        else:
            ending.set_result(None)
        recorded.wait()

    return end
