"""coll's names for PyTorch's types and operators."""

from typing import Any

import torch
from torch.distributed import ReduceOp

OPERATORS: dict[Any, str] = {
    ReduceOp.SUM: "sum",
    ReduceOp.AVG: "avg",
    ReduceOp.PRODUCT: "prod",
    ReduceOp.MIN: "min",
    ReduceOp.MAX: "max",
    ReduceOp.BAND: "bit_and",
    ReduceOp.BOR: "bit_or",
    ReduceOp.BXOR: "bit_xor",
    ReduceOp.PREMUL_SUM: "premul_sum",
}

INTEGERS = ("uint8", "int8", "int16", "int32", "int64")
FLOATS = ("float16", "bfloat16", "float32", "float64")

# The other types, such as float8, cannot be reduced, and move as unsigned integers.
TYPES = {
    getattr(torch, name): name for name in (*FLOATS, "complex64", "complex128", "bool", *INTEGERS)
}


def type_name(tensor: torch.Tensor, reduces: bool = False) -> str:
    if (name := TYPES.get(tensor.dtype)) is not None:
        return name
    return str(tensor.dtype) if reduces else f"uint{8 * tensor.element_size()}"


def operator_name(given: Any) -> str:
    """`given` is a ReduceOp, the kind of one, or None for a sum."""
    kind = ReduceOp.SUM if given is None else getattr(given, "op", given)
    return OPERATORS.get(kind) or str(kind)
