"""A sparse tensor as bytes, and the sum of every rank's."""

from collections.abc import Sequence

import torch
from torch import Tensor


def describe(tensor: Tensor) -> str:
    """What the ranks must agree on."""
    dtype = str(tensor.dtype).removeprefix("torch.")
    return f"sparse sum of {dtype}{list(tensor.shape)}, sparse_dim={tensor.sparse_dim()}"


def pack(tensor: Tensor) -> Tensor:
    """The number of entries, their indices, and then their values."""
    tensor = tensor.coalesce()
    count = torch.tensor([tensor._nnz()], device="cpu")
    parts = [part.flatten() for part in (count, tensor._indices(), tensor._values())]
    # A clone, since a tensor of one element counts as contiguous whatever its stride.
    plain = [part.clone(memory_format=torch.contiguous_format) for part in parts if part.numel()]
    return torch.cat([part.view(torch.uint8) for part in plain])


def _unpack(block: bytearray, like: Tensor) -> tuple[Tensor, Tensor]:
    data = torch.frombuffer(block, dtype=torch.uint8)
    count, dimensions = int(data[:8].view(torch.int64)), like.sparse_dim()
    end = 8 + 8 * dimensions * count
    indices = data[8:end].view(torch.int64).view(dimensions, count)
    return indices, data[end:].clone().view(like.dtype).view(count, *like.shape[dimensions:])


def store_sum(blocks: Sequence[bytearray], tensor: Tensor) -> None:
    """Every rank adds the same entries in the same order, and so gets the same bits."""
    indices, values = zip(*(_unpack(block, tensor) for block in blocks), strict=True)
    entries = torch.sparse_coo_tensor(
        torch.cat(indices, 1), torch.cat(values), tensor.shape, device="cpu", check_invariants=False
    )
    with torch.inference_mode(tensor.is_inference()), torch.no_grad():
        tensor.copy_(entries.coalesce())
