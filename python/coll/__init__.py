"""Importing this registers "coll" as a torch.distributed backend for CPU tensors."""

from torch.distributed import Backend as _Backend

from ._error import Error
from ._group import create_group as _create_group

__all__ = ["Error"]

_Backend.register_backend("coll", _create_group, extended_api=True, devices=["cpu"])
