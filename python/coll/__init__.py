"""Importing this registers "coll" as a torch.distributed backend."""

from ._error import Error
from ._registration import register as _register

__all__ = ["Error"]

_register()
