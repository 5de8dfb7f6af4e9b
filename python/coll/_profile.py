"""Shows each call in torch.profiler, from when it is made until it ends."""

import threading
from collections.abc import Callable, Sequence

from torch import Tensor
from torch._C._autograd import _record_function_with_args_enter, _record_function_with_args_exit

from ._threads import Threads


def begin_event(name: str, inputs: Sequence[Tensor], threads: Threads) -> Callable[[], None]:
    """Returns what ends it.

    The profiler takes an event to be asynchronous, as Gloo's and NCCL's are, only if it ends on
    another thread. Otherwise it would count whatever the caller did meanwhile as part of the call.
    """
    event = _record_function_with_args_enter(f"coll:{name}", *inputs)
    caller, ended = threading.get_ident(), threading.Event()

    def end_here() -> None:
        _record_function_with_args_exit(event)
        ended.set()

    def end() -> None:
        if threading.get_ident() == caller:
            threads.run(end_here)
            ended.wait()
        else:
            end_here()

    return end
