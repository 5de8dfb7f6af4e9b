"""As much of torch.cuda as coll and the checks use, on the CPU stand-in for CUDA.

CPU tensors pose as CUDA tensors. The streams and events are the stand-in's own, and PyTorch's
operators run in the order of the current stream: a few in-place ones are enqueued on it, and the
rest first wait for it. So a missing wait, or memory that is freed too soon, gives a wrong result.
"""

import contextlib
import ctypes
import functools
import itertools
import threading
import time
import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from coll import _caller, _cuda, _device, _device_work, _request, _shortcut

_runtime = ctypes.CDLL(_cuda.__file__)
_thread = threading.local()
_jobs = {}
_job_numbers = itertools.count(1)
_NOT_READY = 600
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def _call(name, *arguments):
    given = [ctypes.c_void_p(each) if isinstance(each, int) else each for each in arguments]
    status = getattr(_runtime, name)(*given)
    if status not in (0, _NOT_READY):
        raise RuntimeError(f"CUDA error: {name} returned {status}")
    return status == 0


def _make(name, *arguments):
    made = ctypes.c_void_p()
    _call(name, ctypes.byref(made), *arguments)
    return made.value


@ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def _run_job(number):
    with torch._C._AutoDispatchBelowADInplaceOrView(), torch.inference_mode():
        _jobs.pop(number)()


class Event:
    def __init__(self):
        self.handle = _make("cudaEventCreateWithFlags", 0)

    def record(self, stream):
        _call("cudaEventRecordWithFlags", self.handle, stream.cuda_stream, 0)

    def query(self):
        return _call("cudaEventQuery", self.handle)


@functools.cache
def _pool():
    """As PyTorch does, it makes all its streams at first use."""
    return itertools.cycle([_make("cudaStreamCreateWithFlags", 0) for _ in range(8)])


@functools.cache
def _default_stream():
    return Stream(_make("cudaStreamCreateWithFlags", 0))


class Stream:
    device = torch.device("cpu")
    device_index = 0

    def __init__(self, handle=None, device=None):
        self.cuda_stream = handle or next(_pool())

    def wait_event(self, event):
        _call("cudaStreamWaitEvent", self.cuda_stream, event.handle, 0)

    def record_event(self):
        event = Event()
        event.record(self)
        return event

    def synchronize(self):
        _call("cudaStreamSynchronize", self.cuda_stream)

    def enqueue(self, job):
        number = next(_job_numbers)
        _jobs[number] = job
        _call("cudaLaunchHostFunc", self.cuda_stream, _run_job, number)


ExternalStream = Stream


class CUDAGraph:
    def replay(self):
        _call("cudaGraphLaunch", self.executable, current_stream().cuda_stream)


class Future(torch.futures.Future):
    """A CPU future cannot order streams, so this waits for the one that a CUDA future marks."""

    def __init__(self, devices=()):
        super().__init__()
        self._knows_device = Stream.device in devices

    def set_result(self, result):
        if self._knows_device:
            current_stream().synchronize()
        super().set_result(result)


def _cached(tensor):
    """As from the caching allocator at its worst: once freed, its stream overwrites it at once."""
    own = tensor.untyped_storage()
    lent = torch._C._construct_storage_from_data_pointer(own.data_ptr(), own.device, own.nbytes())
    overwrite = lambda: ctypes.memset(own.data_ptr(), 0x5A, own.nbytes())  # noqa: E731
    weakref.finalize(lent, current_stream().enqueue, overwrite)
    return tensor.set_(lent, 0, tensor.shape, tensor.stride())


class _InStreamOrder(TorchDispatchMode):
    _ENQUEUED = ("add_", "fill_")
    _UNORDERED = ("empty", "new_empty", "empty_like")
    _ALLOCATING = (*_UNORDERED, "full", "cat", "clone", "_to_copy", "add", "mul")

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # That would import it, which takes seconds.

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        name, kwargs = op.overloadpacket.__name__, kwargs or {}
        with self:  # These are made of other operators.
            if op.namespace == "c10d":
                return op._op_dk(torch._C.DispatchKey.CPU, *args, **kwargs)
            if op.has_kernel_for_dispatch_key(_COMPOSITE):
                return op._op_dk(_COMPOSITE, *args, **kwargs)
        # On the default stream a copy may be to the host, which would wait for it.
        if name in self._ENQUEUED or (name == "copy_" and current_stream() is not _thread.default):
            current_stream().enqueue(lambda: op(*args, **kwargs))
            return args[0]
        if not op.is_view and name not in self._UNORDERED:
            current_stream().synchronize()
        result = op(*args, **kwargs)
        return _cached(result) if name in self._ALLOCATING and "out" not in kwargs else result


def set_device(device):
    """A thread calls this before it uses the stand-in."""
    with contextlib.suppress(RuntimeError):  # There may be no driver.
        _thread.stream = _thread.default = _default_stream()
        _InStreamOrder().__enter__()


def device(device):
    return contextlib.nullcontext()


def current_stream(device=None):
    return _thread.stream


@contextlib.contextmanager
def stream(chosen):
    before, _thread.stream = _thread.stream, chosen
    try:
        yield
    finally:
        _thread.stream = before


@contextlib.contextmanager
def graph(made):
    current_stream().synchronize()
    with stream(Stream()):
        handle, captured = current_stream().cuda_stream, ctypes.c_void_p()
        _call("cudaStreamBeginCapture", handle, 0)
        try:
            yield
        finally:
            _call("cudaStreamEndCapture", handle, ctypes.byref(captured))
    made.executable = _make("cudaGraphInstantiate", captured, 0)


def is_current_stream_capturing():
    status = ctypes.c_int()
    _call("cudaStreamGetCaptureInfo", current_stream().cuda_stream, ctypes.byref(status), *[0] * 5)
    return status.value != 0


def _sleep(cycles):
    current_stream().enqueue(lambda: time.sleep(cycles / 2e9))


def _admit(request, tensor, admit=_request.Request._admit):
    if not hasattr(tensor, "is_on_host"):
        request._queue = request._member.device_queue(request._call.where)
    return admit(request, tensor)


_caller.own_files[__file__] = ""
_request.Request._admit = _admit
_shortcut.FORMS = []
_device.cuda = _device_work.cuda = __import__(__name__)
_device_work.Future = Future
