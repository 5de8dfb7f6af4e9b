"""A group's calls on CPU tensors."""

import functools
import threading
from collections.abc import Sequence

from torch import Tensor

from . import _native
from ._queue import Call, Collective, buffer_of
from ._threads import Threads
from ._work import Work, memory_of

_find_form = functools.cache(_native.find_form)

_POLL_TIME = 0.02
_IDLE_POLLS = 50


class HostQueue:
    """Its calls go on whether or not the caller keeps their works."""

    def __init__(self, communicator: _native.Communicator) -> None:
        self.communicator = communicator
        self.threads = Threads()
        # The unfinished collectives that have an epilogue.
        self.staged: dict[int, Work] = {}
        self._running: dict[int, Work] = {}
        self._limit = 1
        self._polling = threading.Lock()
        self._ended = threading.Event()

    def submit(self, call: Call) -> Work | None:
        if (transfer := call.transfer) is not None:
            data, peer, tag = buffer_of(transfer.data), transfer.peer, transfer.tag
            started = self.communicator.transfer(
                transfer.sends, transfer.type, data, peer, tag, call.timeout, call.where, transfer
            )
            return self._track(call, [started])
        queued: list[_native.Call] = []
        is_direct = call.is_blocking and not _native.has_signal_handlers()
        for each in call.collectives:
            input = buffer_of(each.input, each.input_counts)
            output = buffer_of(each.output, each.output_counts)
            given = (self._form(each, call), input, output, each.root, call.timeout, call.where)
            if not is_direct or not self.communicator.try_run(*given):
                queued.append(self.communicator.start(*given, each))
        if is_direct and not queued:
            self.finish_staged()
            for _, step in call.epilogue:
                step()
            return None
        return self._track(call, queued)

    def gather(self, call: Call, own: Tensor, all: _native.Gathered, label: str) -> Work | None:
        """Puts every rank's bytes in `all`, for the call's epilogue to use."""
        started = self.communicator.start_gather(
            label, buffer_of(own), all, call.timeout, call.where, (own, all)
        )
        return self._track(call, [started])

    def finished(self, result: Sequence[Tensor]) -> Work:
        return Work(self, Call("", [], None, [], list(result), 0, ("", 0), True), [])

    def forget(self, work: Work) -> None:
        self._running.pop(id(work), None)
        self.staged.pop(id(work), None)

    # These three make collectives take effect in the order called, epilogues included.

    def finish_staged(self) -> None:
        for work in self.staged.copy().values():
            if not work.finish(0):
                return

    def await_writers(self, tensor: Tensor) -> None:
        for work in self.staged.copy().values():
            if memory_of(tensor) in work.writes:
                work.finish()

    def await_outputs(self, tensor: Tensor) -> None:
        """Call before `tensor` is copied, which does not wait its turn as a collective does."""
        for work in self._running.copy().values():
            if work.writes_into(tensor):
                work.finish()

    def keep_polling(self) -> None:
        """Has a thread finish the works that nobody waits for.

        PyTorch asks every work for its result's future. Waking a thread for each would slow it.
        """
        if not self._ended.is_set() and self._polling.acquire(blocking=False):
            self.threads.run(self._poll)

    def end(self) -> None:
        """Waits for all but receives, which may never be matched."""
        self.communicator.await_direct_call()
        for work in self._running.copy().values():
            if not work.is_receive:
                work.finish()

    def join_threads(self) -> None:
        """Call once the communicator has been released, which ends every call."""
        self._ended.set()
        self.threads.join()
        self._finish_ended()
        self._running.clear()
        self.staged.clear()

    def _form(self, collective: Collective, call: Call) -> _native.Form:
        name, type, op = collective.name, collective.type, collective.op
        form = _find_form(name, type, op, collective.label)
        if form is None:
            what = f"asked {name} for {op or 'tensors'} of {type}, which coll does not have"
            self.communicator.refuse(what, call.where)
        return form

    def _track(self, call: Call, started: list[_native.Call]) -> Work | None:
        work = Work(self, call, started)
        if started:
            self._running[id(work)] = work
        if call.transfer is None and work.writes:
            self.staged[id(work)] = work
        if call.is_blocking:
            work.wait()
            return None
        if len(self._running) > self._limit:
            self._finish_ended()
            self._limit = 2 * len(self._running) + 1
        return work

    def _finish_ended(self) -> None:
        for work in self._running.copy().values():
            work.finish(0)

    def _poll(self) -> None:
        idle = 0
        while idle < _IDLE_POLLS and not self._ended.wait(_POLL_TIME):
            running = self._running.copy().values()
            if any(work.has_ended() for work in running):
                break
            idle = 0 if running else idle + 1
        # Another thread takes over first, since a future's callback may wait for another future.
        self._polling.release()
        if self._running:
            self.keep_polling()
        self._finish_ended()
