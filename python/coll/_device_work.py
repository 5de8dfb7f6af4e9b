"""A call on CUDA tensors as PyTorch sees it, and the streams that such calls run on."""

import contextlib
import functools
import math
import threading
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import TYPE_CHECKING

from torch import Tensor, cuda
from torch._C._distributed_c10d import Work, WorkResult
from torch.futures import Future

from . import _native
from ._error import Error
from ._queue import Call

if TYPE_CHECKING:
    from . import _cuda

_POLL_TIME = 0.02


def start_thread(job: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=job, name="coll", daemon=True)
    thread.start()
    return thread


class Watch:
    """Brings a group's failure to Python. Kernels cannot raise, so every call and wait asks."""

    def __init__(self, communicator: _native.Communicator, group: "_cuda.Group") -> None:
        self.has_raised = False
        self._communicator = communicator
        self._group = group
        self._outcomes: list[tuple[Callable[[], bool], Future[int]]] = []
        self._poller: threading.Thread | None = None
        self._ended = threading.Event()
        self._lock = threading.Lock()

    def failure(self) -> Error | None:
        try:
            self._group.check()
        except Error as failure:
            return failure
        return None

    def check(self) -> None:
        """Raises if the group has failed, in any call that has run so far. Use it in guard()."""
        self._group.check()

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """Whatever is raised inside leaves the group failed, since a call may be half enqueued."""
        try:
            yield
        except Error:
            self.has_raised = True
            raise
        except BaseException as raised:
            # After a trap, PyTorch's own error does not give the cause.
            if isinstance(raised, RuntimeError) and (cause := self.failure()) is not None:
                self.has_raised = True
                raise cause from raised
            reason = f"{type(raised).__name__}: {raised}"[:1000].encode(errors="replace").decode()
            self._communicator.abort(f"its call on a CUDA tensor ended in {reason}")
            raise

    def poll(self, is_done: Callable[[], bool], limit: float = math.inf) -> bool:
        """Whether it is done within that many seconds. Unlike CUDA's waits, this heeds Ctrl-C."""
        start = time.monotonic()
        with self.guard():
            while True:
                found = is_done()
                self.check()
                waited = time.monotonic() - start
                if found or waited >= limit:
                    return found
                time.sleep(min(waited / 16, 0.002))

    def outcome_of(self, has_run: Callable[[], bool], gpu: int) -> Future[int]:
        """A future of a call's WorkResult. PyTorch asks for every call's, so one thread polls."""
        outcome: Future[int] = Future()
        with self._lock:
            self._outcomes.append((has_run, outcome))
            if self._poller is None:
                self._poller = start_thread(lambda: self._poll_outcomes(gpu))
        if self._ended.is_set():
            self._complete_outcomes()
        return outcome

    def end(self) -> None:
        """Call it once no kernel is running."""
        self._ended.set()
        if self._poller is not None and self._poller is not threading.current_thread():
            self._poller.join()
        self._complete_outcomes()

    def _poll_outcomes(self, gpu: int) -> None:
        self._group.ignore_captures()
        with contextlib.suppress(RuntimeError):  # After a trap.
            cuda.set_device(gpu)
        while not self._ended.wait(_POLL_TIME):
            self._complete_outcomes()

    def _complete_outcomes(self) -> None:
        with self._lock:
            waiting, self._outcomes = self._outcomes, []
        for has_run, outcome in waiting:
            try:
                has_ended = has_run()
            except RuntimeError:  # The GPU has failed, and the group is about to.
                has_ended = False
            if (failure := self.failure()) is not None:
                result = WorkResult.TIMEOUT if failure.code == "timeout" else WorkResult.COMM_ERROR
                outcome.set_result(int(result.value))
            elif has_ended:
                outcome.set_result(int(WorkResult.SUCCESS.value))
            else:
                with self._lock:
                    self._outcomes.append((has_run, outcome))


class Link:
    """This rank's connection to one peer's GPU, or to those of all the ranks.

    Connecting waits for the other side, so it has a thread of its own. Otherwise ranks in a ring
    that each begin with an isend would wait for one another.
    """

    def __init__(self, lanes: int) -> None:
        self.lock = threading.Lock()
        # What is to be launched once it is connected.
        self.backlog: list[Callable[[], None]] = []
        # Set once that has been launched, or the group has failed.
        self.settled = threading.Event()
        self.lanes = [Lane(self.settled) for _ in range(lanes)]


class Lane:
    """One of coll's streams: for the collectives, or for one direction between two ranks."""

    stream: cuda.Stream  # Once its link is connected.

    def __init__(self, settled: threading.Event) -> None:
        self.settled = settled
        self.calls = 0
        # By their events, oldest first: calls that may be running, and the memory that they write.
        # Holding a call keeps the caching allocator from handing out its tensors' memory.
        self.held: dict[cuda.Event, tuple[Call, list[range]]] = {}
        self._needed: tuple[int, cuda.Event] | None = None

    def need(self, number: int, done: cuda.Event) -> None:
        """That call, and so those before it, must finish before the group ends."""
        if self._needed is None or self._needed[0] < number:
            self._needed = number, done

    def has_run(self, done: cuda.Event) -> bool:
        # An event that has not been recorded yet counts as reached.
        return self.settled.is_set() and done.query()

    def confirm(self, watch: Watch, limit: float = math.inf) -> None:
        """Waits that many seconds for the needed calls. Raises unless they are known to be good."""
        if (needed := self._needed) is None:
            return
        if watch.poll(lambda: self.has_run(needed[1]), limit) and self._needed is needed:
            self._needed = None

    def has_run_all(self) -> bool:
        return self.settled.is_set() and all(done.query() for done in list(self.held))

    def drop_finished(self) -> None:
        for done in list(self.held):
            if not done.query():
                return
            self.held.pop(done, None)


class DeviceWork(Work):
    """A call that has been enqueued, or will be as soon as its link is connected."""

    def __init__(self, watch: Watch, lane: Lane, result: list[Tensor]) -> None:
        super().__init__()
        lane.calls += 1
        self.lane = lane
        self.number = lane.calls
        self.done = cuda.Event()
        self._watch = watch
        self._result = result
        self._origin = cuda.current_stream()
        self._has_run = functools.partial(lane.has_run, self.done)
        self._future: Future[list[Tensor]] | None = None
        self._outcome: Future[int] | None = None

    def hold_up_stream(self) -> None:
        """Has later work on the current stream wait for this call."""
        with self._watch.guard():
            self.lane.settled.wait()
            current = cuda.current_stream(self._origin.device_index)
            current.wait_event(self.done)
            self._watch.check()
            # The allocator gives freed memory only to later work on the stream it was made for.
            if current == self._origin:
                self.lane.held.pop(self.done, None)

    def wait(self, timeout: timedelta | float | None = None) -> bool:
        """With a timeout, the host waits too."""
        limit = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout or 0
        if limit > 0 and not self._watch.poll(self._has_run, limit):
            raise Error(f"coll: a wait timed out after {limit:g} s; its call goes on", "timeout")
        self.lane.need(self.number, self.done)
        self.hold_up_stream()
        return True

    def synchronize(self) -> None:
        self.wait()

    def block_current_stream(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        try:
            has_run = self._has_run()
        except RuntimeError:
            if self.exception() is None:
                raise
            return True
        return has_run or self.exception() is not None

    def is_success(self) -> bool:
        return self.is_completed() and self.exception() is None

    def exception(self) -> Error | None:
        return self._watch.failure()

    def result(self) -> list[Tensor]:
        self.wait()
        return self._result

    def get_future(self) -> Future[list[Tensor]]:
        """It is complete at once. Its waits and callbacks are ordered after the call by streams."""
        if self._future is not None:
            return self._future
        self.lane.need(self.number, self.done)
        with self._watch.guard(), cuda.device(self._origin.device_index):
            self.lane.settled.wait()
            self._watch.check()
            # A future marks the end of the current stream, and the lane may have moved on.
            stream = self.lane.stream if self.number == self.lane.calls else cuda.Stream()
            stream.wait_event(self.done)
            future: Future[list[Tensor]] = Future(devices=[self._origin.device])
            with cuda.stream(stream):
                future.set_result(self._result)
        self._future = future
        return future

    def get_future_result(self) -> Future[int]:
        if self._outcome is None:
            self._outcome = self._watch.outcome_of(self._has_run, self._origin.device_index)
        return self._outcome
