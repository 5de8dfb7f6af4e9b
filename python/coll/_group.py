"""coll as a whole process group, which is all that PyTorch takes from Python before 2.16."""

import itertools
import sys
import traceback
from collections import deque
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._C._distributed_c10d import Work
from torch.distributed import ProcessGroup, get_backend_config
from torch.distributed.distributed_c10d import _world

from ._calls import Calls
from ._error import Error
from ._member import Member
from ._queue import Place
from ._request import Request


def _is_called_by_join() -> bool:
    frames = itertools.islice(traceback.walk_stack(sys._getframe()), 12)
    return any(frame.f_code.co_name == "notify_join_context" for frame, _ in frames)


class Group(Calls, ProcessGroup):  # type: ignore[misc]
    supports_splitting = False
    supports_coalescing = False

    def __init__(self, member: Member, name: str) -> None:
        ProcessGroup.__init__(self, member.rank, member.size)
        Calls.__init__(self, member, member.host.finished)
        member.before_cuda = self._check_cuda_is_ours
        self._name = name
        self._description = ""
        self._join_works: deque[Work | None] = deque(maxlen=16)

    def _check_cuda_is_ours(self, where: Place) -> None:
        if "cuda:coll" not in (backends := get_backend_config(self)):
            self._member.communicator.refuse(
                f'passed a CUDA tensor to a group of "{backends}"; PyTorch lets coll share a group '
                "with another backend only from 2.16, so make a group for each",
                where,
            )

    def _submit(self, request: Request, result: Sequence[Tensor]) -> Work | None:
        work = super()._submit(request, result)
        # DDP's join() hands the work of a one-element all-reduce to C++, and drops it. That would
        # lose the half of it that is written in Python.
        if len(result) == 1 and result[0].numel() == 1 and _is_called_by_join():
            self._join_works.append(work)
        return work

    def monitored_barrier(self, timeout: Any = None, wait_all_ranks: bool = False) -> None:
        opts = torch.distributed.BarrierOptions()
        if timeout is not None:
            opts.timeout = timeout
        super().monitored_barrier(opts, wait_all_ranks)

    def split_group(self, *arguments: object, **named: object) -> NoReturn:
        raise Error(
            "coll: PyTorch can split a group of coll's only from 2.16; use new_group()",
            "invalid_argument",
        )

    # The names that these had in earlier releases.
    _allgather_base: Any = Calls.all_gather_single
    allgather_into_tensor_coalesced: Any = Calls.all_gather_single_coalesced
    _reduce_scatter_base: Any = Calls.reduce_scatter_single
    reduce_scatter_tensor_coalesced: Any = Calls.reduce_scatter_single_coalesced
    alltoall_base: Any = Calls.all_to_all_single
    gather_into_tensor: Any = Calls.gather_single

    @property
    def _device_types(self) -> list[torch.device]:
        # While it makes a group, PyTorch attaches its flight recorder if that has any devices, and
        # the recorder fails on a group with no backend inside.
        if self not in _world.pg_map:
            return []
        return [torch.device("cpu")] + [torch.device("cuda")] * torch.cuda.is_available()

    def _get_backend(self, device: torch.device) -> Any:
        if device.type not in ("cpu", "cuda"):
            raise RuntimeError(f"coll: the backend takes CPU and CUDA tensors, not {device.type}")
        return self

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description


def create(given: Any, _backend_options: object) -> Group:
    return Group(Member.join(given), given.group_id)
