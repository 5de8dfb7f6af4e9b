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

    def __init__(
        self,
        owner: "Works",
        calls: Sequence[_native.Call],
        copies: list[tuple[Tensor, Tensor]],
        result: list[Tensor],
        is_collective: bool,
    ) -> None:
        super().__init__()
        self.source: int | None = None
        self.is_collective = is_collective
        self.staged = {target.untyped_storage().data_ptr() for target, _ in copies}
        self._owner = owner
        self._calls = calls
        self._copies = copies
        self._result = result
        self._lock = threading.Lock()
        self._future: Future[list[Tensor]] | None = None
        self._failure: Exception | None = None

    def wait(self, timeout: timedelta | float | None = None) -> bool:
        limit = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout or 0
        if not self.finish(limit if limit > 0 else math.inf):
            raise Error(f"coll: a wait timed out after {limit:g} s; its call goes on", "timeout")
        if self._failure is not None:
            raise self._failure
        if self.is_collective:
            self._owner.finish_staged()
        return True

    def finish(self, limit: float = math.inf) -> bool:
        """Whether it has ended within that many seconds, well or not."""
        end = time.monotonic() + limit
        try:
            if not all(call.wait(end - time.monotonic()) for call in self._calls):
                return False
        except Error as failure:
            self._failure = failure
        except BaseException as interruption:
            # The caller takes its tensors back, so the call must not go on.
            self._owner.communicator.abort(f"its wait ended in {type(interruption).__name__}")
            for call in self._calls:
                with contextlib.suppress(Error):
                    call.wait(5)
            raise
        with self._lock:
            try:
                while self._copies and self._failure is None:
                    target, source = self._copies[-1]
                    with torch.inference_mode():
                        target.data.copy_(source.view(target.shape))
                    self._copies.pop()
            except RuntimeError as failure:
                self._failure = failure
        self._owner.forget(self)
        return True

    def synchronize(self) -> None:
        """There is no stream to hold up."""

    def is_completed(self) -> bool:
        return self.finish(0)

    def is_success(self) -> bool:
        return self.finish(0) and self._failure is None

    def exception(self) -> Exception | None:
        return self._failure if self.finish(0) else None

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
        self._staged: dict[int, Work] = {}  # The collectives among them that have copies to make.
        self._limit = 1

    def add(self, work: Work) -> None:
        self._running[id(work)] = work
        if work.is_collective and work.staged:
            self._staged[id(work)] = work
        if len(self._running) > self._limit:
            for each in self._running.copy().values():
                each.finish(0)
            self._limit = 2 * len(self._running) + 1

    def forget(self, work: Work) -> None:
        self._running.pop(id(work), None)
        self._staged.pop(id(work), None)

    # These two make collectives take effect in the order called, copies included.

    def finish_staged(self) -> None:
        for work in self._staged.copy().values():
            if not work.finish(0):
                return

    def await_writers(self, tensor: Tensor) -> None:
        for work in self._staged.copy().values():
            if tensor.untyped_storage().data_ptr() in work.staged:
                work.finish()

    def end(self) -> None:
        """Waits for all but receives, which may never be matched, and leaves the group."""
        try:
            for work in self._running.copy().values():
                if work.source is None:
                    work.finish()
        finally:
            self.communicator.release()
            self.threads.join()
            self._running.clear()
            self._staged.clear()
