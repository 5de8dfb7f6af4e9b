"""A call of PyTorch's once its arguments have been checked, and what runs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor
from torch._C._distributed_c10d import Work

# A file and a line.
Place = tuple[str, int]
# An address, a length in elements, and for a `_v` call the blocks' lengths.
Buffer = tuple[int, int, Sequence[int]]


@dataclass(slots=True)
class Collective:
    """One of coll's collectives, on contiguous tensors."""

    name: str
    type: str
    op: str
    input: Tensor | None
    output: Tensor | None
    input_counts: Sequence[int]
    output_counts: Sequence[int]
    root: int
    # If not empty, ranks compare and show this in place of `op`. It tells a sum that stands for
    # another reduction from a plain sum.
    label: str


@dataclass(slots=True)
class Transfer:
    """A send or a receive of a contiguous tensor. A receive from any rank has no `peer`."""

    sends: bool
    type: str
    data: Tensor
    peer: int | None
    tag: int


@dataclass(slots=True)
class Call:
    """It has either collectives or a transfer."""

    name: str
    collectives: list[Collective]
    transfer: Transfer | None
    # Each pair is a tensor of the caller's, and what brings the result into it after the call.
    epilogue: list[tuple[Tensor, Callable[[], object]]]
    result: list[Tensor]
    timeout: float
    where: Place
    # PyTorch waits for the call at once, or takes it to have been waited for.
    is_blocking: bool


class Queue(Protocol):
    """Runs a group's calls on one kind of memory, in order."""

    def await_writers(self, tensor: Tensor) -> None:
        """Called before `tensor` is copied or passed on: earlier calls' results must be in it."""

    def submit(self, call: Call) -> Work | None:
        """Returns None only for a blocking call, once the caller may use its result."""

    def end(self) -> None:
        """Waits for the calls that can still finish. The communicator is released after this."""


class GpuQueue(Queue, Protocol):
    """A queue whose blocking calls return before they have run."""

    def synchronize(self) -> None:
        """Waits on the host for the collectives so far."""


def buffer_of(tensor: Tensor | None, counts: Sequence[int] = ()) -> Buffer:
    return (0, 0, ()) if tensor is None else (tensor.data_ptr(), tensor.numel(), counts)


def span_of(tensor: Tensor) -> range:
    """The addresses from its first byte to its last."""
    if tensor.is_contiguous():  # As is any that is empty.
        length = tensor.numel()
    else:
        length = 1 + sum((n - 1) * s for n, s in zip(tensor.shape, tensor.stride(), strict=True))
    start = tensor.data_ptr()
    return range(start, start + length * tensor.element_size())


def overlap(first: range, second: range) -> bool:
    return max(first.start, second.start) < min(first.stop, second.stop)
