"""From PyTorch's tensors and options to native calls."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from . import _native
from ._caller import find_caller
from ._options import Options
from ._work import Work, Works

_OPERATORS = {
    ReduceOp.SUM: "sum",
    ReduceOp.AVG: "avg",
    ReduceOp.PRODUCT: "prod",
    ReduceOp.MIN: "min",
    ReduceOp.MAX: "max",
    ReduceOp.BAND: "bit_and",
    ReduceOp.BOR: "bit_or",
    ReduceOp.BXOR: "bit_xor",
}

# The other types, such as float8, cannot be reduced, and move as unsigned integers.
_TYPES = {
    getattr(torch, name): name
    for name in (
        *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
        *("bool", "uint8", "int8", "int16", "int32", "int64"),
    )
}


def _type_name(tensor: Tensor, reduces: bool = False) -> str:
    if (name := _TYPES.get(tensor.dtype)) is not None:
        return name
    return str(tensor.dtype) if reduces else f"uint{8 * tensor.element_size()}"


def _is_plain(tensor: Tensor) -> bool:
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def _buffer(tensor: Tensor | None, counts: Sequence[int]) -> tuple[int, int, Sequence[int]]:
    return (0, 0, ()) if tensor is None else (tensor.data_ptr(), tensor.numel(), counts)


class Request:
    """Builds one call of PyTorch's.

    `read`, `write` and their kin give plain memory for a tensor, which is its own if it can be.
    """

    def __init__(self, works: Works, options: Options) -> None:
        self._works = works
        self._options = options
        self._where = find_caller()
        self._calls: list[_native.Call] = []
        self._copies: list[tuple[Tensor, Tensor]] = []

    def refuse(self, what: str) -> NoReturn:
        """Fails the group, so that no other rank waits for this call."""
        self._works.communicator.refuse(what, self._where)

    def only(self, items: Sequence[Any]) -> Any:
        if len(items) != 1:
            self.refuse(f"passed a list of {len(items)} where one tensor, or one list, is taken")
        return items[0]

    def read(self, tensor: Tensor) -> Tensor:
        tensor = self._admit(tensor)
        return tensor if _is_plain(tensor) else tensor.resolve_conj().resolve_neg().contiguous()

    def update(self, tensor: Tensor) -> Tensor:
        tensor = self._admit(tensor)
        return tensor if _is_plain(tensor) else self._bring_back(tensor, self.read(tensor))

    def write(self, tensor: Tensor) -> Tensor:
        tensor = self._admit(tensor)
        if _is_plain(tensor):
            return tensor
        return self._bring_back(tensor, torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu"))

    def read_blocks(self, blocks: Sequence[Tensor], ranks: int) -> Tensor:
        return torch.cat([self.read(block).view(-1) for block in self._admit_blocks(blocks, ranks)])

    def write_blocks(self, blocks: Sequence[Tensor], ranks: int) -> Tensor:
        blocks = self._admit_blocks(blocks, ranks)
        counts = [block.numel() for block in blocks]
        whole = torch.empty(sum(counts), dtype=blocks[0].dtype, device="cpu")
        for block, part in zip(blocks, whole.split(counts), strict=True):
            self._bring_back(block, part)
        return whole

    def start(
        self,
        collective: str,
        input: Tensor | None = None,
        output: Tensor | None = None,
        input_counts: Sequence[int] = (),
        output_counts: Sequence[int] = (),
    ) -> None:
        if input is not None and output is not None and input.dtype != output.dtype:
            self.refuse(f"passed an input of {input.dtype} and an output of {output.dtype}")
        if any(count < 0 for count in (*input_counts, *output_counts)):
            self.refuse("passed a negative split size")
        op = self._operator() if "reduce" in collective else ""
        sample = output if input is None else input
        timeout = (self._options.timeout or timedelta()).total_seconds()
        call = self._works.communicator.start(
            collective,
            "" if sample is None else _type_name(sample, reduces=bool(op)),
            op,
            _buffer(input, input_counts),
            _buffer(output, output_counts),
            self._options.root,
            timeout if timeout > 0 else None,
            self._where,
            (input, output),
        )
        self._calls.append(call)

    def transfer(self, data: Tensor, peer: int, tag: int, sends: bool) -> None:
        call = self._works.communicator.transfer(
            sends, _type_name(data), _buffer(data, ()), peer, tag, self._where, data
        )
        self._calls.append(call)

    def work(self, result: Sequence[Tensor], is_collective: bool = True) -> Work:
        work = Work(self._works, self._calls, self._copies, list(result), is_collective)
        self._works.add(work)
        return work

    def _operator(self) -> str:
        given = self._options.op
        kind = ReduceOp.SUM if given is None else getattr(given, "op", given)
        return _OPERATORS.get(kind) or str(kind)

    def _bring_back(self, tensor: Tensor, plain: Tensor) -> Tensor:
        steps = zip(tensor.stride(), tensor.shape, strict=True)
        if tensor.numel() > 0 and any(stride == 0 and length > 1 for stride, length in steps):
            self.refuse("passed an expanded tensor as an output; its elements share memory")
        self._copies.append((tensor, plain))
        return plain

    def _admit(self, tensor: Tensor) -> Tensor:
        if hasattr(tensor, "trigger_wait"):  # The result of a functional collective.
            tensor = tensor.trigger_wait()
        if not tensor.is_cpu:
            self.refuse(
                f"passed a tensor on {tensor.device}; the coll backend takes only CPU tensors, so "
                'use .cpu(), or a group made with backend="nccl" for CUDA tensors'
            )
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            self.refuse("passed a sparse, nested or quantized tensor; coll takes only dense ones")
        if tensor.data_ptr() == 0 and tensor.numel() > 0:
            self.refuse(
                f"passed a {type(tensor).__name__}, which has no memory of its own; "
                "for a DTensor, use .to_local()"
            )
        self._works.await_writers(tensor)
        return tensor.detach()

    def _admit_blocks(self, blocks: Sequence[Tensor], ranks: int) -> list[Tensor]:
        if len(blocks) != ranks:
            self.refuse(f"passed a list of {len(blocks)} tensors; there are {ranks} ranks")
        for block in blocks:
            if block.dtype != blocks[0].dtype:
                self.refuse(f"passed a list with both {blocks[0].dtype} and {block.dtype}")
        return [self._admit(block) for block in blocks]
