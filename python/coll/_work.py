"""A call in flight, as PyTorch sees it."""

import contextlib
import math
import threading
import time
from collections.abc import Sequence
from datetime import timedelta

import torch
from torch import Tensor
from torch._C._distributed_c10d import Work as TorchWork
from torch.futures import Future

from . import _native
from ._error import Error
from ._threads import Threads


class Work(TorchWork):
    """Native calls, and the copies that then bring their results into the caller's tensors."""

    def __init__(self, owner: "Works", calls: Sequence[_native.Call], result: list[Tensor]) -> None:
        super().__init__()
        self.copies: list[tuple[Tensor, Tensor]] = []
        self.is_barrier = False
        self.source: int | None = None
        self._owner = owner
        self._calls = calls
        self._result = result
        self._lock = threading.Lock()
        self._future: Future[list[Tensor]] | None = None

    def wait(self, timeout: timedelta | None = None) -> bool:
        limit = timeout.total_seconds() if timeout and timeout > timedelta() else math.inf
        end = time.monotonic() + limit
        try:
            finished = all(call.wait(end - time.monotonic()) for call in self._calls)
        except Error:
            raise
        except BaseException as interruption:
            # The caller takes its tensors back, so the call must not go on.
            self._owner.communicator.abort(f"its wait ended in {type(interruption).__name__}")
            for call in self._calls:
                with contextlib.suppress(Error):
                    call.wait(5)
            raise
        if not finished:
            raise Error(f"coll: a wait timed out after {limit:g} s; its call goes on", "timeout")
        with self._lock:
            if self.copies:
                with torch.inference_mode():
                    for target, source in self.copies:
                        target.data.copy_(source.view(target.shape))
                self.copies = []
        self._owner.forget(self)
        if self.is_barrier:
            self.is_barrier = False
            self._owner.sweep()  # What came before it must now be in the caller's tensors.
        return True

    def synchronize(self) -> None:
        """There is no stream to hold up."""

    def is_completed(self) -> bool:
        if not all(call.is_done() for call in self._calls):
            return False
        with contextlib.suppress(Error):
            self.wait()
        self._owner.forget(self)
        return True

    def is_success(self) -> bool:
        return self.is_completed() and self.exception() is None

    def exception(self) -> Error | None:
        try:
            for call in self._calls:
                call.wait(0)
        except Error as failure:
            return failure
        return None

    def result(self) -> list[Tensor]:
        self.wait()
        return self._result

    def _source_rank(self) -> int:
        if self.source is None:
            raise ValueError("coll: only a recv has a source rank")
        return self.source

    def source_rank(self) -> int:
        return self._source_rank()

    def get_future(self) -> Future[list[Tensor]]:
        with self._lock:
            if self._future is None:
                outcome: Future[list[Tensor]] = Future()
                # set_exception() stores an object that C++, such as DDP, would take for the result.
                # What a callback raises is an error to both.
                self._future = outcome.then(lambda done: done.value())
                self._owner.threads.run(lambda: self._complete(outcome))
            return self._future

    def _complete(self, outcome: Future[list[Tensor]]) -> None:
        try:
            self.wait()
        except Exception as failure:
            outcome.set_exception(failure)  # type: ignore[arg-type]
        else:
            outcome.set_result(self._result)


class Works:
    """A group's unfinished calls. They go on whether or not the caller keeps them."""

    def __init__(self, communicator: _native.Communicator) -> None:
        self.communicator = communicator
        self.threads = Threads()
        self._running: dict[int, Work] = {}
        self._limit = 0

    def add(self, work: Work) -> None:
        if len(self._running) > self._limit:
            self.sweep()
        self._running[id(work)] = work

    def forget(self, work: Work) -> None:
        self._running.pop(id(work), None)

    def sweep(self) -> None:
        """Finishes those whose native calls are done."""
        for work in self._running.copy().values():
            work.is_completed()
        self._limit = 2 * len(self._running)

    def end(self) -> None:
        """Waits for all but receives, which may never be matched, and leaves the group."""
        try:
            for work in self._running.copy().values():
                if work.source is None:
                    with contextlib.suppress(Error):
                        work.wait()
        finally:
            self.communicator.release()
            self.threads.join()
            self._running.clear()
