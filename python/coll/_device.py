"""Runs a group's calls on CUDA tensors, through the optional module coll._cuda.

As with NCCL, a call is enqueued on a stream of coll's own, after the work that is already on
PyTorch's current stream. Waiting for it holds up the current stream, and not the host.
"""

import contextlib
import functools
import importlib
import math
import threading
from collections import defaultdict
from typing import TYPE_CHECKING

import torch
from torch import Tensor, cuda
from torch._C._distributed_c10d import Work

from . import _native
from ._device_work import DeviceWork, Link, Watch, start_thread
from ._error import Error
from ._names import TYPES
from ._queue import Call, GpuQueue, Place, buffer_of, overlap, span_of

if TYPE_CHECKING:
    from . import _cuda

# As a peer: all the ranks.
_EVERYONE = -1

# By device. PyTorch's allocator remembers streams, so they are reused and never destroyed. Those of
# PyTorch's own pool will not do: it hands each out many times, and a receive would hold up others.
_spare_streams: defaultdict[int, list[int]] = defaultdict(list)


def open_queue(communicator: _native.Communicator, rank: int, size: int, where: Place) -> GpuQueue:
    """Not collective. If CUDA cannot be used, it fails the group and says what is missing."""
    try:
        module = importlib.import_module("._cuda", __package__)
    except ModuleNotFoundError:
        missing = (
            "this build of coll takes only CPU tensors. Install coll again from source, with "
            "COLL_PYTHON_CUDA=ON and the nvcc of the CUDA Toolkit 12 or later on the PATH"
        )
    except ImportError as failure:
        missing = f"coll's module for them could not be loaded: {failure}"
    else:
        missing = module.find_missing()
    if missing:
        communicator.refuse(f"passed a CUDA tensor, but {missing}", where)
    return DeviceQueue(communicator, module.Group(communicator), rank, size)


@functools.cache
def _warm_up(gpu: int) -> None:
    """Has PyTorch make its pool of streams, and load the kernels that copy a strided tensor.

    Either can wait for a running kernel, and a receive's kernel may be waiting for this rank.
    """
    device = cuda.Stream(device=gpu).device
    for dtype in TYPES:
        torch.empty(4, dtype=dtype, device=device)[::2].contiguous()


def _gpu_of(call: Call) -> int:
    tensors = [side for each in call.collectives for side in (each.input, each.output)]
    if call.transfer is not None:
        tensors.append(call.transfer.data)
    first = next(each for each in tensors if each is not None)
    return cuda.current_stream(first.device).device_index


class DeviceQueue:
    """A group uses the GPU of its first CUDA tensor."""

    def __init__(
        self, communicator: _native.Communicator, group: "_cuda.Group", rank: int, size: int
    ) -> None:
        self._communicator = communicator
        self._group = group
        self._watch = Watch(communicator, group)
        self._rank = rank
        self._size = size
        self._gpu = -1
        self._links: dict[int, Link] = {}  # By peer.
        self._threads: list[threading.Thread] = []
        self._streams: list[cuda.Stream] = []
        self._lock = threading.Lock()

    def await_writers(self, tensor: Tensor) -> None:
        link = self._links.get(_EVERYONE)
        if link is None or not link.lanes[0].held:
            return
        own = span_of(tensor)
        for done, (_, written) in reversed(link.lanes[0].held.copy().items()):
            if any(overlap(each, own) for each in written):
                with self._watch.guard(), cuda.device(self._gpu):
                    # A graph cannot wait for work from before its capture.
                    if not cuda.is_current_stream_capturing():
                        cuda.current_stream().wait_event(done)
                return

    def submit(self, call: Call) -> Work | None:
        if self._gpu < 0:
            self._gpu = _gpu_of(call)
        with self._watch.guard(), cuda.device(self._gpu):
            self._watch.check()
            is_captured = cuda.is_current_stream_capturing()
            if is_captured:
                self._check_capture(call)
            link = self._link_to(self._peer_of(call), call.where)
            if call.transfer is None:
                link.settled.wait()
            work = self._enqueue(link, call, is_captured)
        if not call.is_blocking:
            return work
        work.hold_up_stream()
        return None

    def synchronize(self) -> None:
        """Has the host wait for the collectives and the current stream, as NCCL's barrier does."""
        if self._gpu < 0:
            return
        with self._watch.guard():
            self._watch.poll(cuda.current_stream(self._gpu).record_event().query)
        for peer, link in self._links.copy().items():
            for lane in link.lanes:
                lane.confirm(self._watch, math.inf if peer == _EVERYONE else 0)

    def end(self) -> None:
        """Raises if a call may have failed unnoticed, unless the cause is this rank's abort."""
        had_raised = self._watch.has_raised
        lanes = [lane for link in self._links.values() for lane in link.lanes]
        try:
            for lane in lanes:
                lane.confirm(self._watch)
            with contextlib.suppress(Error):
                if not self._watch.poll(lambda: all(lane.has_run_all() for lane in lanes), 0):
                    self._communicator.abort("its group ended before a receive had been waited for")
        except Error as failure:
            if not had_raised and (failure.code, failure.ranks) != ("aborted", [self._rank]):
                raise
        finally:
            for thread in self._threads:
                thread.join()
            self._group.release()
            while self._streams:
                stream = self._streams.pop()
                # After a failure, an epilogue may still be writing to memory that is held here.
                with contextlib.suppress(RuntimeError):
                    stream.synchronize()
                    _spare_streams[self._gpu].append(stream.cuda_stream)
            for lane in lanes:
                lane.held.clear()
            self._links.clear()
            self._watch.end()

    def _peer_of(self, call: Call) -> int:
        if call.transfer is None:
            return _EVERYONE
        peer = call.transfer.peer
        if peer is None:
            what = "called recv with no src, which coll needs for a CUDA tensor"
        elif peer == self._rank or not 0 <= peer < self._size:
            what = f"passed peer {peer} for a CUDA tensor; it must be another rank of the group"
        else:
            return peer
        self._communicator.refuse(what, call.where)

    def _check_capture(self, call: Call) -> None:
        if call.transfer is not None or not call.is_blocking:
            what = "a call that is not a blocking collective; coll can capture only those"
        elif _EVERYONE not in self._links:
            what = "its group's first collective on CUDA tensors; make one before the capture"
        else:
            return
        self._communicator.refuse(f"tried to capture in a CUDA graph {what}", call.where)

    def _link_to(self, peer: int, where: Place) -> Link:
        with self._lock:
            if peer not in self._links:
                self._group.prepare(peer, where)
                _warm_up(self._gpu)
                link = Link(lanes=1 if peer == _EVERYONE else 2)
                self._threads.append(start_thread(lambda: self._connect(peer, link)))
                self._links[peer] = link
            return self._links[peer]

    def _connect(self, peer: int, link: Link) -> None:
        # A watch of its own, since what this raises has not yet reached the program.
        with contextlib.suppress(Exception), Watch(self._communicator, self._group).guard():
            self._group.ignore_captures()
            cuda.set_device(self._gpu)
            # First, since once it is connected the peer's receive may be waiting for this rank.
            for lane in link.lanes:
                lane.stream = self._take_stream()
            self._group.connect(peer, self._gpu)
            with link.lock:
                while link.backlog:
                    link.backlog.pop(0)()
                link.settled.set()
        link.settled.set()

    def _take_stream(self) -> cuda.Stream:
        try:
            handle = _spare_streams[self._gpu].pop()
        except IndexError:
            handle = self._group.make_stream(self._gpu)
        stream: cuda.Stream = cuda.ExternalStream(handle, self._gpu)
        self._streams.append(stream)
        return stream

    def _enqueue(self, link: Link, call: Call, is_captured: bool) -> DeviceWork:
        message = call.transfer
        is_receive = message is not None and not message.sends
        lane = link.lanes[1 if is_receive else 0]
        ready = cuda.current_stream().record_event()
        with link.lock:
            work = DeviceWork(self._watch, lane, call.result)
            if message is not None and message.peer is not None:
                self._group.announce(
                    message.sends, message.peer, message.tag, call.timeout, call.where
                )
            if not link.settled.is_set():
                link.backlog.append(lambda: self._launch(work, call, ready))
            else:
                self._watch.check()
                if not is_captured:
                    lane.drop_finished()
                self._launch(work, call, ready)
            # A receive may never be matched, so it is needed only once it has been waited for.
            if not is_captured and (call.is_blocking or not is_receive):
                lane.need(work.number, work.done)
        return work

    def _launch(self, work: DeviceWork, call: Call, ready: cuda.Event) -> None:
        stream = work.lane.stream
        written = [each.output for each in call.collectives if each.output is not None]
        written += [target for target, _ in call.epilogue]
        work.lane.held[work.done] = call, [span_of(each) for each in written]
        stream.wait_event(ready)
        terms = call.timeout, call.where, stream.cuda_stream
        for each in call.collectives:
            input = buffer_of(each.input, each.input_counts)
            output = buffer_of(each.output, each.output_counts)
            self._group.start(
                each.name, each.type, each.op, each.label, input, output, each.root, *terms
            )
        if (message := call.transfer) is not None and message.peer is not None:
            data = buffer_of(message.data)
            self._group.transfer(
                message.sends, message.type, data, message.peer, message.tag, *terms
            )
        if call.epilogue:
            with cuda.stream(stream), torch.inference_mode():
                for _, finish in call.epilogue:
                    finish()
        work.done.record(stream)
