"""Each of PyTorch's calls as calls of coll's."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from torch import Tensor
from torch._C._distributed_c10d import Work

from . import _native, _shortcut
from ._error import Error
from ._member import Member
from ._options import Options, takes_options
from ._request import Request

Tensors = Sequence[Tensor]


def _counts(blocks: Tensors) -> list[int]:
    return [block.numel() for block in blocks]


def _is_even(blocks: Tensors) -> bool:
    return len(set(_counts(blocks))) == 1


class Calls:
    """What a backend and a whole group have in common. PyTorch calls these by name.

    A blocking call has finished when it returns, and then has no work.
    """

    def __init__(self, member: Member, finished: Callable[[Tensors], Work] | None = None) -> None:
        """`finished` makes the work of a blocking call, if that must have one."""
        self._member = member
        self._finished = finished
        self._shortcut: _native.Shortcut | None = None
        if not member.checks_lines:
            self._shortcut = _native.Shortcut(_shortcut, member, self.allreduce, finished)
            vars(self)["allreduce"] = self._shortcut.allreduce
        member.keep_open(self)

    @takes_options("op")
    def allreduce(self, tensors: Tensors, opts: Options) -> Work | None:
        request = Request(self._member, "all_reduce", opts)
        tensor = request.only(tensors)
        if tensor.is_sparse:
            return self._or_finished(request.submit_sparse_sum(tensor), tensors)
        data = request.update(tensor)
        request.add_reduction("all_reduce", data, data)
        return self._submit(request, tensors)

    allreduce_sparse = allreduce

    @takes_options()
    def allreduce_coalesced(self, tensors: Tensors, opts: Options) -> Work | None:
        request = Request(self._member, "all_reduce", opts)
        for data in [request.update(tensor) for tensor in tensors]:
            request.add_reduction("all_reduce", data, data)
        return self._submit(request, tensors)

    @takes_options("root", "op")
    def reduce(self, tensors: Tensors, opts: Options) -> Work | None:
        request = Request(self._member, "reduce", opts)
        tensor = request.only(tensors)
        if opts.root == self._member.rank:
            data = request.update(tensor)
            request.add_reduction("reduce", data, data)
        else:
            request.add_reduction("reduce", request.read(tensor), None)
        return self._submit(request, tensors)

    @takes_options("root")
    def broadcast(self, tensors: Tensors, opts: Options) -> Work | None:
        request = Request(self._member, "broadcast", opts)
        tensor = request.only(tensors)
        data = request.read(tensor) if opts.root == self._member.rank else request.write(tensor)
        request.add("broadcast", data, data)
        return self._submit(request, tensors)

    @takes_options()
    def allgather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Options) -> Work | None:
        request = Request(self._member, "all_gather", opts)
        self._gather_blocks(request, request.only(outputs), request.only(inputs))
        return self._submit(request, outputs[0])

    @takes_options()
    def allgather_coalesced(
        self, outputs: Sequence[Tensors], inputs: Tensors, opts: Options
    ) -> Work | None:
        request = Request(self._member, "all_gather", opts)
        if any(len(of_rank) != len(inputs) for of_rank in outputs):
            request.refuse(f"passed {len(inputs)} inputs, and an output list of another length")
        for index, input in enumerate(inputs):
            self._gather_blocks(request, [of_rank[index] for of_rank in outputs], input)
        return self._submit(request, [output for of_rank in outputs for output in of_rank])

    @takes_options(lists=False)
    def all_gather_single(self, output: Tensor, input: Tensor, opts: Options) -> Work | None:
        return self._pairwise("all_gather", [output], [input], opts)

    @takes_options()
    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Options
    ) -> Work | None:
        return self._pairwise("all_gather", outputs, inputs, opts)

    @takes_options("op")
    def reduce_scatter(
        self, outputs: Tensors, inputs: Sequence[Tensors], opts: Options
    ) -> Work | None:
        request = Request(self._member, "reduce_scatter", opts)
        blocks = request.only(inputs)
        whole, own = request.read_blocks(blocks), request.write(request.only(outputs))
        if _is_even(blocks):
            request.add_reduction("reduce_scatter", whole, own)
        else:
            request.add_reduction("reduce_scatter_v", whole, own, _counts(blocks))
        return self._submit(request, outputs)

    @takes_options(lists=False)
    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Options) -> Work | None:
        return self._pairwise("reduce_scatter", [output], [input], opts)

    @takes_options()
    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Options
    ) -> Work | None:
        return self._pairwise("reduce_scatter", outputs, inputs, opts)

    @takes_options("root")
    def gather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Options) -> Work | None:
        request = Request(self._member, "gather", opts)
        blocks = self._root_blocks(request, outputs, opts)
        whole = request.write_blocks(blocks) if opts.root == self._member.rank else None
        request.add("gather", request.read(request.only(inputs)), whole)
        return self._submit(request, blocks)

    @takes_options("root", lists=False)
    def gather_single(self, output: Tensor, input: Tensor, opts: Options) -> Work | None:
        request = Request(self._member, "gather", opts)
        own = request.read(input)
        request.add(
            "gather", own, request.write(output) if opts.root == self._member.rank else None
        )
        return self._submit(request, [output])

    @takes_options("root")
    def scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Options) -> Work | None:
        request = Request(self._member, "scatter", opts)
        blocks = self._root_blocks(request, inputs, opts)
        whole = request.read_blocks(blocks) if opts.root == self._member.rank else None
        request.add("scatter", whole, request.write(request.only(outputs)))
        return self._submit(request, outputs)

    @takes_options()
    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Options) -> Work | None:
        request = Request(self._member, "all_to_all", opts)
        sent, received = request.read_blocks(inputs), request.write_blocks(outputs)
        request.add("all_to_all_v", sent, received, _counts(inputs), _counts(outputs))
        return self._submit(request, outputs)

    @takes_options(lists=False)
    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_splits: Sequence[int] | None,
        input_splits: Sequence[int] | None,
        opts: Options,
    ) -> Work | None:
        request = Request(self._member, "all_to_all", opts)
        # Even with no splits here, another rank may have some.
        request.add(
            "all_to_all_v",
            request.read(input),
            request.write(output),
            self._split(request, input, input_splits),
            self._split(request, output, output_splits),
        )
        return self._submit(request, [output])

    @takes_options()
    def barrier(self, opts: Options) -> Work | None:
        request = Request(self._member, "barrier", opts)
        request.add("barrier")
        self._member.await_device()
        return self._submit(request, [])

    def monitored_barrier(self, opts: Any, wait_all_ranks: bool = False) -> None:
        """Every barrier names all the ranks that are late. This adds PyTorch's words for that."""
        timeout = timedelta(microseconds=1) if opts.timeout == timedelta() else opts.timeout
        request = Request(self._member, "barrier", Options(timeout=timeout, is_blocking=True))
        request.add("barrier")
        try:
            self._submit(request, [])
        except Error as failure:
            if failure.code not in ("timeout", "peer_lost"):
                raise
            late = f"Rank{'s' * (len(failure.ranks) > 1)} {', '.join(map(str, failure.ranks))}"
            text = f"{late} failed to pass monitoredBarrier\n{failure}"
            raise Error(text, failure.code, failure.ranks, failure.history) from None

    def send(self, tensors: Tensors, peer: int, tag: int = 0) -> Work | None:
        request = Request(self._member, "send", Options())
        request.add_transfer(request.read(request.only(tensors)), peer, tag, sends=True)
        return self._submit(request, tensors)

    def recv(self, tensors: Tensors, peer: int | None, tag: int = 0) -> Work | None:
        request = Request(self._member, "recvAnySource" if peer is None else "recv", Options())
        request.add_transfer(request.write(request.only(tensors)), peer, tag, sends=False)
        return self._submit(request, tensors)

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work | None:
        return self.recv(tensors, None, tag)

    def set_timeout(self, timeout: timedelta) -> None:
        if timeout <= timedelta():
            raise Error(f"coll: a timeout must be positive, and not {timeout}", "invalid_argument")
        self._member.timeout = timeout.total_seconds()

    def abort(self) -> None:
        self._drop_shortcut()
        self._member.abort()

    def shutdown(self) -> None:
        self._drop_shortcut()
        self._member.leave()

    def getBackendName(self) -> str:
        return "coll"

    def _get_sequence_number_for_group(self) -> int:
        """With TORCH_DISTRIBUTED_DEBUG=DETAIL, PyTorch compares this between the ranks."""
        return self._member.collectives + (self._shortcut.calls() if self._shortcut else 0)

    def _drop_shortcut(self) -> None:
        """It refers to this object, in a cycle that the garbage collector cannot see."""
        self._shortcut = None
        vars(self).pop("allreduce", None)

    def _submit(self, request: Request, result: Tensors) -> Work | None:
        return self._or_finished(request.submit(result), result)

    def _or_finished(self, work: Work | None, result: Tensors) -> Work | None:
        return self._finished(result) if work is None and self._finished else work

    def _pairwise(
        self, collective: str, outputs: Tensors, inputs: Tensors, opts: Options
    ) -> Work | None:
        request = Request(self._member, collective, opts)
        if len(outputs) != len(inputs):
            request.refuse(f"passed {len(inputs)} inputs and {len(outputs)} outputs")
        add = request.add_reduction if collective == "reduce_scatter" else request.add
        for output, input in zip(outputs, inputs, strict=True):
            add(collective, request.read(input), request.write(output))
        return self._submit(request, outputs)

    def _gather_blocks(self, request: Request, blocks: Tensors, input: Tensor) -> None:
        own, whole = request.read(input), request.write_blocks(blocks)
        if _is_even(blocks):
            request.add("all_gather", own, whole)
        else:
            request.add("all_gather_v", own, whole, output_counts=_counts(blocks))

    def _root_blocks(self, request: Request, lists: Sequence[Tensors], opts: Options) -> Tensors:
        blocks: Tensors = request.only(lists) if opts.root == self._member.rank else []
        if blocks and not _is_even(blocks):
            request.refuse(
                f"passed tensors of {_counts(blocks)} elements; they must be of one size"
            )
        return blocks

    def _split(self, request: Request, tensor: Tensor, rows: Sequence[int] | None) -> list[int]:
        length, ranks = tensor.size(0) if tensor.dim() > 0 else 1, self._member.size
        if not rows:
            if length % ranks != 0:
                request.refuse(f"passed {length} rows, which do not divide among {ranks} ranks")
            rows = [length // ranks] * ranks
        if sum(rows) != length:
            request.refuse(f"passed {length} rows, and split sizes that add up to {sum(rows)}")
        return [count * tensor.shape[1:].numel() for count in rows]
