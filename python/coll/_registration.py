"""Tells PyTorch about the backend, in the form that its release takes."""

import torch
from torch.distributed import Backend


def register() -> None:
    """PyTorch also calls this itself, through an entry point, if its release has them."""
    # Only from 2.16 does PyTorch pass all of a Work's methods on to one written in Python.
    if torch.__version__ >= "2.16":
        from ._backend import create
    else:
        from ._group import create  # type: ignore[assignment]
    Backend.register_backend("coll", create, extended_api=True, devices=["cpu", "cuda"])
