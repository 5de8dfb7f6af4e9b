"""coll as a backend inside PyTorch's own process group, as Gloo and NCCL are. From 2.16."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
from torch._C._distributed_c10d import Backend as TorchBackend
from torch._C._distributed_c10d import Store

from ._calls import Calls
from ._member import Member


class Backend(Calls, TorchBackend):
    supports_splitting = True

    def __init__(self, member: Member) -> None:
        TorchBackend.__init__(self, member.rank, member.size)
        Calls.__init__(self, member)

    @property
    def options(self) -> TorchBackend.Options:
        options = TorchBackend.Options("coll", timedelta(seconds=self._member.timeout))
        options.global_ranks_in_group = list(self._member.outer_ranks)
        return options

    def split(self, store: Store, ranks: Sequence[int], opts: Any) -> "Backend | None":
        """The parts meet through their stores, so the other ranks have nothing to do."""
        whole = self._member
        if whole.rank not in ranks:
            return None
        outer_ranks = [whole.outer_ranks[rank] for rank in ranks]
        name = f"group {opts.group_name}"
        return Backend(Member(store, ranks.index(whole.rank), outer_ranks, name, opts._timeout))

    def perform_nocolor_split(self, device: torch.device) -> None:
        """A rank that is left out of a new group has nothing to do."""

    def eager_connect_single_device(self, device: torch.device | None) -> None:
        """A GPU is connected at the first tensor that is on it."""


def create(given: Any, _backend_options: object) -> Backend:
    return Backend(Member.join(given))
