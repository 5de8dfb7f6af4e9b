"""This rank's part in one group, from joining it to leaving it."""

import atexit
import os
import sys
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from torch._C._distributed_c10d import Store

from . import _native
from ._error import Error
from ._host import HostQueue
from ._queue import GpuQueue, Place
from ._store import StoreChannel

# For each member that has not left: the object that PyTorch has for it, which must stay alive.
_open: dict["Member", object] = {}


def _read_switch(variable: str) -> bool:
    text = os.environ.get(variable, "")
    value = text.strip().lower()
    if value not in ("", "0", "false", "no", "off", "1", "true", "yes", "on"):
        raise Error(f'coll: {variable}="{text}" is not 1 or 0', "invalid_argument")
    return value in ("1", "true", "yes", "on")


class Member:
    def __init__(
        self, store: Store, rank: int, outer_ranks: Sequence[int], name: str, timeout: timedelta
    ) -> None:
        """Collective. `outer_ranks` are the members' numbers in the world."""
        self.rank = rank
        self.size = len(outer_ranks)
        self.outer_ranks = outer_ranks
        self.name = name
        self.timeout = timeout.total_seconds()
        self.collectives = 0  # How many of PyTorch's have been called, but for the shortcut's.
        self.checks_lines = _read_switch("COLL_CHECK_LINES")
        channel = StoreChannel(store, rank, self.size, self.timeout)
        self.communicator = _native.Communicator(channel, rank, outer_ranks, name, self.timeout)
        self.host = HostQueue(self.communicator)
        self.before_cuda: Callable[[Place], None] = lambda where: None  # It may refuse.
        self._device: GpuQueue | None = None

    @classmethod
    def join(cls, given: Any) -> "Member":
        """`given` is what PyTorch hands a backend that has the extended API."""
        outer_ranks = list(given.global_ranks_in_group)
        name = f"group {given.group_id}" if outer_ranks else "world"
        members = outer_ranks or range(given.group_size)
        return cls(given.store, given.group_rank, members, name, given.timeout)

    def keep_open(self, owner: object) -> None:
        _open[self] = owner

    def device_queue(self, where: Place) -> GpuQueue:
        if self._device is None:
            from ._device import open_queue

            self.before_cuda(where)
            self._device = open_queue(self.communicator, self.rank, self.size, where)
        return self._device

    def await_device(self) -> None:
        """A barrier on the host begins with this, so that it also covers the GPUs' collectives."""
        if self._device is not None:
            self._device.synchronize()

    def leave(self) -> None:
        """Waits for this rank's calls, but not for the other ranks."""
        if _open.pop(self, None) is None:
            return
        try:
            try:
                self.host.end()
            finally:
                if self._device is not None:
                    self._device.end()
        finally:
            self.communicator.release()
            self.host.join_threads()

    def abort(self) -> None:
        self.communicator.abort("the group was aborted")
        self.leave()


@atexit.register
def _leave_groups() -> None:
    """A program that ends with no destroy_process_group() has left, and not died."""
    failure = getattr(sys, "last_value", None)
    if failure is not None and not hasattr(sys, "ps1"):
        reason = f"{type(failure).__name__}: {failure}"[:1000].encode(errors="replace").decode()
        for member in _open:
            member.communicator.abort(f"it ended with {reason}")
    try:
        for member in list(_open):
            member.leave()
    finally:  # After Ctrl-C.
        for member in list(_open):
            member.abort()


os.register_at_fork(after_in_child=_open.clear)
