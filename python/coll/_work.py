"""A call on CPU tensors, as PyTorch sees it."""

import contextlib
import math
import sys
import threading
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

from torch import Tensor
from torch._C._distributed_c10d import Work as TorchWork
from torch._C._distributed_c10d import WorkResult
from torch.futures import Future

from . import _native
from ._error import Error
from ._futures import for_caller, with_errors
from ._queue import Call, overlap, span_of

if TYPE_CHECKING:
    from ._host import HostQueue


def memory_of(tensor: Tensor) -> int:
    """The same for tensors that may share memory."""
    return tensor._cdata if tensor.is_sparse else tensor.untyped_storage().data_ptr()


class Work(TorchWork):
    """Native calls, and the epilogue that then brings their results into the caller's tensors."""

    def __init__(self, queue: "HostQueue", call: Call, started: Sequence[_native.Call]) -> None:
        super().__init__()
        self.is_receive = call.transfer is not None and not call.transfer.sends
        self.writes = {memory_of(target) for target, _ in call.epilogue}
        self._queue = queue
        self._call = call
        self._started = started
        self._lock = threading.RLock()  # A signal handler may run while it is held.
        self._is_finished = not started
        self._failure: Exception | None = None
        self._future: Future[list[Tensor]] | None = None
        self._outcome: Future[int] | None = None

    def wait(self, timeout: timedelta | float | None = None) -> bool:
        limit = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout or 0
        if not self.finish(limit if limit > 0 else math.inf):
            raise Error(f"coll: a wait timed out after {limit:g} s; its call goes on", "timeout")
        if self._failure is not None:
            raise self._failure
        if self._call.transfer is None:
            self._queue.finish_staged()
        return True

    def finish(self, limit: float = math.inf) -> bool:
        """Whether it has ended within that many seconds, well or not."""
        if self._is_finished:
            return True
        end = time.monotonic() + limit
        try:
            if not all(each.wait(end - time.monotonic()) for each in self._started):
                return False
        except Error as failure:
            self._failure = failure
        except BaseException as interruption:
            # The caller takes its tensors back, so the call must not go on.
            self._queue.communicator.abort(f"its wait ended in {type(interruption).__name__}")
            for each in self._started:
                with contextlib.suppress(Error):
                    each.wait(5)
            raise
        self._conclude()
        return True

    def has_ended(self) -> bool:
        """Whether finish() would not wait."""
        return all(each.is_done() for each in self._started)

    def writes_into(self, tensor: Tensor) -> bool:
        """Whether its collectives write any memory from the tensor's first element to its last."""
        outputs = [each.output for each in self._call.collectives if each.output is not None]
        return any(overlap(span_of(output), span_of(tensor)) for output in outputs)

    def synchronize(self) -> None:
        """There is no stream to hold up."""

    def block_current_stream(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return self.finish(0)

    def is_success(self) -> bool:
        return self.finish(0) and self._failure is None

    def exception(self) -> Exception | None:
        return self._failure if self.finish(0) else None

    def result(self) -> list[Tensor]:
        self.wait()
        return self._call.result

    def source_rank(self) -> int:
        transfer = self._call.transfer
        if transfer is None or transfer.sends:
            raise ValueError("coll: only a recv has a source rank")
        if transfer.peer is not None:
            return transfer.peer
        self.wait()
        return self._started[0].source()

    _source_rank = source_rank

    def get_future(self) -> Future[list[Tensor]]:
        with self._lock:
            if self._future is None:
                done: Future[list[Tensor]] = Future()
                self._future = with_errors(done)
                if self._is_finished:
                    self._complete(done)
                else:
                    self._queue.threads.run(lambda: self._complete_later(done))
        future: Future[list[Tensor]] = for_caller(self._future, self._call, sys._getframe().f_back)
        return future

    def get_future_result(self) -> Future[int]:
        with self._lock:
            if self._outcome is None:
                self._outcome = Future()
                if self._is_finished:
                    self._outcome.set_result(self._work_result())
                else:
                    self._queue.keep_polling()
            return self._outcome

    def _conclude(self) -> None:
        with self._lock:
            epilogue = self._call.epilogue
            try:
                while epilogue and self._failure is None:
                    step = epilogue[0]
                    step[1]()
                    if epilogue and epilogue[0] is step:
                        del epilogue[0]
            except RuntimeError as failure:
                self._failure = failure
            was_finished, self._is_finished = self._is_finished, True
            outcome = self._outcome
        self._queue.forget(self)
        if outcome is not None and not was_finished:
            outcome.set_result(self._work_result())

    def _work_result(self) -> int:
        if self._failure is None:
            return int(WorkResult.SUCCESS.value)
        is_late = getattr(self._failure, "code", "") == "timeout"
        return int((WorkResult.TIMEOUT if is_late else WorkResult.COMM_ERROR).value)

    def _complete_later(self, done: Future[list[Tensor]]) -> None:
        try:
            self.wait()
        except Exception as failure:
            self._failure = failure
        self._complete(done)

    def _complete(self, done: Future[list[Tensor]]) -> None:
        if self._failure is None:
            done.set_result(self._call.result)
        else:
            done.set_exception(self._failure)  # type: ignore[arg-type]
