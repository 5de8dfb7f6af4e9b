"""The process group: each of PyTorch's calls as calls of coll's."""

import atexit
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from . import _native
from ._options import Options, takes_options
from ._request import Request
from ._store import StoreChannel
from ._work import Work, Works

Tensors = Sequence[Tensor]

_open_groups: dict[int, "Group"] = {}


def _counts(blocks: Tensors) -> list[int]:
    return [block.numel() for block in blocks]


def _is_even(blocks: Tensors) -> bool:
    return len(set(_counts(blocks))) == 1


class Group(ProcessGroup):
    """PyTorch calls these by name, from Python and from C++, and has renamed some over time."""

    def __init__(self, rank: int, size: int, name: str, works: Works) -> None:
        super().__init__(rank, size)  # type: ignore[call-arg]
        self._rank = rank
        self._size = size
        self._name = name
        self._description = ""
        self._works = works

    @takes_options("op")
    def allreduce(self, tensors: Tensors, opts: Options) -> Work:
        request = Request(self._works, opts)
        data = request.update(request.only(tensors))
        request.start("all_reduce", data, data)
        return request.work(tensors)

    @takes_options()
    def allreduce_coalesced(self, tensors: Tensors, opts: Options) -> Work:
        request = Request(self._works, opts)
        for data in [request.update(tensor) for tensor in tensors]:
            request.start("all_reduce", data, data)
        return request.work(tensors)

    @takes_options("root", "op")
    def reduce(self, tensors: Tensors, opts: Options) -> Work:
        request = Request(self._works, opts)
        tensor = request.only(tensors)
        data = request.update(tensor) if opts.root == self._rank else request.read(tensor)
        request.start("reduce", data, data)
        return request.work(tensors)

    @takes_options("root")
    def broadcast(self, tensors: Tensors, opts: Options) -> Work:
        request = Request(self._works, opts)
        tensor = request.only(tensors)
        data = request.read(tensor) if opts.root == self._rank else request.write(tensor)
        request.start("broadcast", data, data)
        return request.work(tensors)

    @takes_options()
    def allgather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Options) -> Work:
        request = Request(self._works, opts)
        self._gather_blocks(request, request.only(outputs), request.only(inputs))
        return request.work(outputs[0])

    @takes_options()
    def allgather_coalesced(
        self, outputs: Sequence[Tensors], inputs: Tensors, opts: Options
    ) -> Work:
        request = Request(self._works, opts)
        if any(len(of_rank) != len(inputs) for of_rank in outputs):
            request.refuse(f"passed {len(inputs)} inputs, and an output list of another length")
        for index, input in enumerate(inputs):
            self._gather_blocks(request, [of_rank[index] for of_rank in outputs], input)
        return request.work([output for of_rank in outputs for output in of_rank])

    @takes_options(lists=False)
    def all_gather_single(self, output: Tensor, input: Tensor, opts: Options) -> Work:
        return self._pairwise("all_gather", [output], [input], opts)

    @takes_options()
    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Options) -> Work:
        return self._pairwise("all_gather", outputs, inputs, opts)

    @takes_options("op")
    def reduce_scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Options) -> Work:
        request = Request(self._works, opts)
        blocks = request.only(inputs)
        whole = request.read_blocks(blocks, self._size)
        own = request.write(request.only(outputs))
        if _is_even(blocks):
            request.start("reduce_scatter", whole, own)
        else:
            request.start("reduce_scatter_v", whole, own, input_counts=_counts(blocks))
        return request.work(outputs)

    @takes_options(lists=False)
    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Options) -> Work:
        return self._pairwise("reduce_scatter", [output], [input], opts)

    @takes_options()
    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Options
    ) -> Work:
        return self._pairwise("reduce_scatter", outputs, inputs, opts)

    @takes_options("root")
    def gather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Options) -> Work:
        request = Request(self._works, opts)
        blocks = self._root_blocks(request, outputs, opts)
        whole = request.write_blocks(blocks, self._size) if opts.root == self._rank else None
        request.start("gather", request.read(request.only(inputs)), whole)
        return request.work(blocks)

    @takes_options("root")
    def scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Options) -> Work:
        request = Request(self._works, opts)
        blocks = self._root_blocks(request, inputs, opts)
        whole = request.read_blocks(blocks, self._size) if opts.root == self._rank else None
        request.start("scatter", whole, request.write(request.only(outputs)))
        return request.work(outputs)

    @takes_options()
    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Options) -> Work:
        request = Request(self._works, opts)
        sent = request.read_blocks(inputs, self._size)
        received = request.write_blocks(outputs, self._size)
        request.start("all_to_all_v", sent, received, _counts(inputs), _counts(outputs))
        return request.work(outputs)

    @takes_options(lists=False)
    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_splits: Sequence[int] | None,
        input_splits: Sequence[int] | None,
        opts: Options,
    ) -> Work:
        request = Request(self._works, opts)
        # Even with no splits here, another rank may have some.
        request.start(
            "all_to_all_v",
            request.read(input),
            request.write(output),
            self._split(request, input, input_splits),
            self._split(request, output, output_splits),
        )
        return request.work([output])

    @takes_options()
    def barrier(self, opts: Options) -> Work:
        request = Request(self._works, opts)
        request.start("barrier")
        return request.work([])

    def send(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        request = Request(self._works, Options())
        request.transfer(request.read(request.only(tensors)), peer, tag, sends=True)
        return request.work(tensors, is_collective=False)

    def recv(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        request = Request(self._works, Options())
        request.transfer(request.write(request.only(tensors)), peer, tag, sends=False)
        work = request.work(tensors, is_collective=False)
        work.source = peer
        return work

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> NoReturn:
        Request(self._works, Options()).refuse(
            "called recv with no src; coll needs to know the sender"
        )

    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def abort(self) -> None:
        self._works.communicator.abort("the group was aborted")
        self.shutdown()

    def shutdown(self) -> None:
        if _open_groups.pop(id(self), None) is not None:
            self._works.end()

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def _get_backend(self, device: torch.device) -> Any:
        if device.type != "cpu":
            raise RuntimeError(f"coll: the backend takes only CPU tensors, and not {device.type}")
        return self

    def getBackendName(self) -> str:
        return "coll"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def _pairwise(self, collective: str, outputs: Tensors, inputs: Tensors, opts: Options) -> Work:
        request = Request(self._works, opts)
        if len(outputs) != len(inputs):
            request.refuse(f"passed {len(inputs)} inputs and {len(outputs)} outputs")
        for output, input in zip(outputs, inputs, strict=True):
            request.start(collective, request.read(input), request.write(output))
        return request.work(outputs)

    def _gather_blocks(self, request: Request, blocks: Tensors, input: Tensor) -> None:
        own, whole = request.read(input), request.write_blocks(blocks, self._size)
        if _is_even(blocks):
            request.start("all_gather", own, whole)
        else:
            request.start("all_gather_v", own, whole, output_counts=_counts(blocks))

    def _root_blocks(self, request: Request, lists: Sequence[Tensors], opts: Options) -> Tensors:
        blocks: Tensors = request.only(lists) if opts.root == self._rank else []
        if blocks and not _is_even(blocks):
            request.refuse(
                f"passed tensors of {_counts(blocks)} elements; they must be of one size"
            )
        return blocks

    def _split(self, request: Request, tensor: Tensor, rows: Sequence[int] | None) -> list[int]:
        length = tensor.size(0) if tensor.dim() > 0 else 1
        if not rows:
            if length % self._size != 0:
                request.refuse(
                    f"passed {length} rows, which do not divide among {self._size} ranks"
                )
            rows = [length // self._size] * self._size
        if sum(rows) != length:
            request.refuse(f"passed {length} rows, and split sizes that add up to {sum(rows)}")
        return [count * tensor.shape[1:].numel() for count in rows]


def create_group(given: Any, _backend_options: object) -> Group:
    """Collective. `given` is what PyTorch hands a backend that has the extended API."""
    rank, size, timeout = given.group_rank, given.group_size, given.timeout.total_seconds()
    outer_ranks = list(given.global_ranks_in_group)
    name = f"group {given.group_id}" if outer_ranks else "world"
    communicator = _native.Communicator(
        StoreChannel(given.store, rank, size, timeout),
        rank,
        outer_ranks or range(size),
        name,
        timeout,
    )
    group = Group(rank, size, given.group_id, Works(communicator))
    _open_groups[id(group)] = group
    return group


@atexit.register
def _leave_groups() -> None:
    """A program that ends with no destroy_process_group() has left, and not died."""
    failure = getattr(sys, "last_value", None)
    if failure is not None and not hasattr(sys, "ps1"):
        reason = f"{type(failure).__name__}: {failure}"[:1000].encode(errors="replace").decode()
        for group in _open_groups.values():
            group._works.communicator.abort(f"it ended with {reason}")
    try:
        for group in list(_open_groups.values()):
            group.shutdown()
    finally:  # After Ctrl-C.
        for group in list(_open_groups.values()):
            group.abort()


os.register_at_fork(after_in_child=_open_groups.clear)
