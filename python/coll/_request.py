"""From PyTorch's tensors and options to a call that a queue can run."""

import os
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._C._distributed_c10d import Work
from torch.autograd import profiler

from . import _native, _sparse
from ._caller import find_caller
from ._member import Member
from ._names import FLOATS, INTEGERS, operator_name, type_name
from ._options import Options
from ._profile import begin_event
from ._queue import Call, Collective, Queue, Transfer

_CPU = torch.device("cpu")


def _is_plain(tensor: Tensor) -> bool:
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def _copy(source: Tensor, target: Tensor) -> None:
    with torch.inference_mode():
        target.data.copy_(source.view(target.shape))


class Request:
    """Builds one call of PyTorch's.

    `read`, `write` and their kin give plain memory for a tensor, which is its own if it can be.
    """

    def __init__(self, member: Member, name: str, options: Options) -> None:
        self.device = _CPU
        self._member = member
        self._options = options
        self._queue: Queue = member.host
        self._tensors: list[Tensor] = []
        self._inputs: list[Tensor] = []
        timeout = options.timeout.total_seconds() if options.timeout else 0
        limit = timeout if timeout > 0 else member.timeout
        self._call = Call(name, [], None, [], [], limit, find_caller(), options.is_blocking)

    def refuse(self, what: str) -> NoReturn:
        """Fails the group, so that no other rank waits for this call."""
        self._member.communicator.refuse(what, self._call.where)

    def only(self, items: Sequence[Any]) -> Any:
        if len(items) != 1:
            self.refuse(f"passed a list of {len(items)} where one tensor, or one list, is taken")
        return items[0]

    def read(self, tensor: Tensor) -> Tensor:
        tensor = self._admit(tensor)
        self._inputs.append(tensor)
        if _is_plain(tensor):
            return tensor
        return self._settled(tensor).resolve_conj().resolve_neg().contiguous()

    def update(self, tensor: Tensor) -> Tensor:
        plain = self.read(tensor)
        own = self._inputs[-1]
        return plain if plain is own else self._bring_back(own, plain)

    def write(self, tensor: Tensor) -> Tensor:
        tensor = self._admit(tensor)
        if _is_plain(tensor):
            return tensor
        return self._bring_back(tensor, tensor.new_empty(tensor.shape))

    def read_blocks(self, blocks: Sequence[Tensor]) -> Tensor:
        self._check_blocks(blocks)
        return torch.cat([self._settled(self.read(block)).view(-1) for block in blocks])

    def write_blocks(self, blocks: Sequence[Tensor]) -> Tensor:
        self._check_blocks(blocks)
        blocks = [self._admit(block) for block in blocks]
        counts = [block.numel() for block in blocks]
        whole = blocks[0].new_empty(sum(counts))
        for block, part in zip(blocks, whole.split(counts), strict=True):
            self._bring_back(block, part)
        return whole

    def add(
        self,
        collective: str,
        input: Tensor | None = None,
        output: Tensor | None = None,
        input_counts: Sequence[int] = (),
        output_counts: Sequence[int] = (),
    ) -> None:
        """Adds a collective that only moves data."""
        self._check_sides(input, output, (*input_counts, *output_counts))
        sample = output if input is None else input
        type = "" if sample is None else type_name(sample)
        root, label = self._options.root, self._label("")
        self._call.collectives.append(
            Collective(
                collective, type, "", input, output, input_counts, output_counts, root, label
            )
        )

    def add_reduction(
        self, collective: str, input: Tensor, output: Tensor | None, counts: Sequence[int] = ()
    ) -> None:
        """Two reductions that the table lacks are made from a sum."""
        self._check_sides(input, output, counts)
        type, op = type_name(input, reduces=True), operator_name(self._options.op)
        label = self._label(op)
        if op == "premul_sum" and type in FLOATS:
            input = (self._settled(input) * self._factor()).to(input.dtype)
            label, op = label or op, "sum"
        elif op == "avg" and type in INTEGERS:
            input, output = self._widen(self._settled(input), output)
            label, op, type = self._label(f"avg of {type}") or f"avg of {type}", "sum", "int64"
        self._call.collectives.append(
            Collective(collective, type, op, input, output, counts, (), self._options.root, label)
        )

    def add_transfer(self, data: Tensor, peer: int | None, tag: int, sends: bool) -> None:
        self._call.transfer = Transfer(sends, type_name(data), data, peer, tag)

    def submit(self, result: Sequence[Tensor]) -> Work | None:
        self._call.result = list(result)
        return self._start(self._queue.submit)

    def submit_sparse_sum(self, tensor: Tensor) -> Work | None:
        if not tensor.is_cpu or operator_name(self._options.op) != "sum":
            self.refuse("passed a sparse tensor, which coll can only sum, and only on the CPU")
        host, all = self._member.host, _native.Gathered()
        host.await_writers(tensor)
        self._call.result = self._inputs = [tensor]
        self._call.epilogue.append((tensor, lambda: _sparse.store_sum(all.blocks(), tensor)))
        own, shown = _sparse.pack(tensor.detach()), _sparse.describe(tensor)
        return self._start(lambda call: host.gather(call, own, all, self._label(shown) or shown))

    def _start(self, submit: Callable[[Call], Work | None]) -> Work | None:
        self._member.collectives += self._call.transfer is None
        if not profiler._is_profiler_enabled:
            return submit(self._call)
        end = begin_event(self._call.name, self._inputs or self._tensors, self._member.host.threads)
        self._call.epilogue.append((torch.empty(1, device=self.device), end))
        work = submit(self._call)
        if work is not None:
            work.get_future()  # It has a thread see the call end, whenever the caller may wait.
        return work

    def _label(self, op: str) -> str:
        """With COLL_CHECK_LINES, the line is part of what the ranks compare."""
        if not self._member.checks_lines:
            return ""
        file, line = find_caller(may_guess=False)
        return f"{op}, from {os.path.basename(file)}:{line}".removeprefix(", ")

    def _factor(self) -> Tensor | float:
        factor: Tensor | float | None = None
        if hasattr(self._options.op, "op"):
            factor = self._options.op.__getstate__()[1]
        if factor is None:
            self.refuse("passed PREMUL_SUM with no factor")
        return factor.detach().to(self.device) if isinstance(factor, Tensor) else factor

    def _widen(self, input: Tensor, output: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Sums in 64 bits, and then divides, rounding towards zero as NCCL does."""
        if output is None:
            return input.long(), None
        total, size = output.new_empty(output.shape, dtype=torch.int64), self._member.size
        self._finish_first(output, lambda: _copy(total.div(size, rounding_mode="trunc"), output))
        return input.long(), total

    def _settled(self, tensor: Tensor) -> Tensor:
        """A tensor that is about to be copied, once earlier calls have written it."""
        if tensor.is_cpu:
            self._member.host.await_outputs(tensor)
        return tensor

    def _finish_first(self, tensor: Tensor, step: Callable[[], object]) -> None:
        self._call.epilogue.insert(0, (tensor, step))

    def _bring_back(self, tensor: Tensor, plain: Tensor) -> Tensor:
        steps = zip(tensor.stride(), tensor.shape, strict=True)
        if tensor.numel() > 0 and any(stride == 0 and length > 1 for stride, length in steps):
            self.refuse("passed an expanded tensor as an output; its elements share memory")
        self._call.epilogue.append((tensor, lambda: _copy(plain, tensor)))
        return plain

    def _admit(self, tensor: Tensor) -> Tensor:
        if hasattr(tensor, "trigger_wait"):  # The result of a functional collective.
            tensor = tensor.trigger_wait()
        if tensor.device != self.device:
            self._move_to(tensor.device)
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            self.refuse(
                "passed a sparse, nested or quantized tensor; coll takes only dense ones, except "
                "that all_reduce sums sparse COO tensors"
            )
        if tensor.data_ptr() == 0 and tensor.numel() > 0:
            self.refuse(
                f"passed a {type(tensor).__name__}, which has no memory of its own; "
                "for a DTensor, use .to_local()"
            )
        self._queue.await_writers(tensor)
        self._tensors.append(tensor)
        return tensor.detach()

    def _move_to(self, device: torch.device) -> None:
        if self._tensors:
            self.refuse(f"passed tensors on both {self.device} and {device}")
        if device.type != "cuda":
            self.refuse(
                f"passed a tensor on {device}; coll takes CPU and CUDA tensors, so use .cpu()"
            )
        self._queue = self._member.device_queue(self._call.where)
        self.device = device

    def _check_sides(
        self, input: Tensor | None, output: Tensor | None, counts: Sequence[int]
    ) -> None:
        if input is not None and output is not None and input.dtype != output.dtype:
            self.refuse(f"passed an input of {input.dtype} and an output of {output.dtype}")
        if counts and min(counts) < 0:
            self.refuse("passed a negative split size")

    def _check_blocks(self, blocks: Sequence[Tensor]) -> None:
        if len(blocks) != self._member.size:
            self.refuse(
                f"passed a list of {len(blocks)} tensors; there are {self._member.size} ranks"
            )
        for block in blocks:
            if block.dtype != blocks[0].dtype:
                self.refuse(f"passed a list with both {blocks[0].dtype} and {block.dtype}")
