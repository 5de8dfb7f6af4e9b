"""The optional module for CUDA tensors. A stream is a `cudaStream_t`, and peer -1 is all ranks."""

from ._native import Communicator
from ._queue import Buffer, Place

def find_missing() -> str:
    """Why this process cannot use a GPU; empty if it can."""

class Group:
    """A group's calls on device memory. A failure of any of them fails the whole group."""

    def __init__(self, host: Communicator, /) -> None: ...
    @staticmethod
    def make_stream(device: int, /) -> int:
        """A non-blocking stream that is never destroyed. It makes `device` current."""
    @staticmethod
    def ignore_captures() -> None:
        """From now on, this thread's calls of CUDA do not spoil another's capture of a graph."""
    def prepare(self, peer: int, where: Place, /) -> None:
        """Comes once before `connect`, in the order of the program's calls. It does not wait."""
    def connect(self, peer: int, device: int, /) -> None:
        """Waits for `peer` to do the same. It makes `device` current."""
    def start(
        self,
        collective: str,
        type: str,
        op: str,
        label: str,
        input: Buffer,
        output: Buffer,
        root: int,
        timeout: float,
        where: Place,
        stream: int,
        /,
    ) -> None:
        """Enqueues a collective. One thread at a time may call it."""
    def announce(self, sends: bool, peer: int, tag: int, timeout: float, where: Place, /) -> None:
        """Comes before each `transfer`, in the order of the program's calls."""
    def transfer(
        self,
        sends: bool,
        type: str,
        data: Buffer,
        peer: int,
        tag: int,
        timeout: float,
        where: Place,
        stream: int,
        /,
    ) -> None:
        """Enqueues a send or a receive. For each peer, one thread at a time may call it."""
    def check(self) -> None:
        """Raises if the group has failed, in any call that has run so far."""
    def release(self) -> None:
        """Waits for this rank's kernels, and frees the device's memory."""
